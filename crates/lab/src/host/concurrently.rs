//! Work that goes on in one worker while the lab waits for another.

use futures::future::{LocalBoxFuture, Shared};
use futures::{FutureExt, select_biased};

/// It advances while any of its clones is awaited, and ends with the last of them.
pub(crate) type Pending<T> = Shared<LocalBoxFuture<'static, T>>;

pub(crate) fn pending<T: Clone>(work: impl Future<Output = T> + 'static) -> Pending<T> {
    work.boxed_local().shared()
}

/// The result of `main`, as soon as it has one. `other` advances meanwhile, and is dropped if it has not ended.
pub(crate) async fn concurrently<T>(main: impl Future<Output = T>, other: impl Future) -> T {
    let mut main = std::pin::pin!(main.fuse());
    let mut other = std::pin::pin!(other.fuse());
    loop {
        select_biased! {
            result = main => return result,
            _ = other => {}
        }
    }
}
