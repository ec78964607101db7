//! What a build learns by running the model on examples.

mod layerwise;
mod output_error;
mod ranges;
mod sampling;
mod tuning;

pub use layerwise::Layerwise;
pub use ranges::Ranges;
pub use sampling::TextSampler;
pub use tuning::Tuning;
