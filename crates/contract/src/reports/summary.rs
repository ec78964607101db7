//! What the page is told about a model, since it never reads one itself.

use serde::{Deserialize, Serialize};
use tensor::DType;

use crate::reports::AxisUse;

/// One axis, as the file declares it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Dim {
    Fixed(usize),
    /// A name or a formula.
    Named(String),
    /// Unnamed, or given as −1.
    Unknown,
}

impl std::fmt::Display for Dim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Unknown => "?".fmt(f),
        }
    }
}

/// An input or an output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub name: String,
    pub dtype: DType,
    /// `None` when not even the rank is declared.
    pub shape: Option<Vec<Dim>>,
    /// The rows of the smallest table that this input indexes.
    pub table_rows: Option<usize>,
    /// Whether this input chooses the branch of an `If`.
    pub switch: bool,
    /// The input channels of the convolution that reads this input.
    pub channels: Option<usize>,
    /// By the position of the axis. Empty where the graph tells nothing of any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<AxisUse>,
    /// The entries of the model's metadata that may give its sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// Whether the outputs say where things are in it, as boxes or as a map.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_searched: bool,
    /// The output that, by the graph, would be this input's next value in a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
}

impl Port {
    /// The others are sequences, maps and optionals.
    pub fn is_tensor(&self) -> bool {
        self.dtype != DType::Unknown
    }

    /// Empty where not even the rank is declared.
    pub fn dims(&self) -> &[Dim] {
        self.shape.as_deref().unwrap_or_default()
    }

    /// `None` for a fixed axis. An unnamed one is called `input:position`.
    pub fn axis_name(&self, axis: usize) -> Option<String> {
        match self.dims().get(axis)? {
            Dim::Fixed(_) => None,
            Dim::Named(name) => Some(name.clone()),
            Dim::Unknown => Some(format!("{}:{axis}", self.name)),
        }
    }

    pub fn takes_strings(&self) -> bool {
        self.dtype == DType::String
    }

    /// Whether another size, or other whole numbers, could be given to it.
    pub fn leaves_a_choice(&self) -> bool {
        let is_fixed = |shape: &Vec<Dim>| shape.iter().all(|dim| matches!(dim, Dim::Fixed(_)));
        !self.dtype.is_float() || !self.shape.as_ref().is_some_and(is_fixed)
    }
}

/// One entry of a config file, or of a model's metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hint {
    /// With the keys around it, as in `size.height`.
    pub key: String,
    pub numbers: Vec<usize>,
    /// Such as `config.json`.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorCount {
    pub op: String,
    pub nodes: usize,
    pub parameters: u64,
}

/// An operator that stands in an engine's way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{op} (node \"{node}\"): {reason}")]
pub struct Obstacle {
    pub op: String,
    pub node: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelSummary {
    pub producer: String,
    pub ir_version: i64,
    /// Versions by domain; the standard domain is `ai.onnx`.
    pub opsets: Vec<(String, i64)>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub parameters: u64,
    /// Subgraphs included, most frequent first.
    pub operators: Vec<OperatorCount>,
    pub rten_obstacles: Vec<Obstacle>,
    pub wonnx_obstacles: Vec<Obstacle>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphSize {
    pub nodes: usize,
    /// Of the weights.
    pub bytes: u64,
}

/// What one pass changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PassRecord {
    pub name: String,
    pub rewrites: usize,
    pub before: GraphSize,
    pub after: GraphSize,
    /// Why it declined, or what else the user should know.
    pub note: Option<String>,
}
