//! The values that a weight may be rounded to. Its scales are fixed first, so its channels can be rounded in any order.

use tensor::Tensor;

use crate::export::quantise::blocks::{self, Fit};
use crate::export::quantise::codebook::Scheme;
use crate::export::quantise::rounding::{self, Grouping};

/// The most that the codes of two neighbours may sum to, where pairs are spared.
const LARGEST_PAIR: f32 = 128.0;

pub struct Grid {
    scheme: Scheme,
    /// A row for each block of input channels, or one for all.
    pub scales: Vec<f32>,
}

impl Grid {
    /// `weight` has a row for each input channel, and `importance` a value for each.
    pub fn new(weight: &[f32], importance: &[f32], scheme: Scheme) -> Self {
        let width = weight.len() / importance.len();
        let scales = match scheme {
            Scheme::Bytes { spares_pairs } => {
                let weight = Tensor::f32s(&[importance.len(), width], weight.into());
                rounding::byte_scales(&weight, Grouping::Columns, spares_pairs, &[])
            }
            Scheme::Blocks(block) => {
                let bands = weight.chunks(block * width).zip(importance.chunks(block));
                bands.flat_map(|(band, importance)| block_scales(band, importance, block)).collect()
            }
        };
        Self { scheme, scales }
    }

    /// Sets that channel's row of `codes`, and `values` to what those stand for. A row that is not yet set is zero.
    pub fn round(&self, channel: usize, wanted: &[f32], codes: &mut [i8], values: &mut [f32]) {
        let width = wanted.len();
        let (scales, range) = match self.scheme {
            Scheme::Bytes { .. } => (&self.scales[..], -127.0..=127.0),
            Scheme::Blocks(block) => (&self.scales[channel / block * width..][..width], blocks::CODES),
        };
        for (code, (wanted, &scale)) in values.iter_mut().zip(wanted.iter().zip(scales)) {
            let steps = if scale == 0.0 { 0.0 } else { wanted / scale };
            *code = steps.round_ties_even().clamp(*range.start(), *range.end());
        }
        let spares_pairs = self.scheme == Scheme::Bytes { spares_pairs: true };
        let neighbours = codes.chunks(width).nth(channel ^ 1).filter(|_| spares_pairs).unwrap_or_default();
        for (code, &other) in values.iter_mut().zip(neighbours) {
            *code = code.clamp(-LARGEST_PAIR - f32::from(other), LARGEST_PAIR - f32::from(other));
        }
        for (value, (code, scale)) in values.iter_mut().zip(codes[channel * width..].iter_mut().zip(scales)) {
            *code = *value as i8;
            *value *= scale;
        }
    }
}

/// For each column of one block's rows.
fn block_scales(band: &[f32], importance: &[f32], block: usize) -> Vec<f32> {
    let width = band.len() / importance.len();
    let most = importance.iter().copied().fold(0.0, f32::max);
    let mut importance = Vec::from_iter(importance.iter().map(|own| own / most));
    importance.resize(block, 0.0);
    let mut values = vec![0.0; block];
    let scale = |column: usize| {
        values.iter_mut().zip(band[column..].iter().step_by(width)).for_each(|(value, own)| *value = *own);
        Fit::best(&values, &importance).scale
    };
    (0..width).map(scale).collect()
}
