//! What an engine is, and the worker that feeds and times one. Every engine's worker links this, and little else.

pub mod calls;
pub mod chain;
pub mod decoder;
mod engine;
pub mod plan;
pub mod profile;
mod slots;
pub mod timing;
pub mod wiring;
pub mod workload;

pub use call::Bytes;
pub use engine::{Backend, DATA_LOCATION, Engine, EngineError, EngineFile, LoadOptions, Memory, Optimizer};
pub use slots::Runner;
