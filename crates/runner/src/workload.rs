//! Loops and chains of inferences. They run inside the engine's worker, so that no step waits for a message.

mod generation;
mod parts;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tensor::Tensors;

use crate::calls::RunWorkload;
use crate::timing::{Clock, Stopwatch};
use crate::{Engine, EngineError};
pub use generation::{Cache, Generation, Input, LOGITS, Stage, Supply};
use parts::Parts;
pub use parts::RecordedStep;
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
    /// The token of the one that was detected, and the time of the step that did so.
    pub language: Option<i64>,
    pub language_ms: f64,
    /// How many positions the encoder gave, and how many tokens the decoder began with.
    pub encoded: usize,
    pub begun_with: usize,
    pub prompt_tokens: usize,
    /// The top token of each step.
    pub tokens: Vec<i64>,
    /// For each forced token, how far its logit is under the top one, as a share of the largest.
    pub gaps: Vec<f64>,
    pub is_over: bool,
    pub recorded: Vec<RecordedStep>,
}

impl WorkloadRun {
    pub fn total_ms(&self) -> f64 {
        self.encoder_ms + self.language_ms + self.steps_ms.iter().sum::<f64>()
    }
}

pub(crate) struct Workload {
    slots: Vec<usize>,
    spec: WorkloadSpec,
    given: Tensors,
    /// A generation that has paused.
    paused: Option<WorkloadRun>,
    /// The inputs that the last run recorded.
    feeds: VecDeque<Tensors>,
}

impl Workload {
    pub fn new(slots: Vec<usize>, spec: WorkloadSpec, given: Tensors) -> Self {
        Self { slots, spec, given, paused: None, feeds: VecDeque::new() }
    }

    pub fn take_feeds(&mut self) -> Option<Tensors> {
        self.feeds.pop_front()
    }

    pub async fn run<E: Engine>(
        &mut self,
        engines: &mut [Option<E>],
        clock: &impl Clock,
        call: &RunWorkload,
    ) -> Result<(WorkloadRun, Option<Tensors>), EngineError> {
        let mut parts = Parts::new(&self.slots, engines, call.records);
        let stopwatch = &mut Stopwatch::new(clock);
        let (mut run, outputs) = match &self.spec {
            WorkloadSpec::Generation(generation) => {
                let so_far = self.paused.take().filter(|_| call.pauses_at.is_some()).unwrap_or_default();
                let (run, logits) = generation.run(&mut parts, stopwatch, &self.given, call, so_far).await?;
                self.paused = Some(run.clone()).filter(|run| !run.is_over);
                (run, logits)
            }
            WorkloadSpec::Stream(stream) => {
                let (steps_ms, outputs) = stream.run(&mut parts, stopwatch, &self.given).await?;
                (WorkloadRun { steps_ms, is_over: true, ..WorkloadRun::default() }, Some(outputs))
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
                (WorkloadRun { steps_ms, is_over: true, ..WorkloadRun::default() }, None)
            }
        };
        (run.recorded, self.feeds) = parts.recorded.into_iter().unzip();
        Ok((run, outputs))
    }
}
