//! What the page knows, and what can be done to it. Nothing here draws.

mod activity;
mod address_bar;
mod examples;
mod explorer;
mod fetching;
mod history;
mod job_view;
mod loading;
mod model_state;
mod navigation;
mod opening;
mod running;
mod workbench;

pub use activity::{Activity, Recovery, State};
pub use explorer::Explorer;
pub use history::{Entry, History, Standing};
pub use job_view::JobView;
pub use model_state::ModelState;
pub use workbench::{Tab, Workbench};
