//! The sums of products of a layer's input channels. They tell what any error in its weight costs its outputs.

use super::matrix::{PANEL, add_product, add_scaled, view};

/// The matrix is symmetric, so it is held as bands of so many rows, each from its diagonal on.
const BAND: usize = 192;
/// Each channel's own sum grows by this share, so that no correlation is trusted in full.
const LEAST_DAMPING: f32 = 0.01;
/// And by this share for each channel per row, since few rows show correlations that are only chance.
const DAMPING_OF_FEW: f32 = 0.25;
/// And by this share of a usual channel's, since one that was silent here may not be on other inputs.
const FLOOR: f32 = 0.02;

pub struct Hessian {
    depth: usize,
    bands: Vec<Vec<f32>>,
    rows: usize,
}

/// Its Cholesky factor, with the channels from the quietest to the most active.
pub struct Factor {
    pub order: Vec<usize>,
    /// In that order, how much of each later channel's error a channel makes up for. Only what is above the diagonal counts.
    pub feedback: Vec<f32>,
    /// By channel, the cost of an error that the earlier ones cannot make up for.
    pub importance: Vec<f32>,
}

impl Factor {
    /// With this, each value is rounded to its nearest code.
    pub fn uninformed(depth: usize) -> Self {
        Self { order: (0..depth).collect(), feedback: vec![0.0; depth * depth], importance: vec![1.0; depth] }
    }
}

impl Hessian {
    pub fn new(depth: usize) -> Self {
        let band = |start: usize| vec![0.0; BAND.min(depth - start) * (depth - start)];
        Self { depth, bands: (0..depth).step_by(BAND).map(band).collect(), rows: 0 }
    }

    /// `inputs` has a value for each channel in each row.
    pub fn add(&mut self, inputs: &[f32]) {
        let depth = self.depth;
        let rows = inputs.len() / depth;
        for (start, band) in (0..depth).step_by(BAND).zip(&mut self.bands) {
            let own = view(inputs, depth, 0..rows, start..depth.min(start + BAND));
            add_product(band, 1.0, own.transposed(), view(inputs, depth, 0..rows, start..depth));
        }
        self.rows += rows;
    }

    fn get(&self, a: usize, b: usize) -> f32 {
        let row = a.min(b);
        let start = row - row % BAND;
        self.bands[row / BAND][(row - start) * (self.depth - start) + a.max(b) - start]
    }

    /// `None` where the inputs were all zero, or not finite.
    pub fn factor(&self) -> Option<Factor> {
        let depth = self.depth;
        let own = |channel: usize| self.get(channel, channel);
        let mut order = Vec::from_iter(0..depth);
        order.sort_by(|&a, &b| own(a).total_cmp(&own(b)));
        order.iter().all(|&channel| own(channel).is_finite()).then_some(())?;
        // The median, since a transformer has a few channels that are thousands of times as large as the rest.
        let active = &order[order.iter().position(|&channel| own(channel).is_normal())?..];
        let usual = own(active[active.len() / 2]);
        let damping = LEAST_DAMPING + DAMPING_OF_FEW * depth as f32 / self.rows as f32;

        let mut upper = vec![0.0; depth * depth];
        let mut panel = Vec::new();
        for start in (0..depth).step_by(PANEL) {
            let end = depth.min(start + PANEL);
            let width = depth - start;
            panel.clear();
            for &a in &order[start..end] {
                panel.extend(order[start..].iter().map(|&b| self.get(a, b) / usual));
            }
            let above = view(&upper, depth, 0..start, start..end);
            add_product(&mut panel, -1.0, above.transposed(), view(&upper, depth, 0..start, start..depth));
            for at in start..end {
                let within = at - start;
                let row = &mut panel[within * width..][within..width];
                for earlier in upper[start * depth..at * depth].chunks(depth) {
                    add_scaled(row, -earlier[at], &earlier[at..]);
                }
                row[0] = row[0].max(0.0) + damping * own(order[at]) / usual + FLOOR;
                let root = row[0].sqrt();
                upper[at * depth + at..].iter_mut().zip(row).for_each(|(entry, value)| *entry = *value / root);
            }
        }

        let mut importance = vec![0.0; depth];
        for (at, row) in upper.chunks_mut(depth).enumerate() {
            let root = row[at];
            importance[order[at]] = root * root;
            row[at..].iter_mut().for_each(|entry| *entry /= root);
        }
        upper.iter().all(|entry| entry.is_finite()).then_some(Factor { order, feedback: upper, importance })
    }
}
