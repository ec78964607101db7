//! A `OnceCell` that is filled by a future.

use std::cell::OnceCell;

/// What `cell` holds, which `make` makes the first time.
pub async fn get_or_init<T>(cell: &OnceCell<T>, make: impl Future<Output = T>) -> &T {
    if let Some(value) = cell.get() {
        return value;
    }
    let value = make.await;
    cell.get_or_init(|| value)
}
