//! What the user brought: a model, its companions and its examples. It yields ONNX bytes, and tensors for them.

mod adding;
mod checkpoint;
mod conversion_cache;
mod examples;
mod model;
mod opening;
mod sounds;
mod subject;
mod survey;
mod tokenizer;

pub(crate) use examples::ExampleSet;
pub use model::{Address, Examples, Model, Repo};
pub use opening::{LocalFile, NotOpened};
pub use subject::{Subject, Unfetched};
pub use survey::Survey;
pub(crate) use tokenizer::TokenizerClient;
