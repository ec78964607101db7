//! A builder and an engine with no model behind them. Their times and errors are known, and they fail on cue.

mod builder;
mod engine;

pub use builder::FakeBuilder;
pub use engine::FakeBackend;
