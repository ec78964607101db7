//! Gives every output the scorer that fits it. The first takes the user's task, or else the one with the best evidence.

use contract::format;
use contract::protocol::UserError;
use contract::protocol::clues::TaskClues;
use contract::settings::Task;
use tensor::Tensors;

use super::candidates::{Candidates, names_similarities};
use super::padding::Case;
use super::scorer::{Evidence, Metric};
use super::scorers::{self, tensors};
use crate::inputs::mentions;

/// Some of a model's outputs, and the measure that they are judged by.
#[derive(Debug)]
pub struct Head {
    pub task: Task,
    pub metric: Box<dyn Metric>,
    /// Of a head for a use that the model may not be put to. It counts only where it alone misses the limit, and this
    /// then tells the user why.
    pub backup_note: Option<&'static str>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HeadError {
    #[error(
        "The outputs do not fit the task {task}, which needs {needs}. They are: {outputs}. Set the task to auto or tensor."
    )]
    UnfitTask { task: Task, needs: &'static str, outputs: String },
    #[error("The model has no output \"{name}\" to judge. It has: {outputs}. Correct the setting outputs.")]
    NoSuchOutput { name: String, outputs: String },
}

impl UserError for HeadError {}

const SIMILARITIES: &str = "The embeddings agree, and the similarities that the model computes from them do not.";

impl Head {
    pub fn new(task: Task, metric: impl Metric + 'static) -> Self {
        Self { task, metric: Box::new(metric), backup_note: None }
    }

    pub fn into_backup(self, note: &'static str) -> Self {
        Self { backup_note: Some(note), ..self }
    }

    /// The model's main one first. `outputs` are the source's, for the whole run.
    pub fn all(clues: &TaskClues, case: &Case, outputs: &Tensors) -> Result<Vec<Self>, HeadError> {
        let mut left = judged_outputs(clues, case.row(outputs, 0))?;
        let is_only_one = left.len() == 1;
        let mut heads: Vec<Self> = Vec::new();
        loop {
            let is_task_set = heads.is_empty() && clues.set != Task::Auto;
            let candidates = &Candidates { clues, case, outputs: &left, is_only_one, is_task_set };
            let next = match is_task_set {
                true if clues.set == Task::Tensor => None,
                true => Some(Self::select(clues.set, candidates).ok_or_else(|| unfit(clues.set, &left))?),
                false => Self::best_fit(candidates, if heads.is_empty() { &clues.words } else { &[] }),
            };
            let Some(next) = next else { break };
            let taken = next.metric.outputs();
            let further = next.metric.further_heads(candidates);
            heads.extend([next].into_iter().chain(further));
            left.retain(|name, _| !taken.contains(name));
        }
        for name in left.keys() {
            let head = Self::new(Task::Tensor, tensors::Concordance(name.clone()));
            let is_derived = names_similarities(name) && heads.first().is_some_and(|main| main.task == Task::Embedding);
            heads.push(if is_derived { head.into_backup(SIMILARITIES) } else { head });
        }
        Ok(heads)
    }

    fn select(task: Task, candidates: &Candidates) -> Option<Self> {
        Some(Self { task, metric: (scorers::row(task).scorer.select)(candidates)?, backup_note: None })
    }

    /// One that is certain, else one that `words` name and the outputs allow, else one that the outputs make likely.
    fn best_fit(candidates: &Candidates, words: &[String]) -> Option<Self> {
        let mut fitting: Vec<Self> = scorers::tasks().filter_map(|task| Self::select(task, candidates)).collect();
        let evidence: Vec<Evidence> = fitting.iter().map(|head| head.metric.evidence(candidates)).collect();
        let first = |least: Evidence| evidence.iter().position(|&own| own >= least);
        let named = |word: &String| {
            let is_named = |at: usize| mentions(word, scorers::row(fitting[at].task).scorer.words);
            (0..fitting.len()).find(|&at| is_named(at) && evidence[at] >= Evidence::Possible)
        };
        let best = first(Evidence::Certain).or_else(|| words.iter().find_map(named)).or(first(Evidence::Likely))?;
        Some(fitting.swap_remove(best))
    }
}

/// Those that the user named, or else all but a cache, which nobody reads.
fn judged_outputs(clues: &TaskClues, mut outputs: Tensors) -> Result<Tensors, HeadError> {
    if let Some(name) = clues.outputs.iter().find(|name| !outputs.contains_key(*name)) {
        return Err(HeadError::NoSuchOutput { name: name.clone(), outputs: described(&outputs) });
    }
    let is_cache = |name: &String| mentions(name, &["present", "past_", "cache"]);
    if !clues.outputs.is_empty() {
        outputs.retain(|name, _| clues.outputs.contains(name));
    } else if !outputs.keys().all(is_cache) {
        outputs.retain(|name, _| !is_cache(name));
    }
    Ok(outputs)
}

fn unfit(task: Task, outputs: &Tensors) -> HeadError {
    HeadError::UnfitTask { task, needs: scorers::row(task).scorer.needs, outputs: described(outputs) }
}

fn described(outputs: &Tensors) -> String {
    let each = outputs.iter().map(|(name, output)| format!("{name} ({})", format::shape(&output.shape)));
    format::first_few(each, 4).join(", ")
}
