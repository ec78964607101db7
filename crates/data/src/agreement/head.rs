//! Chooses a model's task: the user's, else one that its files name, else one that its outputs bear out.

use contract::format;
use contract::protocol::UserError;
use contract::protocol::clues::TaskClues;
use contract::settings::Task;
use tensor::Tensors;

use super::candidates::Candidates;
use super::padding::Case;
use super::scorer::Metric;
use super::scorers::{self, tensors};
use crate::inputs::mentions;

/// Which outputs hold a model's answers, and of which kind they are.
#[derive(Debug)]
pub struct Head {
    pub task: Task,
    pub outputs: Vec<String>,
    pub(super) metric: Box<dyn Metric>,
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
        let candidates = &Candidates { clues, case, outputs, is_task_set: clues.set != Task::Auto };
        if candidates.is_task_set {
            return Self::select(clues.set, candidates).ok_or_else(|| unfit(clues.set, outputs));
        }
        let found = Self::by_words(candidates).or_else(|| Self::by_shapes(candidates));
        Ok(found.unwrap_or_else(|| Self::new(Task::Tensor, tensors::of_all(outputs))))
    }

    /// Whether an output that looks like sound is offered for listening.
    pub fn plays_sound(&self) -> bool {
        scorers::row(self.task).scorer.plays_sound
    }

    fn new(task: Task, metric: Box<dyn Metric>) -> Self {
        Self { task, outputs: metric.outputs(), metric }
    }

    fn select(task: Task, candidates: &Candidates) -> Option<Self> {
        Some(Self::new(task, (scorers::row(task).scorer.select)(candidates)?))
    }

    fn by_words(candidates: &Candidates) -> Option<Self> {
        let tasks = scorers::tasks_by(|row| row.word_rank);
        let named = |word: &String| tasks.iter().find(|&&task| mentions(word, scorers::row(task).scorer.words));
        candidates.clues.words.iter().filter_map(named).find_map(|&task| Self::select(task, candidates))
    }

    fn by_shapes(candidates: &Candidates) -> Option<Self> {
        let tasks = scorers::tasks_by(|row| row.shape_rank);
        let mut heads = tasks.into_iter().filter_map(|task| Self::select(task, candidates));
        heads.find(|head| head.metric.is_evident(candidates) && head.metric.covers_model(candidates))
    }
}

fn unfit(task: Task, outputs: &Tensors) -> UnfitTask {
    let needs = scorers::row(task).scorer.needs;
    let described = outputs.iter().map(|(name, output)| format!("{name} ({})", format::shape(&output.shape)));
    UnfitTask { task, needs, outputs: format::first_few(described, 4).join(", ") }
}
