//! How a model's files, inputs and outputs make a loop or a chain.

pub mod decoding;
pub mod languages;
pub mod parts;
pub mod sound;
pub mod streaming;

use contract::format::{counted, first_few};
use contract::protocol::UserError;
use contract::reports::Remedy;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WorkloadError {
    #[error(
        "This model does not generate: it has no input of token ids with an output of logits, and no decoder came with \
         it. Bring the decoder's file too."
    )]
    NoDecoder,
    #[error(
        "This model needs its {0} part, which did not come with it. Bring its folder, or name that file with part.{0}.file."
    )]
    NoPart(&'static str),
    #[error("There is no part \"{name}\". Use one of: {}.", first_few(.known.clone(), 8).join(", "))]
    NoSuchPart { name: String, known: Vec<String> },
    #[error("The part \"{name}\" could be {}. Use more of its name, or set part.{name}.file.", .files.join(" or "))]
    AmbiguousPart { name: String, files: Vec<String> },
    #[error("A pipeline needs a second model. Bring all of its files together.")]
    OnePart,
    #[error("The decoder's input \"{0}\" is none that a loop of tokens can fill.")]
    UnknownInput(String),
    #[error("The decoder has no output for its cache \"{0}\". Export it again with past.")]
    NoPresent(String),
    #[error(
        "The input \"{0}\" has a fixed length, so the model cannot run a prompt and then single tokens. Export it with free axes."
    )]
    FixedLength(String),
    #[error("{0} cannot be used with this workload: {1}.")]
    Setting(&'static str, &'static str),
    #[error("This model has no language \"{0}\". Set language to a code such as en or fr, or to auto.")]
    NoSuchLanguage(String),
    #[error("A prompt needs the model's tokenizer.json.")]
    NoTokenizer,
    #[error("This model has {most} positions, too few for a prompt of {} and {new} more. Ask for fewer, or shorten the prompt.", counted(*.prompt, "token"))]
    TooLong { prompt: usize, new: usize, most: usize },
    #[error("The prompt has {0} tokens, and this model has {1} positions. Shorten it.")]
    LongPrompt(usize, usize),
    #[error("There is no {kind} \"{name}\" to pair. The model has: {}.", first_few(.known.clone(), 8).join(", "))]
    NoSuchPort { kind: &'static str, name: String, known: Vec<String> },
    #[error("No output of this model looks like the next value of an input.")]
    NoState,
    #[error("The state \"{input}\" could be fed by {}, and nothing in the model says which.", first_few(.outputs.clone(), 4).join(" or "))]
    UnclearState { input: String, outputs: Vec<String> },
    #[error("The input \"{0}\" is not a row of samples, so a chunk's length in time is not known. Set chunk-ms.")]
    NoChunkLength(String),
    #[error("A chunk has {0} samples, and cannot repeat {1} of the last. Lower the overlap.")]
    AllOverlap(usize, usize),
}

impl UserError for WorkloadError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NoTokenizer => Some(Remedy::AddTokenizer),
            Self::NoDecoder | Self::UnknownInput(_) | Self::NoPresent(_) => Some(Remedy::OneInference),
            Self::NoState | Self::UnclearState { .. } => Some(Remedy::PairStates),
            _ => None,
        }
    }
}
