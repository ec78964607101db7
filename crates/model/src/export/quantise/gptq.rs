//! Calibrated rounding, after GPTQ (Frantar and others, 2022). A layer's input channels are rounded one at a time, and
//! those that are still in floats make up for the error so far, as far as their inputs are correlated with it.

mod grid;
mod hessian;
mod inputs;
mod layer;
mod matrix;

use grid::Grid;
use hessian::Factor;
pub use layer::{Layer, layers};
use matrix::{PANEL, add_product, add_scaled, view};

/// A weight's codes, with a row for each input channel.
struct Solution {
    codes: Vec<i8>,
    /// What they stand for.
    values: Vec<f32>,
    loss: f64,
}

/// `weight` has a row for each input channel. The most active channels go first, while all the others can still help.
fn solve(weight: &[f32], factor: &Factor, grid: &Grid) -> Solution {
    let depth = factor.order.len();
    let width = weight.len() / depth;
    let mut solution = Solution { codes: vec![0; weight.len()], values: vec![0.0; weight.len()], loss: 0.0 };
    // In the factor's order. Until its turn, a row holds what the rows after it ask it to make up for.
    let mut errors = vec![0.0; weight.len()];
    let mut wanted = vec![0.0; width];
    for start in (0..depth).step_by(PANEL).rev() {
        let end = depth.min(start + PANEL);
        let (panel, later) = errors[start * width..].split_at_mut((end - start) * width);
        let feedback = view(&factor.feedback, depth, start..end, end..depth);
        add_product(panel, 1.0, feedback, view(later, width, 0..depth - end, 0..width));
        for at in (start..end).rev() {
            let (owed, later) = panel[(at - start) * width..].split_at_mut(width);
            for (error, &share) in later.chunks(width).zip(&factor.feedback[at * depth + at + 1..]) {
                add_scaled(owed, share, error);
            }
            let channel = factor.order[at];
            let exact = &weight[channel * width..][..width];
            let values = &mut solution.values[channel * width..][..width];
            wanted.iter_mut().zip(exact.iter().zip(&*owed)).for_each(|(wanted, (exact, owed))| *wanted = exact - owed);
            grid.round(channel, &wanted, &mut solution.codes, values);
            let missed: f32 = values.iter().zip(&wanted).map(|(value, wanted)| (value - wanted).powi(2)).sum();
            solution.loss += f64::from(missed) * f64::from(factor.importance[channel]);
            owed.iter_mut().zip(values.iter().zip(exact)).for_each(|(error, (value, exact))| *error = value - exact);
        }
    }
    solution
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;

    use super::hessian::Hessian;
    use super::*;
    use crate::export::quantise::codebook::Scheme;

    const DEPTH: usize = 150;
    const WIDTH: usize = 24;

    fn noise(count: usize, seed: u64) -> Vec<f32> {
        rand_pcg::Pcg64::seed_from_u64(seed).sample_iter(StandardNormal).take(count).collect()
    }

    /// Rows whose channels follow a few causes, as real activations do.
    fn inputs(rows: usize, seed: u64) -> Vec<f32> {
        let mut all: Vec<f32> = noise(rows * DEPTH, seed).iter().map(|value| 0.2 * value).collect();
        let [causes, effects] = [noise(rows * 10, seed + 1), noise(10 * DEPTH, 0)];
        add_product(&mut all, 1.0, view(&causes, 10, 0..rows, 0..10), view(&effects, DEPTH, 0..10, 0..DEPTH));
        all
    }

    fn output_error(weight: &[f32], rounded: &[f32], inputs: &[f32]) -> f32 {
        let errors: Vec<f32> = rounded.iter().zip(weight).map(|(a, b)| a - b).collect();
        let rows = inputs.len() / DEPTH;
        let mut outputs = vec![0.0; rows * WIDTH];
        add_product(
            &mut outputs,
            1.0,
            view(inputs, DEPTH, 0..rows, 0..DEPTH),
            view(&errors, WIDTH, 0..DEPTH, 0..WIDTH),
        );
        outputs.iter().map(|error| error * error).sum()
    }

    fn solved(weight: &[f32], inputs: &[f32], scheme: Scheme) -> Solution {
        let mut hessian = Hessian::new(DEPTH);
        hessian.add(inputs);
        let factor = hessian.factor().unwrap();
        solve(weight, &factor, &Grid::new(weight, &factor.importance, scheme))
    }

    #[test]
    fn it_leaves_far_less_error_on_inputs_that_it_has_not_seen() {
        let weight = noise(DEPTH * WIDTH, 9);
        let uncorrelated: Vec<f32> = (0..DEPTH * DEPTH).map(|at| f32::from(at % (DEPTH + 1) == 0)).collect();
        for scheme in [Scheme::Blocks(16), Scheme::Blocks(128), Scheme::Bytes { spares_pairs: false }] {
            let error = |seen: &[f32]| output_error(&weight, &solved(&weight, seen, scheme).values, &inputs(500, 5));
            assert!(error(&inputs(2000, 2)) < 0.2 * error(&uncorrelated), "{scheme:?}");
            assert!(error(&inputs(3, 2)) < 1.1 * error(&uncorrelated), "{scheme:?}");
        }
    }

    #[test]
    fn no_pair_of_neighbours_can_saturate() {
        let weight = vec![1.0; DEPTH * WIDTH].into_iter().zip(noise(DEPTH * WIDTH, 9)).map(|(a, b)| a + 0.002 * b);
        let codes = solved(&Vec::from_iter(weight), &inputs(2000, 2), Scheme::Bytes { spares_pairs: true }).codes;
        let sums = codes
            .chunks(2 * WIDTH)
            .flat_map(|rows| (0..WIDTH).map(|at| i32::from(rows[at]) + i32::from(rows[WIDTH + at])));
        assert_eq!(sums.max(), Some(128));
    }

    #[test]
    fn inputs_that_show_nothing_have_no_factor() {
        for value in [0.0, f32::NAN, f32::INFINITY] {
            let mut hessian = Hessian::new(DEPTH);
            hessian.add(&[value; DEPTH]);
            assert!(hessian.factor().is_none());
        }
    }
}
