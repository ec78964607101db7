//! A decoder's inputs, laid out for a cache with a fixed number of slots.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tensor::{Tensor, Tensors};

use crate::EngineError;
use crate::workload::{Input, Stage, Supply};

/// Sizes are rounded up to this, so that a similar prompt reuses the build.
const GRAIN: usize = 16;
/// A longer prompt is taken in several steps, since a step reads back the logits of all its tokens.
const WIDEST_CHUNK: usize = 128;

/// What a decoder is built for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decoding {
    pub stage: Stage,
    /// The slots of each cache.
    pub capacity: usize,
    /// How many tokens of a prompt one step takes.
    pub chunk: usize,
}

impl Decoding {
    /// `prompt` is the length of the timed one, and `longest` the most tokens that any run feeds. A model with only so many
    /// `positions` must find the slots and a chunk together within those.
    pub fn new(stage: Stage, prompt: usize, longest: usize, positions: Option<usize>) -> Self {
        let chunk = prompt.div_ceil(prompt.div_ceil(WIDEST_CHUNK).max(1)).max(2).next_multiple_of(GRAIN);
        let spare = positions.map_or(usize::MAX, |most| most.saturating_sub(longest));
        let chunk = chunk.min(spare).max(1);
        Self {
            stage,
            capacity: longest.next_multiple_of(GRAIN).min(longest.saturating_add(spare.saturating_sub(chunk))),
            chunk,
        }
    }

    /// The inputs, but for the caches, of a step that is `width` tokens wide. `fed` are the model's own for some new tokens
    /// after `past` others, and the step takes these `tokens` of the new ones. Its spare places repeat the last, and are
    /// hidden from the others by coming after them.
    pub fn padded(
        &self,
        fed: &Tensors,
        past: usize,
        tokens: Range<usize>,
        width: usize,
    ) -> Result<Tensors, EngineError> {
        let pad = |Input { name, supply, .. }: &Input| {
            let misfit = || EngineError::Run(format!("\"{name}\" is not one row with a value for each token"));
            let given = fed.get(name).ok_or_else(misfit)?;
            let values = given.to_i64s();
            let row = |before: usize| {
                let new = values.get(before + tokens.start..before + tokens.end);
                let new = new.filter(|_| given.shape.last() == Some(&values.len())).ok_or_else(misfit)?;
                Ok::<_, EngineError>((0..width).map(move |at| new[at.min(new.len() - 1)]))
            };
            let padded: Vec<i64> = match supply {
                Supply::Mask => {
                    let new = row(past)?;
                    let filled = &values[..past + tokens.start];
                    (0..self.capacity).map(|slot| filled.get(slot).copied().unwrap_or(0)).chain(new).collect()
                }
                Supply::IsLater => vec![1],
                Supply::One => vec![width as i64],
                _ => row(0)?.collect(),
            };
            let mut shape = given.shape.clone();
            shape.last_mut().into_iter().for_each(|size| *size = padded.len());
            Ok((name.clone(), Tensor::i64s(&shape, padded).cast(given.dtype)))
        };
        self.stage.inputs.iter().map(pad).collect()
    }
}

/// With that axis cut to `size`, or filled up to it with zeros.
pub fn resized(tensor: &Tensor, axis: usize, size: usize) -> Tensor {
    let bytes = |size: usize| tensor.dtype.bytes_for(tensor::element_count(&tensor.shape[axis + 1..])) as usize * size;
    let (from, to) = (bytes(tensor.shape[axis]), bytes(size));
    let outer: usize = tensor.shape[..axis].iter().product();
    let mut shape = tensor.shape.clone();
    shape[axis] = size;
    if outer == 1 && to <= from {
        return Tensor { dtype: tensor.dtype, shape, data: tensor.data.slice(..to) };
    }
    let (mut data, kept) = (vec![0; outer * to], from.min(to));
    for at in 0..outer {
        data[at * to..][..kept].copy_from_slice(&tensor.data[at * from..][..kept]);
    }
    Tensor { dtype: tensor.dtype, shape, data: data.into() }
}

#[cfg(test)]
mod tests {
    use tensor::DType;

    use super::*;

    #[test]
    fn the_sizes_are_rounded_up_where_the_model_has_the_positions() {
        let sizes = |prompt, longest, positions| {
            let Decoding { capacity, chunk, .. } = Decoding::new(Stage::default(), prompt, longest, positions);
            (capacity, chunk)
        };
        assert_eq!(sizes(40, 71, None), (80, 48));
        assert_eq!(sizes(300, 331, Some(8192)), (336, 112));
        assert_eq!(sizes(40, 50, Some(64)), (50, 14));
    }

    #[test]
    fn a_step_sees_the_filled_slots_and_its_own_tokens() {
        let rows = [("ids", Supply::Ids, vec![7, 8, 9]), ("mask", Supply::Mask, vec![0, 1, 1, 1, 1])];
        let inputs =
            rows.iter().map(|&(name, supply, _)| Input { name: name.into(), dtype: DType::I64, rank: 2, supply });
        let decoding =
            Decoding { stage: Stage { inputs: inputs.collect(), ..Stage::default() }, capacity: 6, chunk: 3 };
        let fed = rows.map(|(name, _, row)| (name.into(), Tensor::i64s(&[1, row.len()], row))).into();
        let padded = decoding.padded(&fed, 2, 1..3, 3).unwrap();
        assert_eq!(padded["ids"], Tensor::i64s(&[1, 3], vec![8, 9, 9]));
        assert_eq!(padded["mask"], Tensor::i64s(&[1, 9], vec![0, 1, 1, 0, 0, 0, 1, 1, 1]));
        assert!(decoding.padded(&fed, 3, 1..3, 3).unwrap_err().to_string().contains("\"mask\" is not one row"));
    }
}
