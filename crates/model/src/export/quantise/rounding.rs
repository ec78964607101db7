//! From floats to 8-bit codes and their scales. A weight is read a row at a time, so that it is never copied whole.

use tensor::Tensor;

/// Which elements of a weight share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    /// Those at one place along this many of its first axes.
    Leading(usize),
    /// Those in one column of a matrix.
    Columns,
}

impl Grouping {
    pub fn count(self, shape: &[usize]) -> usize {
        self.scale_shape(shape).iter().product()
    }

    /// It broadcasts against the weight.
    pub fn scale_shape(self, shape: &[usize]) -> Vec<usize> {
        match self {
            Self::Leading(axes) => {
                shape.iter().enumerate().map(|(axis, &size)| if axis < axes { size } else { 1 }).collect()
            }
            Self::Columns => vec![shape[1]],
        }
    }
}

/// Each group's values, or for `Columns` the matrix's rows.
pub fn rows(weight: &Tensor, grouping: Grouping) -> impl Iterator<Item = Vec<f32>> {
    let axes = if let Grouping::Leading(axes) = grouping { axes } else { 1 };
    let width: usize = weight.shape[axes..].iter().product();
    let row =
        move |bytes: &[u8]| Tensor { dtype: weight.dtype, shape: vec![width], data: weight.data.slice_ref(bytes) };
    weight.data.chunks(weight.dtype.bytes_for(width as u64) as usize).map(move |bytes| row(bytes).to_f32s())
}

pub struct Rounded {
    /// In the weight's own order.
    pub codes: Vec<i8>,
    pub scales: Vec<f32>,
}

/// Without VNNI, x86 adds two neighbouring products of an unsigned and a signed byte in 16 bits, and saturates if the
/// signed ones sum past 128. `spares_pairs` leaves room for that. No scale is below its entry of `least`.
pub fn to_bytes(weight: &Tensor, grouping: Grouping, spares_pairs: bool, least: &[f32]) -> Rounded {
    let reach = |a: f32, b: f32| a.abs().max(b.abs()).max(if spares_pairs { (a + b).abs() } else { 0.0 });
    let mut scales = vec![0.0_f32; grouping.count(&weight.shape)];
    let mut all = rows(weight, grouping).enumerate();
    while let Some((at, row)) = all.next() {
        if grouping == Grouping::Columns {
            let next = all.next().map_or_else(|| vec![0.0; row.len()], |(_, next)| next);
            scales.iter_mut().zip(row.iter().zip(next)).for_each(|(most, (&a, b))| *most = most.max(reach(a, b)));
        } else {
            scales[at] = row.chunks(2).map(|pair| reach(pair[0], *pair.get(1).unwrap_or(&0.0))).fold(0.0, f32::max);
        }
    }
    for (at, scale) in scales.iter_mut().enumerate() {
        *scale = (*scale / 127.0).max(*least.get(at).unwrap_or(&0.0)).max(f32::MIN_POSITIVE);
    }
    let (mut codes, code) =
        (Vec::with_capacity(weight.len()), |value: f32, scale: f32| (value / scale).round_ties_even() as i8);
    for (at, row) in rows(weight, grouping).enumerate() {
        match grouping {
            Grouping::Columns => codes.extend(row.iter().zip(&scales).map(|(&value, &scale)| code(value, scale))),
            Grouping::Leading(_) => codes.extend(row.iter().map(|&value| code(value, scales[at]))),
        }
    }
    Rounded { codes, scales }
}

/// Of a matrix with `columns` columns.
pub fn transposed(codes: &[i8], columns: usize) -> Vec<i8> {
    let mut turned = Vec::with_capacity(codes.len());
    (0..columns).for_each(|column| turned.extend(codes[column..].iter().step_by(columns)));
    turned
}
