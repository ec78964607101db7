//! The part of the page that the empty screen does not need. A full build moves whatever is reached only from here into
//! a second wasm file, which downloads while the user finds a model.

use contract::protocol::Failure;
use futures::future::LocalBoxFuture;
use leptos::prelude::AnyView;

use crate::workbench::{State, Workbench};
use crate::{benchmark, ui};

#[derive(Clone, Copy)]
pub struct Deferred {
    pub workspace: fn(Workbench) -> AnyView,
    pub benchmark: fn(Workbench) -> LocalBoxFuture<'static, Result<State, Failure>>,
}

fn entries() -> Deferred {
    Deferred { workspace: ui::workspace, benchmark: |workbench| Box::pin(benchmark::run_now(workbench)) }
}

#[cfg(split)]
#[leptos::wasm_split::wasm_split(deferred, wasm_split_path = leptos::wasm_split, fallible)]
fn download() -> Result<Deferred, leptos::wasm_split::SplitLoaderError> {
    Ok(entries())
}

#[cfg(not(split))]
async fn download() -> Result<Deferred, std::convert::Infallible> {
    Ok(entries())
}

/// After a failure, the next call tries again.
pub async fn load() -> Result<Deferred, Failure> {
    download().await.map_err(|_| {
        Failure::refused("Part of this page could not be downloaded. Check the connection and try again, or reload.")
    })
}
