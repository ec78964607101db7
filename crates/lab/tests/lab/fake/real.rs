//! What lets the real builder, evaluator and CPU engine run outside a browser, on the fake's clock.

mod engine;
mod media;
mod standard;

pub use engine::{Clocked, RtenBackend};
pub use media::{decode_png, decode_wav};
pub use standard::StandardBackend;
