//! Loops and chains of inferences. They run inside the engine's worker, so that no step waits for a message.

mod generation;
mod stream;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use tensor::Tensors;

use crate::calls::RunWorkload;
use crate::slots::loaded;
use crate::timing::{Clock, Stopwatch};
use crate::{Engine, EngineError};
pub use generation::{Cache, Generation, Input, Stage, Supply};
pub use stream::{State, Stream, WAVE};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkloadSpec {
    Generation(Box<Generation>),
    Stream(Stream),
    /// How many times each part runs, on the inputs that it holds.
    Pipeline(Vec<usize>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadRun {
    /// For each token, chunk or part.
    pub steps_ms: Vec<f64>,
    pub encoder_ms: f64,
    /// How many positions the encoder gave, and how many tokens the decoder began with.
    pub encoded: usize,
    pub begun_with: usize,
    pub prompt_tokens: usize,
    /// The top token of each step.
    pub tokens: Vec<i64>,
    /// For each forced token, how far its logit is under the top one, as a share of the largest.
    pub gaps: Vec<f64>,
    pub is_over: bool,
}

impl WorkloadRun {
    pub fn total_ms(&self) -> f64 {
        self.encoder_ms + self.steps_ms.iter().sum::<f64>()
    }
}

pub(crate) struct Workload {
    slots: Vec<usize>,
    spec: WorkloadSpec,
    given: Tensors,
    /// A generation that has paused.
    paused: Option<WorkloadRun>,
}

/// The engines of a workload's parts.
struct Parts<'a, E> {
    slots: &'a [usize],
    engines: &'a mut [Option<E>],
}

impl<E> Parts<'_, E> {
    fn get(&mut self, part: usize) -> Result<&mut E, EngineError> {
        loaded(self.engines, *self.slots.get(part).ok_or(EngineError::BadRequest)?)
    }
}

impl Workload {
    pub fn new(slots: Vec<usize>, spec: WorkloadSpec, given: Tensors) -> Self {
        Self { slots, spec, given, paused: None }
    }

    pub async fn run_workload<E: Engine>(
        &mut self,
        engines: &mut [Option<E>],
        clock: &impl Clock,
        run_workload: &RunWorkload,
    ) -> Result<(WorkloadRun, Option<Tensors>), EngineError> {
        let parts = &mut Parts { slots: &self.slots, engines };
        let stopwatch = &mut Stopwatch::new(clock);
        match &self.spec {
            WorkloadSpec::Generation(generation) => {
                let so_far = self.paused.take().filter(|_| run_workload.pauses_at.is_some()).unwrap_or_default();
                let run = generation.run_workload(parts, stopwatch, &self.given, run_workload, so_far).await?;
                self.paused = Some(run.clone()).filter(|run| !run.is_over);
                Ok((run, None))
            }
            WorkloadSpec::Stream(stream) => {
                let (steps_ms, outputs) = stream.run_workload(parts.get(0)?, stopwatch, &self.given).await?;
                Ok((WorkloadRun { steps_ms, is_over: true, ..WorkloadRun::default() }, Some(outputs)))
            }
            WorkloadSpec::Pipeline(calls) => {
                let mut steps_ms = vec![0.0; calls.len()];
                for (part, &calls) in calls.iter().enumerate() {
                    let engine = parts.get(part)?;
                    engine.fetch(None)?;
                    for _ in 0..calls {
                        steps_ms[part] += stopwatch.lap(engine.run()).await?;
                    }
                }
                Ok((WorkloadRun { steps_ms, is_over: true, ..WorkloadRun::default() }, None))
            }
        }
    }
}
