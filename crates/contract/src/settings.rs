//! What a user can ask for: jobs, their parameters, and the tables of precisions and engines.

mod build_options;
mod config;
mod engines;
mod examples;
mod job;
mod precision;
mod query;
mod workload;

pub use build_options::*;
pub use config::*;
pub use engines::*;
pub use examples::*;
pub use job::*;
pub use precision::*;
pub use query::*;
pub use workload::*;
