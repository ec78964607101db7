//! What a simulated profile says of itself: the architecture that was guessed, and the stand-ins that were timed.

mod architecture;
mod stand_in;

use serde::{Deserialize, Serialize};

pub use architecture::{Architecture, Family, STEM_CHANNELS, parameter_count};
pub use stand_in::{Activation, Block, Residual, StandIn};

/// How a simulated profile was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Simulation {
    /// Why the model was not measured.
    pub reason: String,
    #[serde(flatten)]
    pub guess: Guess,
    pub parts: Vec<Part>,
    /// How long the prediction took to make.
    pub elapsed_ms: f64,
}

/// One piece's share of a prediction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub name: String,
    /// The median of the stand-in's runs.
    pub stand_in_ms: f64,
    pub times: f64,
    pub predicted_ms: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Config,
    Files,
    Name,
    #[default]
    User,
}

impl Basis {
    pub fn label(self) -> &'static str {
        match self {
            Self::Config => "its config.json",
            Self::Files => "its file sizes and tags",
            Self::Name => "its name alone",
            Self::User => "what you entered",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guess {
    pub architecture: Architecture,
    pub basis: Basis,
    /// The true time should lie between the prediction divided by this and multiplied by it.
    pub uncertainty: f64,
    /// Whether the model also has a decoder, which is left out.
    pub encoder_only: bool,
}
