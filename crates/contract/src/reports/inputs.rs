//! The inputs of a run, as its report describes them.

use serde::{Deserialize, Serialize};
use tensor::DType;

use crate::settings::{Modality, Values};

/// The shapes of the arrays that the user brought, by their inputs' names.
pub type Shapes = std::collections::BTreeMap<String, Vec<usize>>;

/// A size, and what bears it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ground {
    pub size: usize,
    pub source: String,
}

/// What a graph does with one free axis of an input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AxisUse {
    /// The size that its layers are built for.
    pub needs: Option<Ground>,
    /// A size that it was made or exported with, though others may work.
    pub suits: Option<Ground>,
    /// Below this size, some kernel does not fit.
    pub least: usize,
    /// How many of its elements its coarsest layer steps over. 0 where no kernel slides along it.
    pub stride: usize,
    /// The name of an earlier axis that it must equal.
    pub same_as: Option<String>,
    /// Where an operator tells: a recurrence's batch, or the samples that a filter bank reads.
    pub role: Option<AxisRole>,
}

/// The inputs of a run, without their values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputPlan {
    pub modality: Modality,
    /// The free axes, but for those that follow from others.
    pub axes: Vec<Axis>,
    pub inputs: Vec<PlannedInput>,
    /// Whether the model has a key-value cache, and so can be timed as a decode step.
    pub has_cache: bool,
    pub items_per_run: u64,
    /// Of throughput.
    pub unit: String,
}

impl InputPlan {
    /// Whether any values are from the user's examples.
    pub fn has_brought(&self) -> bool {
        self.inputs.iter().any(|input| input.fill == Fill::Brought)
    }

    /// The sizes that nothing bears out, such as `height 224`. Past the first few, the last entry counts the rest.
    pub fn guesses(&self) -> Vec<String> {
        let guessed = self.axes.iter().filter(|axis| axis.guessed);
        crate::format::first_few(guessed.map(|axis| format!("{} {}", axis.name, axis.size)), 4)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Axis {
    /// An unnamed axis is called `input:position`.
    pub name: String,
    pub size: usize,
    pub role: AxisRole,
    /// Whether the user chose the size.
    pub pinned: bool,
    /// Whether nothing in the model or beside it bears the size out.
    pub guessed: bool,
    /// What bears it out, unless it is the user's or its role's usual size.
    pub source: Option<String>,
}

impl Axis {
    /// Where its size is from, as a sentence.
    pub fn ground(&self) -> Option<String> {
        self.source.as_ref().map(|source| format!("From {source}.")).or(self.guessed.then(|| "A guess.".into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedInput {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub fill: Fill,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AxisRole {
    Batch,
    /// Examples within one of the batch, such as a clip's pictures or a question's choices.
    Group,
    /// New tokens.
    Sequence,
    /// Tokens already in the key-value cache.
    Past,
    /// Past and new tokens together.
    Total,
    /// The length of an encoder's output, as a decoder's input.
    Encoder,
    Channels,
    /// The height or width of an image.
    Side,
    Mel,
    Frames,
    Samples,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fill {
    #[default]
    Normal,
    /// Counting up along the last axis, from this position.
    Positions(usize),
    /// Short plain words, for an input of strings.
    Words,
    /// From the user's examples.
    Brought,
    #[serde(untagged)]
    Values(Values),
}

impl std::fmt::Display for Fill {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Normal => "normal noise".fmt(f),
            Self::Positions(first) => write!(f, "positions from {first}"),
            Self::Words => "plain words".fmt(f),
            Self::Brought => "from your files".fmt(f),
            Self::Values(values) => values.fmt(f),
        }
    }
}
