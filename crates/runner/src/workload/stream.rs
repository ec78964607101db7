//! One chunk after another, with the state carried inside the engine.

use serde::{Deserialize, Serialize};
use tensor::{DType, Tensor, Tensors};

use super::Parts;
use crate::timing::{Clock, Stopwatch};
use crate::{Engine, EngineError};

/// The name of a sound's samples among the given tensors.
pub const WAVE: &str = "wave";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub input: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// How many samples a chunk has, and how many of those it repeats from the last.
    pub window: usize,
    pub overlap: usize,
    pub states: Vec<State>,
    /// Those that are no state.
    pub outputs: Vec<String>,
    /// With no [`WAVE`], so many are made of the given input.
    pub synthetic_chunks: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub input: String,
    pub output: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Stream {
    /// Silence comes before the first, and fills the last. Each row of a batch gets the same.
    fn chunk(&self, wave: &[f32], at: usize) -> Tensor {
        let end = (at + 1) * (self.window - self.overlap);
        let sample =
            |place: usize| (end + place).checked_sub(self.window).and_then(|at| wave.get(at)).copied().unwrap_or(0.0);
        let count = self.shape.iter().product();
        Tensor::f32s(&self.shape, (0..self.window).map(sample).cycle().take(count).collect())
    }

    /// Returns each chunk's time, and the outputs of all.
    pub(super) async fn run(
        &self,
        parts: &mut Parts<'_, impl Engine>,
        stopwatch: &mut Stopwatch<'_, impl Clock>,
        given: &Tensors,
    ) -> Result<(Vec<f64>, Tensors), EngineError> {
        let wave = given.get(WAVE).map(Tensor::to_f32s);
        let mut noise = given.get(&self.input).map(Tensor::to_f32s).unwrap_or_default();
        let chunks =
            wave.as_ref().map_or(self.synthetic_chunks, |wave| wave.len().div_ceil(self.window - self.overlap));
        self.states
            .iter()
            .try_for_each(|state| parts.feed(0, &state.input, &Tensor::zeros(state.dtype, &state.shape)))?;
        parts.get(0)?.fetch(None)?;
        let mut times = Vec::with_capacity(chunks);
        let mut made = vec![Vec::new(); self.outputs.len()];
        for at in 0..chunks {
            let chunk = wave.as_ref().map(|wave| self.chunk(wave, at)).unwrap_or_else(|| {
                // So that the state does not come to rest.
                let turn = noise.len() / 3 + usize::from(!noise.is_empty());
                noise.rotate_left(turn);
                Tensor::f32s(&self.shape, noise.clone())
            });
            let step = async {
                parts.feed(0, &self.input, &chunk.cast(self.dtype))?;
                parts.run(0, "chunk", at, chunks).await?;
                for (output, all) in self.outputs.iter().zip(&mut made) {
                    all.push(parts.get(0)?.read(output).await?);
                }
                for state in &self.states {
                    parts.carry(0, &state.output, &state.input).await?;
                }
                Ok(())
            };
            times.push(stopwatch.lap(step).await?);
        }
        Ok((times, self.outputs.iter().cloned().zip(made.iter().map(|chunks| joined(chunks))).collect()))
    }
}

/// Along the first axis, or end to end where their shapes differ.
fn joined(chunks: &[Tensor]) -> Tensor {
    let Some(first) = chunks.first() else { return Tensor::f32s(&[0], Vec::new()) };
    let shape = match first.shape.split_first().filter(|_| chunks.iter().all(|chunk| chunk.shape == first.shape)) {
        Some((rows, rest)) => [&[rows * chunks.len()], rest].concat(),
        None => vec![chunks.iter().map(Tensor::len).sum()],
    };
    Tensor { dtype: first.dtype, shape, data: chunks.iter().flat_map(|chunk| chunk.data.iter().copied()).collect() }
}
