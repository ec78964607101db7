//! The product of rows with a constant matrix, in floats or in 8 bits.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;
use rten::Value;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::codes::{Elements, Quantisation, SHARE};
use crate::epilogue::Epilogue;
use crate::layout::Order;
use crate::matrix::{Matrix, MatrixSpec, MatrixStore, by_panel};
use crate::tiles::Rows;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearSpec {
    pub matrix: MatrixSpec,
    /// The same for each layer of a model that has this matrix.
    pub matrix_number: usize,
    /// Of an input that is codes. Floats that meet a matrix of codes are rounded as `DynamicQuantizeLinear` does.
    pub input: Option<Quantisation>,
    pub bias: Vec<f32>,
    pub epilogue: Epilogue,
}

pub struct Linear {
    spec: LinearSpec,
    matrix: Arc<Matrix>,
}

impl Linear {
    pub(crate) fn new(spec: LinearSpec, file: &[u8], store: &mut MatrixStore) -> Option<Self> {
        if !file.is_empty() {
            store.insert(spec.matrix_number, Matrix::new(&spec.matrix, file)?.into());
        }
        let matrix = store.get(&spec.matrix_number)?.clone();
        Some(Self { matrix, spec: LinearSpec { bias: by_panel(spec.bias), ..spec } })
    }

    pub(crate) fn describe(&self) -> String {
        format!("a product with {} × {} weights", self.spec.matrix.channels, self.spec.matrix.columns)
    }

    pub(crate) fn run(&self, inputs: &[Cow<Value>]) -> Option<Value> {
        let LinearSpec {
            matrix: MatrixSpec { columns, channels, multiplies_codes, .. }, input, bias, epilogue, ..
        } = &self.spec;
        let mut shape = inputs.first()?.shape().to_vec();
        *shape.last_mut().filter(|depth| *depth == channels)? = *columns;
        let words = self.matrix.words(match Elements::of(&inputs[0], *input, Order::Plain)? {
            Elements::Floats(floats) if *multiplies_codes => rounded(&floats),
            elements => elements,
        })?;
        let starts = Vec::from_iter((0..words.words.len()).step_by(words.width));
        let rows = Rows { words: &words.words, starts: &starts, runs: &[0], run: words.width };
        epilogue.output(inputs, &shape, Order::Plain, |writer| self.matrix.multiply(&words, rows, bias, writer))
    }
}

fn rounded(floats: &[f32]) -> Elements<'static> {
    let quantisation = Quantisation::of(floats);
    let mut codes = vec![0; floats.len()];
    let shares = floats.par_chunks(SHARE).zip(codes.par_chunks_mut(SHARE));
    shares.for_each(|(floats, codes)| quantisation.quantise(floats, codes));
    Elements::Codes(codes.into(), quantisation)
}
