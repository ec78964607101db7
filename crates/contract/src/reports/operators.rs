//! What a report says of single operators: their times, where they ran, and where an error starts.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::settings::Device;

/// A report lists so many kernels, and joins the quicker ones by type, since the page's thread reads and stores it.
pub const MOST_LISTED: usize = 2000;

/// What an engine ran as one: a node, a fusion of several, or a step that it added itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorTime {
    /// The one of its `sources` that does most of the work, or else the engine's own name for it.
    pub name: String,
    pub op: String,
    /// The user's nodes whose work it does.
    pub sources: Vec<String>,
    /// The innermost module that holds the node that it is named after.
    pub module: String,
    pub device: Device,
    pub role: OperatorRole,
    /// In one inference.
    pub ms: f64,
    pub shapes: String,
    pub flops: Option<u64>,
    /// Of what it reads and writes.
    pub bytes: Option<u64>,
    /// Where it stands for several that are past [`MOST_LISTED`], how many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined: Option<usize>,
    /// Of a workload, the step that it ran in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

impl OperatorTime {
    /// A `FusedConv` is a `Conv`.
    pub fn kind(&self) -> &str {
        self.op.strip_prefix("Fused").unwrap_or(&self.op)
    }

    pub fn kernels(&self) -> usize {
        self.joined.unwrap_or(1)
    }

    pub fn gflops(&self) -> Option<f64> {
        gflops(self.flops?, self.ms)
    }
}

pub fn gflops(flops: u64, ms: f64) -> Option<f64> {
    (flops > 0 && ms > 0.0).then(|| flops as f64 / ms / 1e6)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OperatorRole {
    #[default]
    Work,
    /// A few numbers that follow from the inputs' shapes.
    Shape,
    /// Between the CPU and the GPU.
    Copy,
}

/// How a report's `operators` were timed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorProfile {
    pub runs: usize,
    pub sum_ms: f64,
    /// The lower quartile of plain runs that took turns with the profiled ones.
    pub whole_ms: f64,
    pub peaks: Option<Peaks>,
}

/// What the same engine reached on this machine, in fp32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peaks {
    /// In a product of two square matrices of this side.
    pub gflops: f64,
    pub side: usize,
    /// In a sum of two large tensors.
    pub gigabytes_per_second: f64,
}

/// Where an engine that may divide a model between the GPU and the CPU put its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodePlacement {
    /// As the engine runs them, after its fusions and with its copies.
    pub nodes: usize,
    pub on_cpu: usize,
    /// Of those on the CPU.
    pub shape_arithmetic: usize,
    pub copies: usize,
}

impl NodePlacement {
    pub fn of(operators: &[OperatorTime]) -> Self {
        let count = |is: &dyn Fn(&OperatorTime) -> bool| {
            operators.iter().filter(|operator| is(operator)).map(OperatorTime::kernels).sum()
        };
        Self {
            nodes: count(&|_| true),
            on_cpu: count(&|operator| operator.device == Device::Cpu),
            shape_arithmetic: count(&|operator| operator.device == Device::Cpu && operator.role == OperatorRole::Shape),
            copies: count(&|operator| operator.role == OperatorRole::Copy),
        }
    }

    pub fn working_on_cpu(&self) -> usize {
        self.on_cpu.saturating_sub(self.shape_arithmetic)
    }
}

impl std::fmt::Display for NodePlacement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { nodes, on_cpu, shape_arithmetic, copies } = self;
        match (on_cpu, self.working_on_cpu()) {
            (0, _) => write!(f, "All {nodes} nodes ran on the GPU."),
            (_, 0) => write!(f, "{on_cpu} of {nodes} nodes ran on the CPU, all of them harmless shape arithmetic."),
            (_, working) => write!(
                f,
                "{on_cpu} of {nodes} nodes ran on the CPU: {working} with real work, and {shape_arithmetic} with shape \
                 arithmetic. {copies} nodes copy between the two."
            ),
        }
    }
}

/// What a build's inner values were compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Baseline {
    /// Which shows what the build loses.
    #[default]
    Source,
    /// The same build on the reference, which shows what the engine gets wrong.
    Reference,
}

/// The error of a build on its engine, node by node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Divergence {
    pub against: Baseline,
    /// A larger error is a departure.
    pub limit: f64,
    /// How many values could have been compared. `points` has fewer where they would not fit in memory.
    pub values: usize,
    /// In the order that they run.
    pub points: Vec<ErrorPoint>,
    pub first_departure: Option<Spot>,
    /// The layer whose output is furthest beyond the error of its inputs.
    pub steepest_rise: Option<Spot>,
    pub first_nan: Option<Spot>,
    pub first_overflow: Option<Spot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErrorPoint {
    pub node: String,
    /// As a share of the value's largest. `None` where no figure can express it: a NaN, an infinity, another shape.
    pub error: Option<f64>,
}

/// One of the user's nodes, where something starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spot {
    pub node: String,
    pub op: String,
    /// What `keep` calls its layer.
    pub keep: String,
    /// Its error, or for an overflow its largest magnitude.
    pub figure: Option<f64>,
}
