//! Loops and chains of inferences. They run inside the engine's worker, so that no step waits for a message.

mod generation;
mod stream;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use tensor::Tensors;

use crate::calls::Play;
use crate::slots::loaded;
use crate::timing::{Clock, Stopwatch};
use crate::{Engine, EngineError};
pub use generation::{Cache, Generation, Input, Stage, Supply};
pub use stream::{State, Stream, WAVE};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Script {
    Generation(Box<Generation>),
    Stream(Stream),
    /// How many times each part runs, on the inputs that it holds.
    Pipeline(Vec<usize>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Played {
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

impl Played {
    pub fn total_ms(&self) -> f64 {
        self.encoder_ms + self.steps_ms.iter().sum::<f64>()
    }
}

pub(crate) struct Workload {
    slots: Vec<usize>,
    script: Script,
    given: Tensors,
    /// A generation that has paused.
    paused: Option<Played>,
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
    pub fn new(slots: Vec<usize>, script: Script, given: Tensors) -> Self {
        Self { slots, script, given, paused: None }
    }

    pub async fn play<E: Engine>(
        &mut self,
        engines: &mut [Option<E>],
        clock: &impl Clock,
        play: &Play,
    ) -> Result<(Played, Option<Tensors>), EngineError> {
        let (parts, stopwatch) = (&mut Parts { slots: &self.slots, engines }, &mut Stopwatch::new(clock));
        match &self.script {
            Script::Generation(generation) => {
                let so_far = self.paused.take().filter(|_| play.pauses_at.is_some()).unwrap_or_default();
                let played = generation.play(parts, stopwatch, &self.given, play, so_far).await?;
                self.paused = Some(played.clone()).filter(|played| !played.is_over);
                Ok((played, None))
            }
            Script::Stream(stream) => {
                let (steps_ms, outputs) = stream.play(parts.get(0)?, stopwatch, &self.given).await?;
                Ok((Played { steps_ms, is_over: true, ..Played::default() }, Some(outputs)))
            }
            Script::Pipeline(calls) => {
                let mut steps_ms = vec![0.0; calls.len()];
                for (part, &calls) in calls.iter().enumerate() {
                    let engine = parts.get(part)?;
                    engine.fetch(None)?;
                    for _ in 0..calls {
                        steps_ms[part] += stopwatch.lap(engine.run()).await?;
                    }
                }
                Ok((Played { steps_ms, is_over: true, ..Played::default() }, None))
            }
        }
    }
}
