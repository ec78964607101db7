//! Predicting a profile for a model that cannot be fetched: learn its architecture, plan stand-ins, and scale their
//! times up.

pub mod architectures;
mod config_json;
mod correction;
mod guess;
mod plan;
mod scale;
mod subject;
#[cfg(test)]
mod tests;
mod workload;

pub use correction::{Correction, corrected};
pub use guess::{learn, model_type, parse_count};
pub use plan::{Budget, Piece, PlanError, plan};
pub use subject::Subject;
pub use workload::{Workload, ports};
