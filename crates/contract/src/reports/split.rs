//! A run whose nodes are divided between the GPU and the CPU. Its JSON is a stored format.

use runner::chain::Lap;
use serde::{Deserialize, Serialize};

use crate::format::{bytes, duration};
use crate::reports::Obstacle;
use crate::settings::EngineKind;

const MOST_REASONS: usize = 12;

/// What the build decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Division {
    pub cpu_engine: EngineKind,
    /// Without those that are folded into weights.
    pub nodes: usize,
    pub on_cpu: usize,
    /// The first node of each kind that wonnx cannot run.
    pub reasons: Vec<Obstacle>,
}

impl Division {
    pub fn new(cpu_engine: EngineKind, nodes: usize, on_cpu: usize, obstacles: Vec<Obstacle>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let reasons = obstacles.into_iter().filter(|obstacle| seen.insert(obstacle.op.clone()));
        Self { cpu_engine, nodes, on_cpu, reasons: reasons.take(MOST_REASONS).collect() }
    }

    /// Of two parts of a pipeline.
    pub fn join(self, other: Self) -> Self {
        let cpu_engine = if self.cpu_engine == other.cpu_engine { self.cpu_engine } else { EngineKind::unlowered() };
        Self::new(
            cpu_engine,
            self.nodes + other.nodes,
            self.on_cpu + other.on_cpu,
            [self.reasons, other.reasons].concat(),
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Split {
    #[serde(flatten)]
    pub division: Division,
    /// The mean of the timed runs.
    #[serde(flatten)]
    pub lap: Lap,
}

impl Split {
    /// `blocks` are in order, each with its number of runs. The last so many runs were `timed`.
    pub fn note(&mut self, blocks: &[(Lap, usize)], timed: usize) {
        let add = |(sum, runs): (Lap, usize), &(lap, more): &(Lap, usize)| {
            if runs < timed { (sum + lap, runs + more) } else { (sum, runs) }
        };
        let (sum, runs) = blocks.iter().rev().fold((Lap::default(), 0), add);
        let runs = runs.max(1);
        self.lap = Lap {
            gpu_ms: sum.gpu_ms / runs as f64,
            cpu_ms: sum.cpu_ms / runs as f64,
            copies_ms: sum.copies_ms / runs as f64,
            copies: sum.copies / runs,
            copied_bytes: sum.copied_bytes / runs as u64,
        };
    }

    /// Each side and the copies, with its share of the time.
    pub fn sides(&self) -> [(&'static str, String); 3] {
        let Division { cpu_engine, on_cpu, .. } = &self.division;
        let lap = self.lap;
        let total = (lap.gpu_ms + lap.cpu_ms + lap.copies_ms).max(f64::MIN_POSITIVE);
        let share = |ms: f64| format!("{}, {:.0}%", duration(ms), 100.0 * ms / total);
        let nodes = if *on_cpu == 1 { "node" } else { "nodes" };
        [
            ("On the GPU", format!("{}, on wonnx", share(lap.gpu_ms))),
            ("On the CPU", format!("{}, for {on_cpu} {nodes} on {cpu_engine}", share(lap.cpu_ms))),
            (
                "Copies",
                format!("{}, for {} tensors of {} in all", share(lap.copies_ms), lap.copies, bytes(lap.copied_bytes)),
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_of_the_timed_runs_alone() {
        let lap = |gpu_ms, copies| Lap { gpu_ms, cpu_ms: 2.0, copies, ..Lap::default() };
        let mut split = Split::default();
        split.note(&[(lap(900.0, 3), 1), (lap(4.0, 3), 1), (lap(8.0, 9), 3)], 4);
        assert_eq!(split.lap, Lap { gpu_ms: 3.0, cpu_ms: 1.0, copies: 3, ..Lap::default() });
        assert_eq!(split.sides()[0].1, "3.00 ms, 75%, on wonnx");
    }
}
