//! The table of tasks. Each has a file here, which holds all that is particular to it.

mod classification;
mod detection;
pub mod embedding;
mod segmentation;
pub mod tensors;
mod tokens;

use contract::settings::Task;
use strum::VariantArray;

use super::scorer::Scorer;

/// The ranks settle which task is taken where several would do. The lowest wins.
pub struct Row {
    pub scorer: &'static Scorer,
    /// Among those whose words a tag has: "token-classification" has those of two.
    pub word_rank: u8,
    /// Among those that the outputs bear out.
    pub shape_rank: u8,
}

pub fn row(task: Task) -> Row {
    match task {
        Task::Tokens => Row { scorer: &tokens::SCORER, word_rank: 1, shape_rank: 3 },
        Task::Detection => Row { scorer: &detection::SCORER, word_rank: 2, shape_rank: 1 },
        Task::Segmentation => Row { scorer: &segmentation::SCORER, word_rank: 3, shape_rank: 4 },
        Task::Classification => Row { scorer: &classification::SCORER, word_rank: 4, shape_rank: 2 },
        Task::Embedding => Row { scorer: &embedding::SCORER, word_rank: 5, shape_rank: 5 },
        Task::Auto | Task::Tensor => Row { scorer: &tensors::SCORER, word_rank: u8::MAX, shape_rank: u8::MAX },
    }
}

pub fn tasks_by(rank: fn(Row) -> u8) -> Vec<Task> {
    let mut tasks = Task::VARIANTS.to_vec();
    tasks.sort_by_key(|&task| rank(row(task)));
    tasks
}
