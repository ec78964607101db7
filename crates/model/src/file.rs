//! ONNX files: reading, with a clear account of what is wrong with one, and writing.

mod functions;
pub(crate) mod ir;
mod kind;
pub mod limits;
mod proto;
mod read;
mod scan;
mod structure;
mod tensors;
mod write;

use contract::format;
use contract::protocol::UserError;

pub use kind::other_kind;
pub use read::{Parsed, read};
pub use tensors::read_tensor;
pub use write::{encode, encode_chunks, encode_with_data, encode_without_data};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("The file is empty. Download or export it again.")]
    Empty,
    #[error(
        "This is a Git LFS pointer, not the model: the real file is {} ({size} bytes). Run `git lfs pull` in the \
         repository, or download the file from its page.",
        format::bytes(*.size)
    )]
    LfsPointer { size: u64 },
    #[error("This is {what}, not an ONNX model. {advice}")]
    OtherKind { what: &'static str, advice: &'static str },
    #[error("This is not an ONNX model, nor a kind of file that this page knows. Choose the .onnx file.")]
    UnknownKind,
    #[error("The file is incomplete: it was cut off after {has} of at least {needs} bytes. Download or copy it again.")]
    Incomplete { has: u64, needs: u64 },
    #[error("This is not a valid ONNX model: {0}. Export it again, and try `onnx.checker.check_model` on the result.")]
    Invalid(String),
    #[error("The model is {0}. {advice}", advice = .0.limit.advice())]
    OverLimit(#[from] limits::OverLimit),
    #[error(
        "The model keeps weights in \"{0}\", which is outside its folder. Export it again with the data beside the model."
    )]
    DataOutsideFolder(String),
    #[error("The model keeps weights in \"{0}\", which is missing. Add that file.")]
    DataMissing(String),
    #[error(
        "\"{location}\" is incomplete, or belongs to another model: it has {has} bytes, and the model needs {needs}. \
         Add the data file that was exported with this model."
    )]
    DataTooShort { location: String, has: u64, needs: u64 },
    #[error("\"{location}\" does not hold the model's weights. {cause}")]
    DataOfOtherKind { location: String, cause: Box<ReadError> },
}

impl UserError for ReadError {}

fn invalid(reason: impl ToString) -> ReadError {
    ReadError::Invalid(reason.to_string())
}
