//! The profile of a model's modules, and the tab that shows it.

mod icicle;
mod profiling;
mod tab;
mod table;

pub use profiling::profile;
pub use tab::ModulesTab;
