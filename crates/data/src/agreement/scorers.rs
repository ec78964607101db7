//! The table of tasks. Each has a file here, which holds all that is particular to it.

mod classification;
mod detection;
pub mod embedding;
mod entities;
pub mod generation;
mod multi_label;
mod ranking;
mod regression;
mod segmentation;
pub mod tensors;
mod tokens;
pub mod transcript;

use contract::settings::Task;
use strum::VariantArray;

use super::scorer::Scorer;

pub struct Row {
    pub scorer: &'static Scorer,
    /// Settles which task is taken where the evidence for several is as good. The lowest wins.
    rank: u8,
}

pub fn row(task: Task) -> Row {
    match task {
        Task::Detection => Row { scorer: &detection::SCORER, rank: 1 },
        Task::Entities => Row { scorer: &entities::SCORER, rank: 2 },
        Task::Transcript => Row { scorer: &transcript::SCORER, rank: 3 },
        Task::Ranking => Row { scorer: &ranking::SCORER, rank: 4 },
        Task::Regression => Row { scorer: &regression::SCORER, rank: 5 },
        Task::MultiLabel => Row { scorer: &multi_label::SCORER, rank: 6 },
        Task::Tokens => Row { scorer: &tokens::SCORER, rank: 7 },
        Task::Segmentation => Row { scorer: &segmentation::SCORER, rank: 8 },
        Task::Classification => Row { scorer: &classification::SCORER, rank: 9 },
        Task::Embedding => Row { scorer: &embedding::SCORER, rank: 10 },
        Task::Auto | Task::Tensor => Row { scorer: &tensors::SCORER, rank: u8::MAX },
    }
}

/// By rank.
pub fn tasks() -> impl Iterator<Item = Task> {
    let mut tasks = Task::VARIANTS.to_vec();
    tasks.sort_by_key(|&task| row(task).rank);
    tasks.into_iter()
}
