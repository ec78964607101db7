//! Why a checkpoint is not converted.

use contract::format::{bytes, counted, first_few};
use contract::protocol::UserError;
use contract::reports::Remedy;
use model::file::ReadError;

use crate::families;

const OPTIMUM: &str =
    "Export it with `optimum-cli export onnx --model MODEL onnx/` instead, where MODEL is its id or its folder.";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("A checkpoint needs its {0}, which did not come with it. Bring its whole folder, with that file in it.")]
    Missing(String),
    #[error("{file} is not as Transformers writes it ({why}). Mend it, or save the model again.")]
    NotJson { file: String, why: String },
    #[error("{file} is no safetensors file ({why}). Download or save it again.")]
    Damaged { file: String, why: String },
    #[error("{0}: {1}")]
    Unreadable(String, ReadError),
    #[error(
        "{0} takes {size}, and a browser can read {most} at once. If the model has under two billion parameters, save it \
         again with max_shard_size=\"2GB\".",
        size = bytes(*.1), most = bytes(contract::LARGEST_MODEL_BYTES)
    )]
    LargeShard(String, u64),
    #[error("Its model_type is \"{0}\", and only these are converted: {known}. {OPTIMUM}", known = families::model_types())]
    UnknownFamily(String),
    #[error("The head of {0} is not one that is converted.")]
    UnknownHead(String),
    #[error(
        "{file} has \"{key}\", which is not known here and could change the model's arithmetic. If it does not, remove it \
         from the file. {OPTIMUM}"
    )]
    UnknownKey { file: String, key: String },
    #[error("{file} sets \"{key}\" to {value}, and the converter takes only {wanted} there. {OPTIMUM}")]
    Unsupported { file: String, key: String, value: String, wanted: String },
    #[error("The checkpoint has no tensor \"{name}\", which its config calls for. Check that they belong together.")]
    NoTensor { name: String, is_of_head: bool },
    #[error(
        "The checkpoint has {count} that its config does not call for: {names}. Check that they belong together. {OPTIMUM}",
        count = counted(.0.len(), "tensor"), names = first_few(.0.clone(), 3).join(", ")
    )]
    UnusedTensors(Vec<String>),
    #[error(
        "The tensor \"{name}\" has the shape {found:?}, and its config calls for {wanted:?}. Check that they belong together."
    )]
    WrongShape { name: String, found: Vec<usize>, wanted: Vec<usize> },
    #[error("The tensor \"{0}\" is not in fp32, fp16 or bf16. Convert the model that it was quantised from.")]
    NotFloats(String),
    #[error("The tensor \"{0}\" is there twice, perhaps under two names. Save the model again.")]
    Twice(String),
    #[error(
        "config.json ties \"{0}\" to the embeddings, but the two differ. If it was trained apart, set tie_word_embeddings to false."
    )]
    NotTied(String),
    #[error("In fp32 it would take {size}, and a page can open {most}.", size = bytes(*.0), most = bytes(*.1))]
    TooLargeInFp32(u64, u64),
    #[error("In int8 it would take {size}, which is more than a page can run. Choose q4.", size = bytes(*.0))]
    TooLargeInInt8(u64),
    #[error("Even in q4 it would take {size}, and more in an engine, than a page can run. Choose a smaller model.", size = bytes(*.0))]
    TooLarge(u64),
}

impl UserError for Error {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::UnknownHead(_) | Self::NoTensor { is_of_head: true, .. } => Some(Remedy::NoHead),
            Self::TooLargeInFp32(..) => Some(Remedy::Quantise),
            _ => None,
        }
    }
}
