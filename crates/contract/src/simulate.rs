//! Predicting a profile for a model that cannot be fetched: learn its architecture, plan stand-ins, and scale their
//! times up.

mod architecture;
mod config_json;
mod guess;
mod plan;
mod predict;
mod stand_in;
mod subject;
#[cfg(test)]
mod tests;
mod workload;

pub use architecture::{Architecture, Family, parameter_count};
pub use guess::{Basis, Clues, Guess, parse_count};
pub use plan::{Budget, Piece, plan};
pub use predict::{Part, Prediction, Simulation, predict};
pub use stand_in::{Activation, Block, Residual, StandIn};
pub use subject::Subject;
pub use workload::Workload;
