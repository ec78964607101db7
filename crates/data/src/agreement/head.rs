//! Which outputs hold a model's answers, and of which kind they are.

use contract::format;
use contract::protocol::UserError;
use contract::protocol::clues::TaskClues;
use contract::settings::{Modality, Task};
use tensor::{Tensor, Tensors};

use super::detectors::Detector;
use super::{Case, Score, Valid, are_shares, boxes, classes, concordance, embedding, is_distribution, masks, tokens};
use crate::inputs::mentions;

/// What tags, architectures and metadata call each task. The first match counts.
const WORDS: [(Task, &[&str]); 5] = [
    (Task::Tokens, &["token-class", "tokenclass", "text-generation", "text2text", "fill-mask", "speech-recog"]),
    (Task::Detection, &["object-detection", "objectdetection", "detect", "pose"]),
    (Task::Segmentation, &["segmentation"]),
    (Task::Classification, &["classif", "text-ranking"]),
    (Task::Embedding, &["feature-extraction", "sentence-similarity"]),
];
const NAMES_OF_FEATURES: [&str; 5] = ["hidden_state", "embed", "pooler", "feature", "encoder_out"];
/// An unnamed vector of one of these lengths is far more often an embedding than a set of classes.
const USUAL_WIDTHS: [usize; 10] = [128, 192, 256, 384, 512, 768, 1024, 1280, 1536, 2048];
/// A longer unnamed vector from a text model is more often speech.
const MOST_CLASSES_OF_TEXT: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub task: Task,
    pub outputs: Vec<String>,
    detector: Option<Detector>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "The outputs do not fit task={task}, which needs {needs}. They are: {outputs}. Set the task to auto or tensor."
)]
pub struct UnfitTask {
    task: Task,
    needs: &'static str,
    outputs: String,
}

impl UserError for UnfitTask {}

impl Head {
    /// `outputs` are the source's, for the whole run.
    pub fn of(clues: &TaskClues, case: &Case, outputs: &Tensors) -> Result<Self, UnfitTask> {
        let outputs = &case.row(outputs, 0);
        let search = Search { clues, case, outputs };
        if clues.set != Task::Auto {
            return search.fitting(clues.set, true).ok_or_else(|| unfit(clues.set, outputs));
        }
        let stated = |word: &String| WORDS.iter().find(|(_, words)| mentions(word, words)).map(|&(task, _)| task);
        let by_words = clues.words.iter().filter_map(stated).find_map(|task| search.fitting(task, false));
        let tensor = || Self { task: Task::Tensor, outputs: outputs.keys().cloned().collect(), detector: None };
        Ok(by_words.or_else(|| search.by_shapes()).unwrap_or_else(tensor))
    }

    /// `None` where the build's outputs cannot be read as the source's are.
    pub(super) fn score(&self, case: &Case, valid: &Valid, source: &Tensors, build: &Tensors) -> Option<Score> {
        if let Some(detector) = &self.detector {
            return Some(boxes::score(detector.read(case, source)?, detector.read(case, build)?));
        }
        if self.task == Task::Tensor {
            return Some(concordance::score(valid, source, build));
        }
        let score_output = |name: &String| {
            let sides = [source.get(name)?, build.get(name)?];
            let sides = (sides[0].shape == sides[1].shape && !sides[0].is_empty()).then_some(sides)?;
            match self.task {
                Task::Embedding => embedding::score(valid, sides),
                Task::Classification => classes::score(sides),
                Task::Tokens => tokens::score(valid, sides),
                _ => masks::score(sides),
            }
        };
        let mut scores = self.outputs.iter().map(score_output).collect::<Option<Vec<Score>>>()?.into_iter();
        // The first output's answers stand for the rest, so that examples can be set beside each other.
        let first = scores.next()?;
        Some(Score { agreed: scores.map(|score| score.agreed).fold(first.agreed, f64::min), ..first })
    }
}

struct Search<'a> {
    clues: &'a TaskClues,
    case: &'a Case,
    outputs: &'a Tensors,
}

impl Search<'_> {
    /// With `is_set`, an output may be read as scores though its name says that it holds features.
    fn fitting(&self, task: Task, is_set: bool) -> Option<Head> {
        let head = |outputs: Vec<String>, detector| (!outputs.is_empty()).then_some(Head { task, outputs, detector });
        let scores = |fits: &dyn Fn(&Tensor) -> bool| {
            let mut names = self.named(|name, output| fits(output) && (is_set || !mentions(name, &NAMES_OF_FEATURES)));
            names.sort_by_key(|name| (!self.outputs[name].dtype.is_float(), !mentions(name, &["logit", "prob"])));
            head(names.into_iter().take(1).collect(), None)
        };
        match task {
            Task::Auto | Task::Tensor => head(self.outputs.keys().cloned().collect(), None),
            Task::Embedding => head(self.embeddings(is_set), None),
            Task::Classification => scores(&classes::fits),
            Task::Tokens => scores(&tokens::fits),
            Task::Segmentation => scores(&masks::fits),
            Task::Detection => {
                let detector = Detector::of(self.clues, self.case, self.outputs)?;
                head(detector.outputs(), Some(detector))
            }
        }
    }

    /// A cache is no answer.
    fn named(&self, fits: impl Fn(&str, &Tensor) -> bool) -> Vec<String> {
        let is_answer = |name: &str, output: &Tensor| {
            output.dtype.is_numeric() && !output.is_empty() && !mentions(name, &["present", "past", "cache"])
        };
        let outputs = self.outputs.iter().filter(|(name, output)| is_answer(name, output) && fits(name, output));
        outputs.map(|(name, _)| name.clone()).collect()
    }

    /// Those that the model pools itself, or else the first that it leaves to be pooled.
    fn embeddings(&self, is_set: bool) -> Vec<String> {
        let mut all = self.named(|name, output| embedding::fits(output) && (is_set || !mentions(name, &["logit"])));
        all.sort_by_key(|name| !mentions(name, &NAMES_OF_FEATURES));
        let is_pooled = |name: &&String| mentions(name, &["embed"]) && self.outputs[*name].shape.len() <= 2;
        let pooled: Vec<String> = all.iter().filter(is_pooled).cloned().collect();
        if pooled.is_empty() { all.into_iter().take(1).collect() } else { pooled }
    }

    /// Only where the names, the values or the kind of input bear the shapes out.
    fn by_shapes(&self) -> Option<Head> {
        let modality = self.clues.modality;
        let is_lone = self.named(|_, _| true).len() == 1;
        let is_borne_out = |head: &Head| {
            let name = &head.outputs[0];
            let output = &self.outputs[&head.outputs[0]];
            let width = output.shape.last().copied().unwrap_or(1);
            let starts_with_shares = || is_distribution(&output.to_f32s()[..width]);
            let is_named_class = mentions(name, &["logit", "prob", "class", "label", "softmax"]);
            match head.task {
                Task::Detection => head.detector.as_ref().is_some_and(Detector::is_certain),
                Task::Tokens => output.dtype.is_float() && (mentions(name, &["logit"]) || starts_with_shares()),
                Task::Segmentation => {
                    let is_one_map =
                        output.shape[1] == 1 && are_shares(&output.to_f32s()) && !mentions(name, &["depth"]);
                    let is_named = is_named_class || mentions(name, &["mask", "seg", "alpha"]);
                    modality == Modality::Vision
                        && (is_named || is_one_map || (output.dtype.is_integer() && output.dtype.bits() > 8))
                }
                Task::Classification if is_named_class || starts_with_shares() => true,
                Task::Classification => {
                    let is_stated = self.clues.classes == Some(output.len());
                    let is_likely = match modality {
                        Modality::Vision => output.shape.get(1) == Some(&output.len()),
                        Modality::Text => output.len() <= MOST_CLASSES_OF_TEXT,
                        _ => false,
                    };
                    let is_likely = is_likely && output.len() > 4 && !USUAL_WIDTHS.contains(&width);
                    is_lone && output.dtype.is_float() && (is_stated || is_likely)
                }
                _ => {
                    let is_vector = is_lone && output.len() == width && USUAL_WIDTHS.contains(&width);
                    mentions(name, &NAMES_OF_FEATURES) || (is_vector && modality != Modality::Auto)
                }
            }
        };
        let tasks = [Task::Detection, Task::Classification, Task::Tokens, Task::Segmentation, Task::Embedding];
        // One of several heads would leave the others unjudged.
        let stands_for_all = |head: &Head| {
            let rivals = self.named(|name, output| output.dtype.is_float() && !mentions(name, &NAMES_OF_FEATURES));
            matches!(head.task, Task::Detection)
                || rivals.iter().all(|name| head.outputs.contains(name))
                || mentions(&head.outputs[0], &["last_hidden_state"])
        };
        tasks.into_iter().filter_map(|task| self.fitting(task, false)).find(|h| is_borne_out(h) && stands_for_all(h))
    }
}

fn unfit(task: Task, outputs: &Tensors) -> UnfitTask {
    let needs = match task {
        Task::Embedding => "a vector, or one for each position",
        Task::Classification => "a score for each class",
        Task::Tokens => "scores for each position",
        Task::Detection => "boxes and scores as YOLO or DETR lay them out, or apart",
        _ => "a map of classes or of their scores",
    };
    let described = outputs.iter().map(|(name, output)| format!("{name} ({})", format::shape(&output.shape)));
    UnfitTask { task, needs, outputs: format::first_few(described, 4).join(", ") }
}
