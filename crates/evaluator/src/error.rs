use contract::format::count;
use contract::protocol::UserError;
use contract::protocol::evaluator::{MOST_EXAMPLES, MOST_PIXELS};
use contract::reports::Remedy;
use data::agreement::HeadError;
use data::inputs::InputError;

/// Why an example, or all of them, cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ExampleError {
    #[error("The build was tuned on the only example, so none is left to judge it on. Bring more.")]
    AllSetAside,
    #[error("The evaluator was asked for a step before the one that it needs. Load the model again.")]
    OutOfOrder,
    #[error("The most is {most} examples, and {0} is one more. Bring a sample of them.", most = count(MOST_EXAMPLES as u64))]
    TooMany(String),
    #[error("None of the examples can be used. {0}")]
    NoneUsable(String),
    #[error("{0} holds no text. Put one example on each line.")]
    NoText(String),
    #[error("{0} is not text in UTF-8. Save it again with that encoding (in Excel, as \"CSV UTF-8\").")]
    NotUtf8(String),
    #[error(
        "{path} has no column that plainly holds the {wanted}. Its first row has: {found}. Set {wanted}-column to its name \
         or its number, or add a row of names."
    )]
    NoColumn { path: String, wanted: &'static str, found: String },
    #[error("{path} has no column \"{name}\". Its first row has: {found}. Correct {wanted}-column.")]
    NoSuchColumn { path: String, name: String, wanted: &'static str, found: String },
    #[error(
        "The first row of {path} ({found}) may be a column's name or an example. Set text-column to that name, or to the \
         column's number if it is an example."
    )]
    UnclearHeader { path: String, found: String },
    #[error(
        "{path} has a quote that opens on line {line} and does not close at the end of its cell. Close it, or remove it."
    )]
    OpenQuote { path: String, line: u64 },
    #[error("{path} is not a list of records in JSON ({cause}). Save it as one list, or with a record on each line.")]
    NoList { path: String, cause: String },
    #[error("Text needs the model's tokenizer.json.")]
    NoTokenizer,
    #[error("{path} cannot be read ({cause}). Download it again from the model's repo.")]
    Companion { path: String, cause: String },
    #[error("The tokenizer fails on it ({0}).")]
    Tokenizing(String),
    #[error("The model's chat template fails ({0}). Turn raw-prompt on, and write the prompt as the model expects it.")]
    Template(String),
    #[error("The tokenizer finds no token in it.")]
    NoTokens,
    #[error(
        "At this size it would have more than {} pixels. Crop it, or set a smaller image size.",
        count(MOST_PIXELS)
    )]
    LongImage,
    #[error("It has {0} × {1} pixels, and the most is {most}. Make it smaller.", most = count(MOST_PIXELS))]
    LargeImage(usize, usize),
    #[error("It is shorter than a tenth of a second.")]
    ShortSound,
    #[error(
        "This model's sound features are made by {0}, and this page makes only Whisper's. Make them in Python, and \
         bring them as .npz files."
    )]
    OtherFeatures(String),
    #[error("The input \"{input}\" is {shape}, which does not hold {what}.")]
    OtherLayout { input: String, shape: String, what: &'static str },
    #[error("This build runs only with \"{input}\" at {bound}, and here it is {given}.")]
    OtherShape { input: String, bound: String, given: String },
    #[error("This build runs only a step after a filled cache, which an example does not have.")]
    BoundToAStep,
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Task(#[from] HeadError),
}

impl UserError for ExampleError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NoTokenizer => Some(Remedy::AddTokenizer),
            Self::OtherLayout { .. } => Some(Remedy::SetModality),
            _ => None,
        }
    }
}
