//! Data movement. wonnx has a right `Transpose`, a `Concat` that is flat, and a `Gather` of rows: all else is these.

use runner::wiring::LARGEST_EXACT;
use tensor::{DType, Tensor, element_count};

use super::arithmetic::at_rank;
use super::program::{MAX_WORKGROUPS, Program, Value, op};
use super::refusal::Refusal;
use crate::graph::signed;

/// In a table, an element that comes from no source.
pub const FILL: i32 = -1;

/// With the output, these fill one of wonnx's bind groups.
const CONCAT_INPUTS: usize = 3;

/// The distance between neighbours along each axis.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// For each element of `shape`, the sum over its axes of `offset(axis, position)`, or [`FILL`] if one has none.
pub fn table_of(shape: &[usize], offset: impl Fn(usize, usize) -> Option<usize>) -> Vec<i32> {
    shape.iter().enumerate().fold(vec![0], |outer, (axis, &size)| {
        let offsets: Vec<Option<usize>> = (0..size).map(|position| offset(axis, position)).collect();
        let inner =
            |base: i32| offsets.iter().map(move |o| o.filter(|_| base != FILL).map_or(FILL, |o| base + o as i32));
        outer.into_iter().flat_map(inner).collect()
    })
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// How many elements of a row of this length wonnx's `Gather` copies in one invocation.
fn lanes(row: usize) -> usize {
    gcd(row, 4)
}

/// The longest row that divides `length` and that one dispatch covers exactly.
fn fitting_row(length: usize) -> usize {
    let fits = |&row: &usize| length.is_multiple_of(row) && row / lanes(row) <= MAX_WORKGROUPS;
    (1..=length.min(4 * MAX_WORKGROUPS)).rev().find(fits).unwrap_or(1)
}

/// The longest rows into which both `table` and a source of `source_length` elements divide.
fn row_length(table: &[i32], source_length: usize) -> usize {
    let mut row = gcd(table.len(), source_length);
    for (at, &index) in table.iter().enumerate() {
        let continues = at > 0 && if table[at - 1] == FILL { index == FILL } else { index == table[at - 1] + 1 };
        if !continues && row > 1 {
            row = gcd(gcd(row, at), index.max(0) as usize);
        }
    }
    fitting_row(row)
}

impl Program {
    /// The elements of `parts`, one after another.
    pub fn join(&self, parts: &[Value]) -> Value {
        let parts: Vec<Value> = parts.iter().filter(|part| part.len() > 0).map(Value::flat).collect();
        match parts.len() {
            0 => Value::table(&[0], |_| 0.0),
            1 => parts[0].clone(),
            2..=CONCAT_INPUTS => {
                let length = parts.iter().map(Value::len).sum();
                self.dispatch_by(256, op("Concat").with("axis", 0), &parts.iter().collect::<Vec<_>>(), &[length])
            }
            _ => self.join(&parts.chunks(CONCAT_INPUTS).map(|group| self.join(group)).collect::<Vec<_>>()),
        }
    }

    /// `table` indexes the elements of `sources`, one after another.
    pub fn rearrange(&self, sources: &[Value], table: &[i32], fill: f32) -> Value {
        let length: usize = sources.iter().map(Value::len).sum();
        let row = row_length(table, length);
        let rows =
            table.iter().step_by(row).map(|&index| if index == FILL { length as i32 } else { index } / row as i32);
        let rows: Vec<i32> = rows.collect();
        let filler = table.contains(&FILL).then(|| Value::table(&[row], |_| fill));
        let source = self.join(&sources.iter().cloned().chain(filler).collect::<Vec<_>>());
        if table.len() == source.len() && rows.iter().copied().eq(0..rows.len() as i32) {
            return source;
        }
        self.gather_rows(&source, row, &Tensor::from_elements(DType::I32, &[rows.len()], rows).into())
    }

    /// The rows of `x` at computed `indices`. A negative one counts from the end.
    pub fn look_up(&self, x: &Value, row: usize, indices: &Value) -> Value {
        let piece = fitting_row(row);
        if (x.len() / piece) as f64 > LARGEST_EXACT {
            self.fail(Refusal::BeyondShaders("it picks from over 2^24 places, which wonnx cannot number exactly"));
        }
        let pieces = Value::table(&[row / piece], |index| index as f32);
        let indices = self.add(&self.scale(&indices.view(&[indices.len(), 1]), pieces.len() as f32), &pieces).flat();
        self.gather_rows(x, piece, &self.cast(&indices, DType::I32))
    }

    fn gather_rows(&self, x: &Value, row: usize, indices: &Value) -> Value {
        self.dispatch_by(row, op("Gather"), &[&x.view(&[x.len() / row, row]), indices], &[indices.len(), row])
    }

    /// A tensor of `shape` that takes, along each axis, the position of `x` that `position` gives, or else zero.
    pub fn select(&self, x: &Value, shape: &[usize], position: impl Fn(usize, usize) -> Option<usize>) -> Value {
        if element_count(shape) > i32::MAX as u64 / 8 {
            self.fail(Refusal::BeyondShaders("it needs a tensor of over 1 GiB"));
            return x.view(shape);
        }
        let strides = strides(&x.shape);
        let table = table_of(shape, |axis, at| Some(position(axis, at)? * strides[axis]));
        self.rearrange(std::slice::from_ref(x), &table, 0.0).view(shape)
    }

    pub fn slice(&self, x: &Value, axis: usize, range: std::ops::Range<usize>) -> Value {
        let mut shape = x.shape.clone();
        shape[axis] = range.len();
        self.select(x, &shape, |along, at| Some(if along == axis { range.start + at } else { at }))
    }

    pub fn expand(&self, x: &Value, shape: &[usize]) -> Value {
        let x = x.view(&at_rank(&x.shape, shape.len()));
        match x.step() {
            _ if x.shape == shape => x,
            Some(_) if self.is_tuned => self.dispatch(op("Expand"), &[&x], shape),
            _ => self.select(&x, shape, |axis, at| Some(at % x.shape[axis])),
        }
    }

    pub fn transpose(&self, x: &Value, order: &[usize]) -> Value {
        let shape: Vec<usize> = order.iter().map(|&axis| x.shape[axis]).collect();
        // Runs of axes that move together, as (first axis, size), in the order of the output.
        let mut runs: Vec<(usize, usize)> = Vec::new();
        let mut next = None;
        for &axis in order.iter().filter(|&&axis| x.shape[axis] > 1) {
            match runs.last_mut() {
                Some(run) if next == Some(axis) => run.1 *= x.shape[axis],
                _ => runs.push((axis, x.shape[axis])),
            }
            next = (axis + 1..x.shape.len()).find(|&later| x.shape[later] > 1);
        }
        if runs.len() < 2 {
            return x.view(&shape);
        }
        let mut sorted = runs.clone();
        sorted.sort_unstable();
        let sizes = |runs: &[(usize, usize)]| runs.iter().map(|run| run.1).collect::<Vec<_>>();
        let perm: Vec<usize> = runs.iter().map(|run| sorted.partition_point(|other| other < run)).collect();
        let node = op("Transpose").with("perm", signed(&perm));
        self.dispatch(node, &[&x.view(&sizes(&sorted))], &sizes(&runs)).view(&shape)
    }
}
