//! From floats to 8-bit codes and their scales. A weight is read a row at a time, so that it is never copied whole.

use tensor::Tensor;

/// Which elements of a weight share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    /// Those at one place along this many of its first axes.
    Leading(usize),
    /// Those in one column of a matrix.
    Columns,
    /// Those at one place along its second axis, which has a transposed convolution's output channels.
    Second,
    /// Those in one column of one matrix of a stack.
    StackedColumns,
}

impl Grouping {
    pub fn count(self, shape: &[usize]) -> usize {
        self.scale_shape(shape).iter().product()
    }

    /// It broadcasts against the weight.
    pub fn scale_shape(self, shape: &[usize]) -> Vec<usize> {
        let keeps = |axis: usize| match self {
            Self::Leading(axes) => axis < axes,
            Self::Second | Self::Columns => axis == 1,
            Self::StackedColumns => axis + 2 != shape.len(),
        };
        let sizes = shape.iter().enumerate().map(|(axis, &size)| if keeps(axis) { size } else { 1 });
        sizes.skip(usize::from(self == Self::Columns)).collect()
    }
}

/// For `Leading`, each group's values. For the others, those at each place along the first axis.
pub fn rows(weight: &Tensor, grouping: Grouping) -> impl Iterator<Item = Vec<f32>> {
    let axes = if let Grouping::Leading(axes) = grouping { axes } else { 1 };
    let width: usize = weight.shape[axes..].iter().product();
    let row =
        move |bytes: &[u8]| Tensor { dtype: weight.dtype, shape: vec![width], data: weight.data.slice_ref(bytes) };
    weight.data.chunks(weight.dtype.bytes_for(width as u64) as usize).map(move |bytes| row(bytes).to_f32s())
}

#[derive(Clone)]
pub struct Rounded {
    /// In the weight's own order.
    pub codes: Vec<i8>,
    pub scales: Vec<f32>,
}

/// Without VNNI, x86 adds two neighbouring products of an unsigned and a signed byte in 16 bits, and saturates if the
/// signed ones sum past 128. `spares_pairs` leaves room for that. No scale is below its entry of `least`.
pub fn to_bytes(weight: &Tensor, grouping: Grouping, spares_pairs: bool, least: &[f32]) -> Rounded {
    if matches!(grouping, Grouping::Second | Grouping::StackedColumns) {
        return of_scattered_groups(weight, grouping);
    }
    let scales = byte_scales(weight, grouping, spares_pairs, least);
    let mut codes = Vec::with_capacity(weight.len());
    let code = |value: f32, scale: f32| (value / scale).round_ties_even() as i8;
    for (at, row) in rows(weight, grouping).enumerate() {
        match grouping {
            Grouping::Columns => codes.extend(row.iter().zip(&scales).map(|(&value, &scale)| code(value, scale))),
            Grouping::Leading(1) if weight.shape.len() > 2 => {
                let area = weight.shape[2..].iter().product();
                row.chunks(area).for_each(|kernel| round_evenly(kernel, scales[at], &mut codes));
            }
            _ => codes.extend(row.iter().map(|&value| code(value, scales[at]))),
        }
    }
    Rounded { codes, scales }
}

/// As for [`to_bytes`], of a weight whose groups are its rows or its columns.
pub fn byte_scales(weight: &Tensor, grouping: Grouping, spares_pairs: bool, least: &[f32]) -> Vec<f32> {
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
    scales
}

fn of_scattered_groups(weight: &Tensor, grouping: Grouping) -> Rounded {
    let values = weight.to_f32s();
    let columns = weight.shape[weight.shape.len() - 1];
    let area: usize = weight.shape[2..].iter().product();
    let group = |at: usize| match grouping {
        Grouping::Second => at / area % weight.shape[1],
        _ => at / (columns * weight.shape[weight.shape.len() - 2]) * columns + at % columns,
    };
    let mut scales = vec![f32::MIN_POSITIVE; grouping.count(&weight.shape)];
    values.iter().enumerate().for_each(|(at, value)| scales[group(at)] = scales[group(at)].max(value.abs() / 127.0));
    let codes = values.iter().enumerate().map(|(at, value)| (value / scales[group(at)]).round_ties_even() as i8);
    Rounded { codes: codes.collect(), scales }
}

/// Neighbouring pixels are alike, so a kernel's errors add up. The values that are nearest to a tie are rounded the other
/// way, until the errors cancel.
fn round_evenly(kernel: &[f32], scale: f32, codes: &mut Vec<i8>) {
    let start = codes.len();
    codes.extend(kernel.iter().map(|value| (value / scale).round_ties_even() as i8));
    let codes = &mut codes[start..];
    let error = |codes: &[i8], at: usize| f32::from(codes[at]) - kernel[at] / scale;
    let excess = (0..kernel.len()).map(|at| error(codes, at)).sum::<f32>().round_ties_even();
    if excess != 0.0 {
        let mut order: Vec<usize> = (0..kernel.len()).collect();
        order.sort_by(|&a, &b| (excess * error(codes, b)).total_cmp(&(excess * error(codes, a))));
        for &at in &order[..(excess.abs() as usize).min(kernel.len())] {
            codes[at] = codes[at].saturating_sub(excess.signum() as i8).max(-i8::MAX);
        }
    }
}

/// Of a matrix with `columns` columns.
pub fn transposed<T: Copy>(codes: &[T], columns: usize) -> Vec<T> {
    let mut turned = Vec::with_capacity(codes.len());
    (0..columns).for_each(|column| turned.extend(codes[column..].iter().step_by(columns)));
    turned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_output_channel_keeps_its_steps() {
        let weight = Tensor::f32s(&[2, 2, 2], vec![127.0, 0.001, 254.0, 0.127, 0.5, 0.25, 1.27, 0.5]);
        assert_eq!(to_bytes(&weight, Grouping::StackedColumns, false, &[]).codes[..4], [64, 1, 127, 127]);
        let weight = Tensor::f32s(&[2, 2, 1], vec![127.0, 0.001, 254.0, 0.127]);
        assert_eq!(to_bytes(&weight, Grouping::Second, false, &[]).codes, [64, 1, 127, 127]);
    }

    #[test]
    fn a_kernels_errors_cancel() {
        let values = vec![127.0, 1.45, 2.4, 3.3, 0.0, 0.0, 0.0, 0.4];
        let codes =
            |shape: &[usize]| to_bytes(&Tensor::f32s(shape, values.clone()), Grouping::Leading(1), false, &[]).codes;
        assert_eq!([codes(&[1, 8]), codes(&[1, 2, 2, 2])], [[127, 1, 2, 3, 0, 0, 0, 0], [127, 2, 2, 3, 0, 0, 0, 0]]);
    }
}
