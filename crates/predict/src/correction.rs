//! The user's correction of a guessed architecture, in a form that a link can carry: `decoder,135M,12x768`.

use crate::architectures;
use std::fmt::{self, Display};
use std::str::FromStr;

use contract::reports::simulate::{Architecture, Family, Guess};

use crate::guess::{entered, parse_count};
use crate::plan::PlanError;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Correction {
    /// A typical member of the family with so many parameters takes the guess's place.
    pub sized: Option<(Family, u64)>,
    /// Layers and width, for a transformer.
    pub shape: Option<[usize; 2]>,
}

impl Correction {
    pub fn apply(&self, guessed: Option<&Guess>) -> Option<Architecture> {
        let sized = self.sized.map(|(family, parameters)| architectures::sized(family, parameters));
        let model = sized.or_else(|| Some(guessed?.architecture.clone()))?;
        Some(match self.shape.filter(|_| model.family.is_transformer()) {
            Some([layers, width]) => architectures::reshaped(&model, layers, width),
            None => model,
        })
    }
}

/// What to simulate: the guess, with the `simulate` parameter's correction.
pub fn corrected(guessed: Option<&Guess>, correction: Option<&str>) -> Result<Guess, PlanError> {
    let Some(correction) = correction else { return guessed.cloned().ok_or(PlanError::NoGuess) };
    let model = correction.parse::<Correction>()?.apply(guessed).ok_or(PlanError::NoGuess)?;
    let model = Some(model).filter(architectures::is_sound).ok_or(PlanError::Unsound)?;
    Ok(Guess { encoder_only: guessed.is_some_and(|guess| guess.encoder_only), ..entered(model) })
}

impl Display for Correction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sized = self.sized.map(|(family, parameters)| format!("{family},{parameters}"));
        let shape = self.shape.map(|[layers, width]| format!("{layers}x{width}"));
        sized.into_iter().chain(shape).collect::<Vec<_>>().join(",").fmt(f)
    }
}

impl FromStr for Correction {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        let sized = |family: &str, count: &str| family.parse().ok().zip(parse_count(count));
        let shape = |text: &str| {
            text.split_once('x').and_then(|(layers, width)| Some([layers.parse().ok()?, width.parse().ok()?]))
        };
        let read = || match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [only] => Some(Self { sized: None, shape: Some(shape(only)?) }),
            [family, count] => Some(Self { sized: Some(sized(family, count)?), shape: None }),
            [family, count, last] => Some(Self { sized: Some(sized(family, count)?), shape: Some(shape(last)?) }),
            _ => None,
        };
        read().ok_or_else(|| PlanError::BadCorrection(text.into()))
    }
}
