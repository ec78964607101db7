//! The time of each kernel that an engine runs.

mod chrome_trace;

use serde::{Deserialize, Serialize};

use crate::timing::STEPS_PER_SAMPLE;
pub use chrome_trace::of_chrome_trace;

/// A node of a loaded model, for an engine that has to be led through it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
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
    pub fn is_copy(&self) -> bool {
        self.op.starts_with("Memcpy")
    }
}

/// How a kernel's runs become one time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Estimate {
    /// How many of the first runs not to count.
    pub warm_ups: usize,
    pub clock_step_ms: f64,
    /// Whether it is what the kernel can do, from the fastest quarter of the runs, and not what it usually does.
    pub is_best: bool,
}

impl Estimate {
    pub fn of(self, kernel: &Kernel) -> f64 {
        let mut ms = kernel.ms.get(self.warm_ups..).unwrap_or_default().to_vec();
        ms.sort_by(f64::total_cmp);
        let Some(&median) = ms.get(ms.len() / 2) else { return 0.0 };
        let counted = match () {
            () if self.is_best => ms.len().div_ceil(4),
            () if median >= STEPS_PER_SAMPLE * self.clock_step_ms => return median,
            // A median would round a quick kernel to the clock's step, and a plain mean would give it each interruption.
            () => ms.partition_point(|&ms| ms <= 1.5 * median + 2.5 * self.clock_step_ms),
        };
        ms[..counted].iter().sum::<f64>() / counted as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_sees_below_the_clocks_step_and_past_an_interruption() {
        let of = |ms: &[f64], is_best| {
            Estimate { warm_ups: 1, clock_step_ms: 0.1, is_best }.of(&Kernel { ms: ms.into(), ..Kernel::default() })
        };
        assert_eq!(of(&[9.0, 0.0, 0.1, 0.0, 4.0, 0.0], false), 0.025);
        assert_eq!([false, true].map(|is_best| of(&[1.0, 5.0, 9.0, 4.0], is_best)), [5.0, 4.0]);
        assert_eq!(of(&[], false), 0.0);
    }
}
