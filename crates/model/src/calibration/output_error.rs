//! How far a build's outputs are from its source's on a few examples, to choose between ways of building it.

use contract::protocol::clues::TaskClues;
use contract::reports::Port;
use contract::settings::Modality;
use data::agreement::{Case, Judge};
use tensor::Tensors;

/// The share of the squared error that a change must get below, to count as more than luck.
const CLEAR_GAIN: f64 = 0.95;

pub struct OutputError {
    /// As a share of an output's energy.
    squared: f64,
    /// How many boxes, each of which is too small a part of the outputs to show in the other.
    lost: usize,
}

impl OutputError {
    /// Each of `runs` has an example's inputs, the source's outputs and the build's.
    pub fn of(inputs: &[Port], runs: &[[&Tensors; 3]]) -> Self {
        let mut judge: Option<Judge> = None;
        let mut squared = 0.0;
        for [feeds, exact, built] in runs {
            let case = Case::of(inputs, Modality::Auto, feeds);
            judge = judge.or_else(|| Judge::new(&TaskClues::default(), &case, exact).ok());
            judge.iter_mut().for_each(|judge| judge.add_run(&case, exact, built));
            for (name, exact) in exact.iter().filter(|(_, exact)| exact.dtype.is_float()) {
                let built = built.get(name).filter(|built| built.shape == exact.shape);
                squared += built.map_or(1.0, |built| relative_error(&exact.to_f32s(), &built.to_f32s()));
            }
        }
        let boxes = judge.and_then(|mut judge| judge.judgement().quality.details.boxes);
        Self { squared, lost: boxes.map_or(0, |boxes| boxes.lost) }
    }

    pub fn is_clearly_below(&self, other: &Self) -> bool {
        self.squared < CLEAR_GAIN * other.squared && self.lost <= other.lost
    }
}

fn relative_error(exact: &[f32], built: &[f32]) -> f64 {
    let pairs =
        exact.iter().zip(built).filter(|(exact, _)| exact.is_finite()).map(|(&a, &b)| (f64::from(a), f64::from(b)));
    let (error, energy) = pairs.fold((0.0, 0.0), |(error, energy), (a, b)| (error + (a - b).powi(2), energy + a * a));
    // A NaN counts as the whole.
    if error == 0.0 { 0.0 } else { (error / energy).min(1.0) }
}
