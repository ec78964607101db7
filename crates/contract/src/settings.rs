//! What a user can ask for: jobs, their parameters, and the tables of precisions and engines.

mod artifact;
mod build_options;
mod config;
mod engines;
mod examples;
mod job;
mod limits;
mod ort;
mod parameters;
mod precision;
mod query;
mod syntax;
mod workload;

pub use artifact::*;
pub use build_options::*;
pub use config::*;
pub use engines::*;
pub use examples::*;
pub use job::*;
pub use limits::*;
pub use ort::*;
pub use parameters::*;
pub use precision::*;
pub use query::*;
pub use syntax::scale_as_text;
pub use workload::*;
