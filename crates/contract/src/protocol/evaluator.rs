//! What the evaluator's worker is asked. It turns examples into tensors, and outputs into answers. Parts are noted in
//! brackets, and tensors travel in `tensor::wire`'s form.

use serde::{Deserialize, Serialize};

use crate::protocol::Failure;
use crate::protocol::clues::TaskClues;
use crate::protocol::review::Review;
use crate::reports::{Data, InputPlan, Port, Quality, Shapes};
use crate::settings::{ExampleSettings, InputSettings, Setting};

/// The role of that worker.
pub const EVALUATOR_ROLE: &str = "evaluator";

pub const MOST_EXAMPLES: usize = 5000;
pub const LARGEST_TEXT_BYTES: u64 = 20_000_000;
pub const LARGEST_IMAGE_BYTES: u64 = 50_000_000;
pub const MOST_PIXELS: u64 = 50_000_000;
pub const LARGEST_SOUND_BYTES: u64 = 100_000_000;
/// The rest of a sound is cut off.
pub const LONGEST_SOUND_SECONDS: usize = 30;
pub const LONGEST_STREAM_SECONDS: usize = 600;

call::calls! {
    enum EvaluatorRequest, trait EvaluatorCalls, error Failure;
    load_dataset(LoadDataset) -> DatasetInfo;
    load_example(LoadExample) -> ();
    timed(Timed) -> Option<Shapes>;
    start_evaluation(StartEvaluation) -> Vec<usize>;
    feeds(Feeds) -> ();
    calibration_feeds(CalibrationFeeds) -> ();
    score_example(ScoreExample) -> ();
    leave_out(LeaveOut) -> ();
    finish_evaluation(FinishEvaluation) -> EvaluationResult;
    sound(Sound) -> ();
    line(Line) -> Option<String>;
    wave(Wave) -> usize;
    load_tokenizer(LoadTokenizer) -> GenerationConfig;
    encode(Encode) -> Vec<i64>;
    decode(Decode) -> String;
}

/// \[each of the `companions`, and then each of the `texts`\]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoadDataset {
    pub data: Data,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub metadata: Vec<(String, String)>,
    pub clues: TaskClues,
    pub settings: ExampleSettings,
    /// The paths of the model's own files, those that know best first.
    pub companions: Vec<String>,
    /// The paths of files of text: the examples, or the labels of the `items`.
    pub texts: Vec<String>,
    /// The examples that are not text.
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    pub label: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DatasetInfo {
    pub data: Data,
    pub count: usize,
    pub labelled: usize,
    /// A sentence for each line or file that could not be read.
    pub left_out: Vec<String>,
    /// A sentence for each table of labels that could not.
    pub unused: Vec<String>,
    /// How they become tensors.
    pub preprocessing: String,
    pub is_guessed: bool,
    /// What each setting of this kind of example comes to where it is not set.
    pub defaults: Vec<Setting>,
    /// What sound is to be decoded to.
    pub sampling_rate: u32,
    /// The example that stands for the others in a timed run.
    pub typical: usize,
    /// Whether the model takes nothing else that would have to be noise.
    pub fills_every_input: bool,
}

/// \[an image's file, each channel of a sound as `f32`, or tensors\]. It is held until it is timed, scored or left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadExample(pub usize);

/// → \[that example's tensors, at the sizes that the user set\]. There are none for a step after a filled cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timed(pub usize, pub InputSettings);

/// Starts the judging of one build. → the examples for which the source's outputs are remembered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StartEvaluation {
    pub settings: InputSettings,
    /// Where the source or the build runs at these sizes only.
    pub bound: Option<InputPlan>,
    /// The examples that the build was tuned on. Of a lone one, that is every other row.
    pub set_aside: Vec<usize>,
    /// Tells one loaded source from another, where its outputs are worth remembering for the next build.
    pub source: Option<usize>,
}

/// → \[every input of the model, for that example\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feeds(pub usize);

/// As [`Feeds`], for tuning a build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CalibrationFeeds(pub usize);

/// \[the source's outputs, unless they are remembered, and then the build's, unless it failed or is the source\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScoreExample {
    pub example: usize,
    pub build_failure: Option<String>,
}

/// With the reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaveOut(pub usize, pub String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishEvaluation;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationResult {
    pub quality: Quality,
    pub review: Review,
}

/// → \[as a WAV file, one side's answer in that entry of the last review\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sound {
    pub entry: usize,
    pub side: usize,
}

/// → that example, if it is text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line(pub usize);

/// → its length, and \[that sound in mono, as a stream is given it\].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wave(pub usize);

/// \[a generating model's companions, which have these paths\]. It needs no [`LoadDataset`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadTokenizer(pub Vec<String>);

/// What a model's companions say of how it generates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GenerationConfig {
    pub has_tokenizer: bool,
    pub has_template: bool,
    /// What a decoder that follows an encoder begins with.
    pub start: Vec<i64>,
    pub ends: Vec<i64>,
    pub suppressed: Vec<i64>,
    pub suppressed_first: Vec<i64>,
    pub most_positions: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Encode {
    /// As a user's turn in the chat template.
    Chat(String),
    /// With the special tokens that the tokenizer adds.
    Plain(String),
    Bare(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decode(pub Vec<i64>);
