//! What the page knows, and what can be done to it. Nothing here draws.

mod activity;
mod address_bar;
mod finding;
mod history;
mod opening;
mod running;
mod study;
mod workbench;

pub use activity::{Remedy, State};
pub use finding::Finding;
pub use study::Study;
pub use workbench::{Tab, Workbench};
