//! The time of each kernel that an engine runs.

mod chrome_trace;

use serde::{Deserialize, Serialize};

use crate::timing::STEPS_PER_SAMPLE;
pub use chrome_trace::of_chrome_trace;

/// A node of a loaded model, for an engine that has to be led through it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// Its place in the plan.
    pub segment: usize,
    /// Without the weights.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Whether the engine's optimizer may have made a constant of it.
    pub may_be_folded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    /// It holds the names of the nodes that the engine says it is made of.
    pub name: String,
    /// Empty where the engine does not say.
    pub op: String,
    pub on_gpu: bool,
    /// For each run. Empty where the adapter has no timestamps.
    pub ms: Vec<f64>,
    /// Its first, where the engine says.
    pub output: Option<Output>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub shape: Vec<usize>,
    pub is_float: bool,
}

impl Kernel {
    /// One that does all of `steps`, and has not yet run.
    pub fn of_all(steps: &[Step]) -> Self {
        Self { name: steps.iter().map(|step| step.name.as_str()).collect(), ..Self::default() }
    }

    pub fn is_copy(&self) -> bool {
        self.op.starts_with("Memcpy")
    }
}

/// The time of a kernel's runs, or of the whole model's beside them, when nothing disturbs them: the lower quartile. Medians
/// would not add up on a busy machine, where each may fall in a slow spell or a quiet one.
pub fn undisturbed_ms(runs_ms: &[f64], clock_step_ms: f64) -> f64 {
    let mut ms = runs_ms.to_vec();
    ms.sort_by(f64::total_cmp);
    let Some(&quartile) = ms.get(ms.len() / 4) else { return 0.0 };
    if quartile >= STEPS_PER_SAMPLE * clock_step_ms {
        return quartile;
    }
    // That would be rounded down to the clock's step, and a plain mean would hold each interruption.
    ms.retain(|&ms| ms <= 1.25 * quartile + 2.5 * clock_step_ms);
    ms.iter().sum::<f64>() / ms.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_sees_below_the_clocks_step_and_past_a_slow_spell() {
        let runs: [&[f64]; 3] = [&[9.0, 0.0, 0.1, 0.0, 4.0, 0.0], &[9.0, 9.0, 9.0, 5.0, 4.0], &[]];
        assert_eq!(runs.map(|ms| undisturbed_ms(ms, 0.1)), [0.025, 5.0, 0.0]);
    }
}
