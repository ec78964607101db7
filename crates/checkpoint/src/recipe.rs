//! How one weight of the graph is made from the checkpoint's tensors.

use bytes::Bytes;
use contract::protocol::converter::Span;
use tensor::Tensor;

use crate::stored::Stored;
use crate::{Error, Result};

/// A transposition takes so many rows at a time, which stay in the processor's cache.
const TILE: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub stored: Stored,
    /// A second copy of a tied tensor, with its name. It must be equal.
    pub tied: Option<(String, Stored)>,
    pub update: Option<LowRankUpdate>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    AsStored,
    Transposed,
    /// Gemma's norms store their factor less one.
    PlusOne,
}

/// What a LoRA adapter adds to a matrix: `scale` × `up` × `down`.
#[derive(Clone, Debug, PartialEq)]
pub struct LowRankUpdate {
    pub down: Stored,
    pub up: Stored,
    pub scale: f32,
    /// DoRA's length of each output's row.
    pub magnitude: Option<Stored>,
    /// Whether the matrix has a row for each input, as a table of embeddings has.
    pub is_transposed: bool,
}

impl Recipe {
    pub fn of(stored: Stored) -> Self {
        Self { stored, tied: None, update: None, form: Form::AsStored }
    }

    /// In the order in which [`Recipe::make`] takes them.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let tied = self.tied.iter().map(|(_, stored)| stored);
        let update =
            self.update.iter().flat_map(|update| [&update.down, &update.up].into_iter().chain(&update.magnitude));
        [&self.stored].into_iter().chain(tied).chain(update).map(|stored| stored.span)
    }

    pub fn make(&self, spans: &mut impl Iterator<Item = Bytes>) -> Result<Tensor> {
        let mut next = || spans.next().expect("each span was sent");
        let data = next();
        if let Some((name, _)) = self.tied.as_ref().filter(|_| next() != data) {
            return Err(Error::NotTied(name.clone()));
        }
        let mut weight = self.stored.widened(data);
        if let Some(update) = &self.update {
            weight = match update.is_transposed {
                true => transposed(&update.added_to(&transposed(&weight), &mut next)),
                false => update.added_to(&weight, &mut next),
            };
        }
        Ok(match self.form {
            Form::AsStored => weight,
            Form::Transposed => transposed(&weight),
            Form::PlusOne => {
                Tensor::f32s(&weight.shape, weight.elements::<f32>().iter().map(|factor| 1.0 + factor).collect())
            }
        })
    }
}

impl LowRankUpdate {
    /// `matrix` has a row for each output.
    fn added_to(&self, matrix: &Tensor, next: &mut impl FnMut() -> Bytes) -> Tensor {
        let down = self.down.widened(next()).to_f32s();
        let up = self.up.widened(next()).to_f32s();
        let magnitudes = self.magnitude.as_ref().map(|magnitude| magnitude.widened(next()).to_f32s());
        let inputs = matrix.shape[1];
        let mut merged = matrix.to_f32s();
        for (output, (row, factors)) in merged.chunks_mut(inputs).zip(up.chunks(self.down.shape[0])).enumerate() {
            for (factor, direction) in factors.iter().zip(down.chunks(inputs)) {
                row.iter_mut().zip(direction).for_each(|(value, step)| *value += self.scale * factor * step);
            }
            if let Some(magnitudes) = &magnitudes {
                let length = row.iter().map(|value| value * value).sum::<f32>().sqrt();
                row.iter_mut().for_each(|value| *value *= magnitudes[output] / length);
            }
        }
        Tensor::f32s(&matrix.shape, merged)
    }
}

fn transposed(matrix: &Tensor) -> Tensor {
    let rows = matrix.shape[0];
    let columns = matrix.shape[1];
    let values = matrix.elements::<f32>();
    let mut turned = vec![0.0; values.len()];
    for first_row in (0..rows).step_by(TILE) {
        let last_row = rows.min(first_row + TILE);
        for column in 0..columns {
            for row in first_row..last_row {
                turned[column * rows + row] = values[row * columns + column];
            }
        }
    }
    Tensor::f32s(&[columns, rows], turned)
}
