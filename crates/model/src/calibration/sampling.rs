//! A language model writes the text that it is calibrated on. It runs on rten with one seed, so the text is the same on
//! every machine.

use contract::reports::Dim;
use contract::settings::Kernels;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use runner::workload::{Cache, Stage, Supply};
use runner::{Engine, EngineError, LoadOptions, Optimizer};
use tensor::{Tensor, Tensors};

use crate::graph::Model;
use crate::lower;
use crate::rewrite::PassLog;

/// Above this, the weights leave no room for the two copies that rten takes of them.
const LARGEST_PACKED_BYTES: u64 = 800 << 20;
/// Nor above this for one.
const LARGEST_LOADED_BYTES: u64 = 1400 << 20;

pub struct TextSampler<'a> {
    pub model: &'a Model,
    pub decoder: &'a Stage,
}

impl TextSampler<'_> {
    /// Continues each text to `length` tokens. `on_progress` is told how many tokens have been run, and how many will be.
    pub async fn continue_all(
        &self,
        texts: &mut [Vec<i64>],
        length: usize,
        mut on_progress: impl AsyncFnMut(usize, usize),
    ) -> Result<(), EngineError> {
        let mut short = Vec::from_iter(texts.iter_mut().filter(|text| text.len() < length));
        let bytes = self.model.graph.size().bytes;
        if short.is_empty() || bytes > LARGEST_LOADED_BYTES {
            return Ok(());
        }
        let lowered = lower::cpu::segmented(self.model, None, Kernels::Stock, &mut PassLog::default());
        let file = lowered.map_err(|obstacle| EngineError::Load(obstacle.to_string()))?.encode().concat();
        let options = LoadOptions {
            optimizer: Optimizer::All,
            saves_memory: bytes > LARGEST_PACKED_BYTES,
            ..LoadOptions::default()
        };
        let mut engine = cpu::load(file, &options, || 0.0)?;
        let mut random = Pcg64::seed_from_u64(0);
        let count = short.len();
        let has_free_batch = self.decoder.caches.iter().all(|cache| self.batch_axis(cache).is_some());
        let mut done = 0;
        for batch in short.chunks_mut(if has_free_batch { count } else { 1 }) {
            let rows = batch.len();
            self.empty_caches(rows).try_for_each(|(name, empty)| engine.feed(&name, &empty))?;
            // A token at a time even where a text has it already, so that the rows need no padding.
            for past in 0..length - 1 {
                on_progress(done, count * (length - 1)).await;
                let tokens = Vec::from_iter(batch.iter().map(|text| text[past]));
                let logits = self.step(&mut engine, &tokens, past).await?;
                for (row, text) in batch.iter_mut().enumerate().filter(|(_, text)| text.len() == past + 1) {
                    text.push(sample(&logits.row(row).to_f32s(), &mut random));
                }
                done += rows;
            }
        }
        Ok(())
    }

    /// The inputs of one inference of the whole text.
    pub fn prefill(&self, text: &[i64]) -> Tensors {
        let mut feeds = self.decoder.batch(text, 1, 0);
        // No limit, so that the head is shown every position.
        for input in self.decoder.inputs.iter().filter(|input| input.supply == Supply::One) {
            feeds[&input.name] = Tensor::zeros(input.dtype, &feeds[&input.name].shape);
        }
        feeds.extend(self.empty_caches(1));
        feeds
    }

    /// Returns a row of logits for each token.
    async fn step(&self, engine: &mut impl Engine, tokens: &[i64], past: usize) -> Result<Tensor, EngineError> {
        let Stage { result, caches, .. } = self.decoder;
        self.decoder.batch(tokens, tokens.len(), past).iter().try_for_each(|(name, feed)| engine.feed(name, feed))?;
        engine.run().await?;
        let logits = engine.read(result).await?;
        caches.iter().try_for_each(|cache| engine.carry(&cache.output, &cache.input))?;
        let fits = logits.shape.first() == Some(&tokens.len()) && !logits.is_empty();
        fits.then_some(logits).ok_or_else(|| EngineError::NoOutput(result.clone()))
    }

    /// The one that has the name of the ids' first.
    fn batch_axis(&self, cache: &Cache) -> Option<usize> {
        let shape = |name: &str| self.model.graph.inputs.iter().find(|input| input.name == name)?.shape.as_ref();
        let ids = self.decoder.inputs.iter().find(|input| input.supply == Supply::Ids && input.rank == 2)?;
        let batch = shape(&ids.name)?.first().filter(|axis| matches!(axis, Dim::Named(_)))?;
        shape(&cache.input)?.iter().position(|axis| axis == batch)
    }

    fn empty_caches(&self, rows: usize) -> impl Iterator<Item = (String, Tensor)> {
        self.decoder.caches.iter().map(move |cache| {
            let mut shape = cache.empty.clone();
            self.batch_axis(cache).into_iter().for_each(|axis| shape[axis] = rows);
            (cache.input.clone(), Tensor::zeros(cache.dtype, &shape))
        })
    }
}

/// By the model's own probabilities.
fn sample(logits: &[f32], random: &mut Pcg64) -> i64 {
    let top = tensor::top(logits).unwrap_or(0);
    let weights = Vec::from_iter(logits.iter().map(|logit| f64::from((logit - logits[top]).exp())));
    let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
    let is_drawn = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    weights.iter().position(is_drawn).unwrap_or(top) as i64
}
