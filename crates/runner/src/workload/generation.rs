//! Greedy decoding, with the key-value cache kept inside the engine.

use serde::{Deserialize, Serialize};
use tensor::{DType, Tensor, Tensors};

use super::{Parts, WorkloadRun};
use crate::calls::RunWorkload;
use crate::timing::{Clock, Stopwatch};
use crate::{Engine, EngineError};

/// The name that a generation's logits are returned under.
pub const LOGITS: &str = "logits";
/// Those of later steps are left out.
const MOST_KEPT_LOGITS: usize = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub encoder: Option<Stage>,
    pub decoder: Stage,
    /// For the steps after the first, where those have a file of their own.
    pub with_past: Option<Stage>,
    /// For the encoder, if there is one. `None` takes the ids that were given.
    pub prompt: Option<Vec<i64>>,
    /// What a decoder that follows an encoder begins with.
    pub start: Vec<i64>,
    /// If there are any, the decoder chooses the second token of `start` among them.
    pub languages: Vec<i64>,
    pub most_tokens: usize,
    pub ends: Vec<i64>,
    /// Never chosen; not chosen first.
    pub suppressed: Vec<i64>,
    pub suppressed_first: Vec<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub part: usize,
    /// The logits, or an encoder's states.
    pub result: String,
    pub inputs: Vec<Input>,
    pub caches: Vec<Cache>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub rank: usize,
    pub supply: Supply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Supply {
    Ids,
    /// The same ids at every step, for a file that holds its own encoder.
    Prompt,
    /// Ones, for all tokens so far.
    Mask,
    Positions,
    /// A zero for each new token.
    Types,
    /// Whether the cache is filled.
    IsLater,
    /// How many positions' logits are wanted.
    One,
    Encoded,
    EncodedMask,
    Given,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cache {
    pub input: String,
    pub output: String,
    pub dtype: DType,
    /// Before the first token.
    pub empty: Vec<usize>,
    /// Of attention to the encoder, which only the first step computes.
    pub is_constant: bool,
}

impl Cache {
    /// The one that grows.
    pub fn axis(&self) -> Option<usize> {
        self.empty.iter().position(|&size| size == 0)
    }

    pub fn shape(&self, length: usize) -> Vec<usize> {
        self.empty.iter().map(|&size| if size == 0 { length } else { size }).collect()
    }
}

/// What one inference is fed.
struct Step<'a> {
    new: &'a [i64],
    past: usize,
    context: Context<'a>,
}

/// What every step of a decoder has of the encoder.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    prompt: &'a [i64],
    /// The length of its states.
    encoded: usize,
}

impl Stage {
    fn feed(&self, parts: &mut Parts<'_, impl Engine>, step: &Step) -> Result<(), EngineError> {
        self.tensors(step, 1).try_for_each(|(name, tensor)| parts.feed(self.part, name, &tensor))
    }

    /// All but the caches, for a decoder with no encoder. `new` holds the tokens of so many `rows`, one after another.
    pub fn batch(&self, new: &[i64], rows: usize, past: usize) -> Tensors {
        let step = Step { new, past, context: Context::default() };
        self.tensors(&step, rows).map(|(name, tensor)| (name.into(), tensor)).collect()
    }

    fn tensors(&self, &Step { new, past, context }: &Step, rows: usize) -> impl Iterator<Item = (&str, Tensor)> {
        let length = new.len() / rows;
        self.inputs.iter().filter_map(move |Input { name, dtype, rank, supply }| {
            let row: Vec<i64> = match supply {
                Supply::Ids => new[..length].to_vec(),
                Supply::Prompt => context.prompt.to_vec(),
                Supply::Mask => vec![1; past + length],
                Supply::Positions => (past as i64..).take(length).collect(),
                Supply::Types => vec![0; length],
                Supply::IsLater => vec![i64::from(past > 0)],
                Supply::One => vec![1],
                Supply::EncodedMask => vec![1; context.encoded],
                Supply::Encoded | Supply::Given => return None,
            };
            let size = |axis: usize| match *rank - axis {
                0 => row.len(),
                1 => rows,
                _ => 1,
            };
            let shape = Vec::from_iter((1..=*rank).map(size));
            let values =
                if *supply == Supply::Ids { new.to_vec() } else { row.repeat(if *rank > 1 { rows } else { 1 }) };
            Some((name.as_str(), Tensor::i64s(&shape, values).cast(*dtype)))
        })
    }

    pub fn supplied(&self, wanted: Supply) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(move |input| input.supply == wanted)
    }

    pub fn holds_its_encoder(&self) -> bool {
        self.supplied(Supply::Prompt).next().is_some()
    }

    /// Those of the first row, without its padding.
    fn ids_in(&self, given: &Tensors) -> Vec<i64> {
        let row = |supply| {
            Some(given.get(&self.supplied(supply).next()?.name).filter(|ids| !ids.is_empty())?.row(0).to_i64s())
        };
        let (ids, mask) =
            if self.holds_its_encoder() { (Supply::Prompt, Supply::EncodedMask) } else { (Supply::Ids, Supply::Mask) };
        let ids = row(ids).unwrap_or_default();
        let mask = row(mask).filter(|mask| mask.len() == ids.len()).unwrap_or(vec![1; ids.len()]);
        ids.into_iter().zip(mask).filter(|&(_, is_real)| is_real != 0).map(|(id, _)| id).collect()
    }
}

impl Generation {
    /// Whether the prompt goes to an encoder, so that the decoder begins with `start`.
    pub fn has_encoder(&self) -> bool {
        self.encoder.is_some() || self.decoder.holds_its_encoder()
    }

    pub(super) async fn run<E: Engine>(
        &self,
        parts: &mut Parts<'_, E>,
        stopwatch: &mut Stopwatch<'_, impl Clock>,
        given: &Tensors,
        call: &RunWorkload,
        mut run: WorkloadRun,
    ) -> Result<(WorkloadRun, Option<Tensors>), EngineError> {
        let prompt =
            self.prompt.clone().unwrap_or_else(|| self.encoder.as_ref().unwrap_or(&self.decoder).ids_in(given));
        let mut sequence = if self.has_encoder() { self.start.clone() } else { prompt.clone() };
        run.begun_with = sequence.len();
        run.prompt_tokens = if prompt.is_empty() { sequence.len() } else { prompt.len() };
        if let Some(encoder) = self.encoder.as_ref().filter(|_| run.tokens.is_empty()) {
            let encode = async { self.encode(encoder, parts, given, &prompt).await.map(|length| run.encoded = length) };
            run.encoder_ms = stopwatch.lap(encode).await?;
        }
        let encoded = if self.encoder.is_some() { run.encoded } else { prompt.len() };
        let context = Context { prompt: &prompt, encoded };
        if !self.languages.is_empty() && run.tokens.is_empty() {
            let detect = async { self.detect_language(parts, context).await.map(|found| run.language = Some(found)) };
            run.language_ms = stopwatch.lap(detect).await?;
        }
        if let Some((place, language)) = sequence.get_mut(1).zip(call.forced_language.or(run.language)) {
            *place = language;
        }
        sequence.extend(&run.tokens);
        let mut kept: Vec<Vec<f32>> = Vec::new();
        let most = call.forced.as_ref().map_or(self.most_tokens, Vec::len);
        while !run.is_over && call.pauses_at.is_none_or(|count| run.tokens.len() < count) {
            let made = run.tokens.len();
            let mut logits = Vec::new();
            let mut token = 0;
            let step = async {
                logits = self
                    .step(parts, &sequence, made, most, context)
                    .await
                    .map_err(|error| at_position(error, made, sequence.len()))?;
                token = self.choose(&mut logits, made)?;
                Ok::<_, EngineError>(())
            };
            run.steps_ms.push(stopwatch.lap(step).await?);
            let forced = call.forced.as_ref().and_then(|forced| forced.get(made).copied());
            run.gaps.extend(forced.map(|forced| gap(&logits, token, forced)));
            run.tokens.push(token);
            sequence.push(forced.unwrap_or(token));
            run.is_over = made + 1 >= most || (forced.is_none() && self.ends.contains(&token));
            if call.keeps_logits && kept.len() * logits.len() < MOST_KEPT_LOGITS {
                kept.push(logits);
            }
        }
        let logits = kept.first().map(|first| Tensor::f32s(&[1, kept.len(), first.len()], kept.concat()));
        Ok((run, logits.map(|logits| Tensors::from([(LOGITS.into(), logits)]))))
    }

    /// As Transformers does: the likeliest of the languages, after the first token alone.
    async fn detect_language<E: Engine>(
        &self,
        parts: &mut Parts<'_, E>,
        context: Context<'_>,
    ) -> Result<i64, EngineError> {
        let logits = self.step(parts, &self.start[..1], 0, 0, context).await?;
        let of_language = |&token: &i64| logits.get(token as usize).copied().unwrap_or(f32::NEG_INFINITY);
        let best = tensor::top(&Vec::from_iter(self.languages.iter().map(of_language)));
        Ok(self.languages[best.ok_or_else(|| EngineError::Run("the logits of the language hold NaN".into()))?])
    }

    /// Hands its states to the decoders, and returns their length.
    async fn encode<E: Engine>(
        &self,
        encoder: &Stage,
        parts: &mut Parts<'_, E>,
        given: &Tensors,
        prompt: &[i64],
    ) -> Result<usize, EngineError> {
        for Input { name, dtype, .. } in encoder.supplied(Supply::Given) {
            given.get(name).map(|tensor| parts.feed(encoder.part, name, &tensor.cast(*dtype))).transpose()?;
        }
        encoder.feed(parts, &Step { new: prompt, past: 0, context: Context::default() })?;
        parts.get(encoder.part)?.fetch(Some(std::slice::from_ref(&encoder.result)))?;
        parts.run(encoder.part, "encoder", 0, 1).await?;
        let states = parts.get(encoder.part)?.read(&encoder.result).await?;
        for decoder in [&self.decoder].into_iter().chain(&self.with_past) {
            for Input { name, dtype, .. } in decoder.supplied(Supply::Encoded) {
                parts.feed(decoder.part, name, &states.cast(*dtype))?;
            }
        }
        Ok(states.shape.get(1).copied().unwrap_or(1))
    }

    /// The logits of the last position. A step before any of the `most` is not recorded.
    async fn step<E: Engine>(
        &self,
        parts: &mut Parts<'_, E>,
        sequence: &[i64],
        made: usize,
        most: usize,
        context: Context<'_>,
    ) -> Result<Vec<f32>, EngineError> {
        let later = self.with_past.as_ref().unwrap_or(&self.decoder);
        let stage = if made == 0 { &self.decoder } else { later };
        // With no cache, all the tokens are fed each time.
        let past = if made == 0 || later.caches.is_empty() { 0 } else { sequence.len() - 1 };
        for Cache { input, dtype, empty, .. } in stage.caches.iter().filter(|_| made == 0) {
            parts.feed(stage.part, input, &Tensor::zeros(*dtype, empty))?;
        }
        stage.feed(parts, &Step { new: &sequence[past..], past, context })?;
        let fresh = || later.caches.iter().filter(|cache| made == 0 || !cache.is_constant);
        if made < 2 {
            parts.get(stage.part)?.fetch(Some(&Vec::from_iter(
                [&stage.result].into_iter().chain(fresh().map(|cache| &cache.output)).cloned(),
            )))?;
        }
        match made {
            0 => parts.run(stage.part, "prefill", 0, most.min(1)).await?,
            _ => parts.run(stage.part, "decode", made - 1, most - 1).await?,
        }
        let logits = parts.get(stage.part)?.read(&stage.result).await?;
        for Cache { input, output, dtype, .. } in fresh() {
            if stage.part == later.part {
                parts.carry(stage.part, output, input).await?;
            } else {
                let cache = parts.get(stage.part)?.read(output).await?;
                parts.feed(later.part, input, &cache.cast(*dtype))?;
            }
        }
        let width = logits
            .shape
            .last()
            .copied()
            .filter(|_| !logits.is_empty())
            .ok_or_else(|| EngineError::NoOutput(stage.result.clone()))?;
        Ok(logits.reshaped(&[logits.len() / width, width]).row(logits.len() / width - 1).to_f32s())
    }

    fn choose(&self, logits: &mut [f32], made: usize) -> Result<i64, EngineError> {
        for &token in self.suppressed.iter().chain(self.suppressed_first.iter().filter(|_| made == 0)) {
            logits.get_mut(token as usize).into_iter().for_each(|logit| *logit = f32::NEG_INFINITY);
        }
        let no_number = || EngineError::Run(format!("the logits of token {} hold NaN", made + 1));
        Ok(tensor::top(logits).ok_or_else(no_number)? as i64)
    }
}

/// Only the length sets a later step apart from those that ran before it.
fn at_position(error: EngineError, made: usize, tokens: usize) -> EngineError {
    match error {
        EngineError::Run(cause) if made > 1 => EngineError::Run(format!(
            "the model ran {} tokens and failed at the next, so it has no more positions or memory. Ask for at most {made} \
             new tokens ({cause})",
            tokens - 1
        )),
        error => error,
    }
}

fn gap(logits: &[f32], top: i64, forced: i64) -> f64 {
    let largest =
        logits.iter().filter(|logit| logit.is_finite()).fold(f32::MIN_POSITIVE, |most, logit| most.max(logit.abs()));
    let under = logits.get(forced as usize).map_or(f32::INFINITY, |logit| logits[top as usize] - logit);
    // JSON has no infinity.
    f64::from((under / largest).min(2.0))
}
