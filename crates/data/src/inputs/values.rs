//! What to fill each input with, so that the model does its usual work.

use bytes::Bytes;
use contract::reports::{AxisRole, Fill, PlannedInput, Port};
use contract::settings::{InputSettings, Phase, Values};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use tensor::{DType, Tensor, element_count};

use super::axes::Bound;
use super::defaults::sampling_rate;
use super::error::{InputError, Misfit};
use super::roles::{is_sampling_rate, mentions};
use super::user_arrays::{holds, same_kind};

const WORDS: [&str; 12] =
    ["the", "of", "and", "good", "time", "water", "house", "small", "green", "people", "work", "day"];
/// While it is made, a word has a handle beside its letters.
pub const BYTES_PER_WORD: u64 = 40;
/// A setting is read as a float, which tells whole numbers apart only below this.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub fn choose(
    port: &Port,
    shape: &[usize],
    bound: &Bound,
    settings: &InputSettings,
    is_supplied: bool,
) -> Result<Fill, InputError> {
    let name = &port.name;
    match settings.values.get(name) {
        Some(_) if is_supplied => Err(InputError::ValueAgainstArray(name.clone())),
        Some(values) => checked(port, shape, values).map(|()| Fill::Values(values.clone())),
        None if is_supplied => Ok(Fill::Brought),
        None => Ok(default_fill(port, shape, bound, settings.phase)),
    }
}

fn checked(port: &Port, shape: &[usize], values: &Values) -> Result<(), InputError> {
    let name = &port.name;
    let elements = element_count(shape);
    let numbers = match values {
        Values::List(list) if !elements.is_multiple_of(list.len() as u64) => {
            return Err(InputError::UnevenList { input: name.clone(), count: list.len(), elements });
        }
        Values::List(list) => list.clone(),
        &Values::Range(low, high) => vec![low, high],
    };
    let is_inexact = |number: f64| port.dtype.is_integer() && number.abs() >= EXACT_BELOW;
    let check = |number: f64| holds(port, number).and(if is_inexact(number) { Err(Misfit::Inexact) } else { Ok(()) });
    same_kind(DType::F64, port)
        .and_then(|()| numbers.into_iter().try_for_each(check))
        .map_err(|misfit| InputError::BadValue(name.clone(), misfit))
}

fn default_fill(port: &Port, shape: &[usize], bound: &Bound, phase: Phase) -> Fill {
    let constant = |value: usize| Fill::Values(Values::List(vec![value as f64]));
    let below = |end: usize| Fill::Values(Values::Range(0.0, end.saturating_sub(1) as f64));
    let named = |words: &[&str]| mentions(&port.name, words);
    let length = [AxisRole::Sequence, AxisRole::Frames, AxisRole::Samples, AxisRole::Other]
        .into_iter()
        .find_map(|role| bound.of_main(role));
    let length = length.unwrap_or(1);
    let is_setting = shape.len() < 2 && element_count(shape) <= 4;
    match port.dtype {
        DType::String => Fill::Words,
        _ if named(&["use_cache"]) => constant(usize::from(phase == Phase::Decode || bound.past > 0)),
        _ if named(&["mask"]) => constant(1),
        DType::Bool => constant(usize::from(!port.switch)),
        dtype
            if dtype.is_float() && (shape.is_empty() || (is_setting && named(&["scale", "speed", "temperature"]))) =>
        {
            constant(1)
        }
        // A voice is a vector of about unit length. A larger one slurs the speech, and so lengthens the run.
        dtype if dtype.is_float() && named(&["style", "speaker", "voice"]) && shape.len() < 3 => {
            Fill::Values(Values::Range(-0.2, 0.2))
        }
        dtype if dtype.is_float() => Fill::Normal,
        _ if named(&["type_id", "token_type", "segment"]) => constant(0),
        _ if named(&["position"]) => Fill::Positions(bound.past),
        _ if named(&["seqlens_k"]) => constant(bound.past.saturating_add(length).saturating_sub(1)),
        _ if named(&["total_seq"]) => constant(bound.past.saturating_add(length)),
        _ if named(&["past_seq"]) => constant(bound.past),
        _ if named(&["length", "_len", "seqlen"]) || port.name == "len" || port.name == "lens" => constant(length),
        _ if is_sampling_rate(port) => constant(sampling_rate(port)),
        _ if named(&["byte"]) => below(port.table_rows.unwrap_or(256).min(256)),
        _ if port.table_rows.is_some() => below(port.table_rows.unwrap_or(1)),
        _ if named(&["size", "shape"]) => constant(bound.of_main(AxisRole::Side).unwrap_or(1)),
        DType::U8 => below(256),
        _ if is_setting => constant(1),
        // With no table in sight, only the first two ids are sure to exist.
        _ => below(2),
    }
}

pub fn generate(input: &PlannedInput, seed: u64) -> Tensor {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
    let count = element_count(&input.shape) as usize;
    if input.dtype == DType::String {
        let word = |_| Bytes::from(WORDS[rng.random_range(0..WORDS.len())]);
        return Tensor::strings(&input.shape, &(0..count).map(word).collect::<Vec<_>>());
    }
    let row = input.shape.last().copied().unwrap_or(1).max(1);
    let value = |at: usize| match &input.fill {
        Fill::Normal | Fill::Words | Fill::Brought => rng.sample(StandardNormal),
        Fill::Positions(first) => (first + at % row) as f64,
        Fill::Values(Values::List(list)) => list[at % list.len()],
        &Fill::Values(Values::Range(low, high)) if input.dtype.is_float() => rng.random_range(low..=high),
        &Fill::Values(Values::Range(low, high)) => rng.random_range(low as i64..=high as i64) as f64,
    };
    Tensor::from_f64s(input.dtype, &input.shape, (0..count).map(value))
}
