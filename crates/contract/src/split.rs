//! A run whose nodes are divided between the GPU and the CPU. Its JSON is a stored format.

use runner::chain::Lap;
use serde::{Deserialize, Serialize};

use crate::engines::EngineKind;
use crate::format::{bytes, duration};
use crate::summary::Obstacle;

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
    pub fn note(&mut self, laps: &[Lap]) {
        let (sum, runs) = (laps.iter().fold(Lap::default(), |sum, &lap| sum + lap), laps.len().max(1));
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
        let (Division { cpu_engine, nodes, on_cpu, .. }, lap) = (&self.division, self.lap);
        let total = (lap.gpu_ms + lap.cpu_ms + lap.copies_ms).max(f64::MIN_POSITIVE);
        let share = |ms: f64| format!("{}, {:.0}%", duration(ms), 100.0 * ms / total);
        [
            (
                "On the GPU",
                format!("{}: {} of {nodes} nodes, on wonnx", share(lap.gpu_ms), nodes.saturating_sub(*on_cpu)),
            ),
            ("On the CPU", format!("{}: {on_cpu} of {nodes} nodes, on {cpu_engine}", share(lap.cpu_ms))),
            ("Copies", format!("{}: {} tensors, {}", share(lap.copies_ms), lap.copies, bytes(lap.copied_bytes))),
        ]
    }
}
