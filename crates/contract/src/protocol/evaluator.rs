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
/// Of a file of tensors, once it is unpacked.
pub const LARGEST_TENSOR_FILE_BYTES: u64 = 250_000_000;
pub const LARGEST_SOUND_BYTES: u64 = 100_000_000;
/// The rest of a sound is cut off.
pub const LONGEST_SOUND_SECONDS: usize = 30;
pub const LONGEST_STREAM_SECONDS: usize = 600;

call::calls! {
    enum EvaluatorRequest, trait EvaluatorCalls, error Failure;

    /// \[each of the `companions`, and then each of the `texts`\]
    #[derive(Default)]
    fn load_dataset(LoadDataset {
        data: Data,
        inputs: Vec<Port>,
        outputs: Vec<Port>,
        metadata: Vec<(String, String)>,
        clues: TaskClues,
        settings: ExampleSettings,
        /// The paths of the model's own files, those that know best first.
        companions: Vec<String>,
        /// The paths of files of text: the examples, or the labels of the `items`.
        texts: Vec<String>,
        /// The examples that are not text.
        items: Vec<Item>,
        /// Of built-in text: whether it is the one that calibrates, and not the one that judges.
        calibrates: bool,
    }) -> DatasetInfo;

    /// \[an image's file, each channel of a sound as `f32`, or tensors\]. It is held until it is timed, scored or left out.
    fn load_example(LoadExample(usize)) -> ();

    /// → \[that example's tensors, at the sizes that the user set\]. There are none for a step after a filled cache.
    fn timed(Timed(usize, InputSettings)) -> Option<Shapes>;

    /// Starts the judging of one build. → the examples for which the source's outputs are remembered.
    #[derive(Default)]
    fn start_evaluation(StartEvaluation {
        settings: InputSettings,
        /// Where the source or the build runs at these sizes only.
        bound: Option<InputPlan>,
        /// The examples that the build was tuned on. Of a lone one, that is every other row.
        set_aside: Vec<usize>,
        /// Tells one loaded source from another, where its outputs are worth remembering for the next build.
        source: Option<usize>,
    }) -> Vec<usize>;

    /// → \[every input of the model, for that example\]
    fn feeds(Feeds(usize)) -> ();

    /// As [`Feeds`], for tuning a build.
    fn calibration_feeds(CalibrationFeeds(usize)) -> ();

    /// \[the source's outputs, unless they are remembered, and then the build's, unless it failed or is the source\]
    fn score_example(ScoreExample { example: usize, build_failure: Option<String> }) -> ();

    /// With the reason.
    fn leave_out(LeaveOut(usize, String)) -> ();

    fn finish_evaluation(FinishEvaluation) -> EvaluationResult;

    /// → \[as a WAV file, one side's answer in that entry of the last review\]
    fn sound(Sound { entry: usize, side: usize }) -> ();

    /// \[an image's file\] → \[the same, without the tag that says how to turn it\]
    fn untagged(Untagged) -> ();

    /// → that example, if it is text.
    fn line(Line(usize)) -> Option<String>;

    /// → that example's name and label.
    fn item(GetItem(usize)) -> Item;

    /// Starts the judging of a loop's whole runs. It needs no [`LoadDataset`], and a generation needs a [`LoadTokenizer`].
    fn start_runs(StartRuns { kind: RunKind, clues: TaskClues }) -> ();

    /// \[the source's outputs or logits, and then the build's unless it is the source\]
    #[derive(Default)]
    fn score_run(ScoreRun {
        index: usize,
        item: Item,
        prompt: Option<String>,
        /// Of a generation: those that the source chose.
        source_tokens: Vec<i64>,
        /// Those that the build chose when it was fed the source's, and when it ran freely.
        forced_tokens: Vec<i64>,
        free_tokens: Vec<i64>,
    }) -> ();

    fn finish_runs(FinishRuns) -> EvaluationResult;

    /// → its length, and \[that sound in mono, as a stream is given it\].
    fn wave(Wave(usize)) -> usize;

    /// \[a generating model's companions\]. It needs no [`LoadDataset`].
    fn load_tokenizer(LoadTokenizer {
        paths: Vec<String>,
        /// In ISO 8601, for a chat template that gives the date.
        now: String,
    }) -> GenerationConfig;

    fn encode(Encode(Prompt)) -> Vec<i64>;

    fn decode(Decode(Vec<i64>)) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunKind {
    Stream,
    Text,
    /// A generation from sound.
    Transcript,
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
    /// What was guessed in reading the files, and what else they hold. These quote the files, and so are in no report.
    pub notes: Vec<String>,
    /// How they become tensors.
    pub preprocessing: String,
    pub is_guessed: bool,
    /// Whether nothing bears out the size that images are brought to.
    pub is_size_guessed: bool,
    /// What each setting of this kind of example comes to where it is not set.
    pub defaults: Vec<Setting>,
    /// What sound is to be decoded to.
    pub sampling_rate: u32,
    /// The example that stands for the others in a timed run.
    pub typical: usize,
    /// Whether the model takes nothing else that would have to be noise.
    pub fills_every_input: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationResult {
    pub quality: Quality,
    pub review: Review,
}

/// What a model's companions say of how it generates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GenerationConfig {
    pub has_tokenizer: bool,
    pub has_template: bool,
    /// What a decoder that follows an encoder begins with.
    pub start: Vec<i64>,
    /// Whisper's, each with its token, which goes second in `start`.
    pub languages: Vec<(String, i64)>,
    /// The one that its config asks for.
    pub language: Option<String>,
    pub ends: Vec<i64>,
    pub suppressed: Vec<i64>,
    pub suppressed_first: Vec<i64>,
    pub most_positions: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Prompt {
    /// As a user's turn in the chat template.
    Chat(String),
    /// With the special tokens that the tokenizer adds.
    Plain(String),
    Bare(String),
}
