//! What the page knows, and what can be done to it. Nothing here draws.

mod activity;
mod address_bar;
mod examples;
mod explorer;
mod fetching;
mod finding;
mod history;
mod opening;
mod running;
mod study;
mod trail;
mod workbench;

pub use activity::{Activity, Remedy, State};
pub use explorer::Explorer;
pub use finding::Finding;
pub use history::{Entry, History, Standing};
pub use study::Study;
pub use workbench::{Tab, Workbench};
