//! The finer measure, for a task whose own could not have failed: the build's error, against how far the outputs
//! differ from one example to the next. It is Lin's concordance, with each column taken about its own mean.

use std::collections::HashMap;

use tensor::{DType, Tensor};

use super::scorer::Example;
use super::scorers::tensors::is_measurable;

/// A wider row is sampled.
const MOST_COLUMNS: usize = 1 << 14;
/// Examples of one size are set beside each other. Past so many sizes, each stands alone.
const MOST_WIDTHS: usize = 16;
/// Outputs whose variance is a smaller share of their energy differ only by rounding.
pub const LEAST_VARIANCE: f64 = 1e-8;

/// The source's values and the build's, in rows whose columns mean the same in every example.
pub struct Rows {
    width: usize,
    values: Vec<[f32; 2]>,
}

/// What one example's rows come to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Residual {
    width: usize,
    rows: usize,
    error: f64,
    energy: f64,
}

#[derive(Default)]
pub struct Spread(HashMap<usize, Columns>);

struct Columns {
    rows: f64,
    /// For each side: the sum of the values, and of their squares.
    sums: Vec<[[f64; 2]; 2]>,
}

impl Rows {
    /// Of the rows that `is_taken`.
    pub fn new([source, build]: [&[f32]; 2], width: usize, is_taken: &[bool]) -> Self {
        // An odd step meets every channel of the usual sizes.
        let step = width.div_ceil(MOST_COLUMNS) | 1;
        let rows = source.chunks(width).zip(build.chunks(width)).zip(is_taken).filter(|(_, is_taken)| **is_taken);
        let pairs = rows.flat_map(|((a, b), _)| a.iter().step_by(step).zip(b.iter().step_by(step)));
        Self { width: width.div_ceil(step), values: pairs.map(|(&a, &b)| [a, b]).collect() }
    }

    /// One row of all that these outputs hold.
    pub fn of_outputs(example: &Example, outputs: &[String]) -> Option<Self> {
        let mut values = Vec::new();
        for sides in outputs.iter().filter_map(|name| example.sides(name)).filter(|[own, _]| own.dtype.is_numeric()) {
            values.extend(Self::of_tensors(sides, sides[0].len(), &[true]).values);
        }
        (!values.is_empty()).then_some(Self { width: values.len(), values })
    }

    /// A row for each position that is not padding.
    pub fn of_positions(example: &Example, output: &str) -> Option<Self> {
        let sides = example.sides(output)?;
        let width = if sides[0].dtype.is_float() { *sides[0].shape.last()? } else { 1 };
        Some(Self::of_tensors(sides, width, &example.valid.along(sides[0].len() / width)))
    }

    fn of_tensors(sides: [&Tensor; 2], width: usize, is_taken: &[bool]) -> Self {
        let floats = sides.map(|output| output.cast(DType::F32));
        Self::new([&floats[0].elements(), &floats[1].elements()], width, is_taken)
    }
}

impl Spread {
    /// `None` where only one side has a number.
    pub fn add(&mut self, Rows { width, values }: &Rows) -> Option<Residual> {
        values.iter().all(|&[a, b]| is_measurable(a) == is_measurable(b)).then_some(())?;
        let rows = values.len() / width;
        let mut residual = Residual { width: *width, rows, ..Residual::default() };
        if self.0.len() < MOST_WIDTHS {
            self.0.entry(*width).or_insert_with(|| Columns { rows: 0.0, sums: vec![Default::default(); *width] });
        }
        let mut columns = self.0.get_mut(width);
        columns.iter_mut().for_each(|columns| columns.rows += rows as f64);
        for (at, pair) in values.iter().enumerate().filter(|(_, [a, _])| is_measurable(*a)) {
            let [a, b] = pair.map(f64::from);
            residual.error += (a - b).powi(2);
            residual.energy += a * a + b * b;
            for (sums, value) in columns.iter_mut().flat_map(|columns| &mut columns.sums[at % width]).zip([a, b]) {
                *sums = [sums[0] + value, sums[1] + value * value];
            }
        }
        Some(residual)
    }

    /// Each example's agreement, whose mean is the concordance, and whether any example differed from another. Where
    /// none of its size did, its error is held to the size of its values instead.
    pub fn agreements(&self, residuals: impl Iterator<Item = Option<Residual>>) -> (Vec<f64>, bool) {
        let unpaired: HashMap<usize, f64> =
            self.0.iter().filter_map(|(&width, columns)| Some((width, columns.unpaired_error()?))).collect();
        let agreement = |Residual { width, rows, error, energy }: Residual| match unpaired.get(&width) {
            _ if error == 0.0 => 1.0,
            Some(of_row) => 1.0 - error / (of_row * rows as f64),
            None => 1.0 - error / energy,
        };
        (residuals.map(|residual| residual.map_or(0.0, agreement)).collect(), !unpaired.is_empty())
    }
}

impl Columns {
    /// Of a row, if the sides' rows were paired at random. `None` where the source's do not vary.
    fn unpaired_error(&self) -> Option<f64> {
        let [mut variance, mut energy, mut error] = [0.0; 3];
        for sums in &self.sums {
            let [[a, a_squared], [b, b_squared]] = sums.map(|side| side.map(|sum| sum / self.rows));
            variance += a_squared - a * a;
            energy += a_squared;
            error += a_squared + b_squared - 2.0 * a * b;
        }
        (variance > LEAST_VARIANCE * energy).then_some(error)
    }
}
