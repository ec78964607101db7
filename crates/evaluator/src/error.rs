use contract::format::count;
use contract::protocol::UserError;
use contract::protocol::evaluator::{MOST_EXAMPLES, MOST_PIXELS};
use contract::reports::Remedy;
use data::agreement::HeadError;
use data::inputs::InputError;

/// Why an example, or all of them, cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ExampleError {
    #[error("The build was tuned on the only example, which so cannot judge it. Bring more.")]
    AllSetAside,
    #[error("The evaluator was asked for a step before the one that it needs. Load the model again.")]
    OutOfOrder,
    #[error("There are more than {} examples. Bring a sample of them.", count(MOST_EXAMPLES as u64))]
    TooMany,
    #[error("None of the examples can be used. {0}")]
    NoneUsable(String),
    #[error("{0} holds no text. Put one example on each line.")]
    NoText(String),
    #[error("{0} is not text in UTF-8. Save it again with that encoding (in Excel, as \"CSV UTF-8\").")]
    NotUtf8(String),
    #[error(
        "{path} has no column whose name says that it holds the {wanted}. Its first row has: {found}. Name one under \
         Examples, as the {wanted} column, or add a row of names."
    )]
    NoColumn { path: String, wanted: &'static str, found: String },
    #[error("{path} has no column \"{name}\". Its first row has: {found}. Correct the name under Examples.")]
    NoSuchColumn { path: String, name: String, found: String },
    #[error("{path} has a quote that opens on line {line} and never closes. Close it, or remove it.")]
    OpenQuote { path: String, line: u64 },
    #[error("Text needs the model's tokenizer.json.")]
    NoTokenizer,
    #[error("{path} cannot be read ({cause}). Download it again from the model's repo.")]
    Companion { path: String, cause: String },
    #[error("The tokenizer fails on it ({0}).")]
    Tokenizing(String),
    #[error("The model's chat template fails ({0}). Set raw-prompt=1, and write the prompt as the model expects it.")]
    Template(String),
    #[error("The tokenizer finds no token in it.")]
    NoTokens,
    #[error(
        "At this size it would have more than {} pixels. Crop it, or set a smaller image size.",
        count(MOST_PIXELS)
    )]
    LongImage,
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
