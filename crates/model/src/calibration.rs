//! What a build learns by running the model on examples.

mod layerwise;
mod ranges;
mod sampling;

pub use layerwise::Layerwise;
pub use ranges::Ranges;
pub use sampling::TextSampler;
