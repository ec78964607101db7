//! What an operator is: whether it is quantised or random, what it costs, and how it is written in simpler ones.
//! The answers are all in `table.rs`, by exact name, and what is known of its inputs and attributes in `signatures.rs`.

pub(crate) mod composite;
pub(crate) mod familiar;
pub(crate) mod formulas;
pub(crate) mod packing;
mod signatures;
mod table;

use tensor::DType;

use crate::graph::Node;
use crate::rewrite::Emit;
use crate::statics::Statics;
use crate::trace::Facts;
use composite::ExpandError;

#[derive(Clone, Copy)]
pub struct Operator {
    pub quantisation: Option<Quantisation>,
    pub randomness: Randomness,
    pub cost: Cost,
    pub learned: Learned,
    /// Its matrices hold the sines and cosines of positions.
    rotates: bool,
    pub(crate) expansion: Option<Expansion>,
    /// Whether rten must be given the expansion in place of a node.
    pub(crate) rten_lacks: fn(&Node) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantisation {
    /// Rounds floats to codes.
    Quantises,
    /// Rounds floats to codes at a scale that it finds, for a node that computes on them.
    QuantisesDynamically,
    /// Turns codes into floats.
    Dequantises,
    /// Computes in floats, on weights that it unpacks.
    PackedWeights,
    /// Computes on codes.
    Integer,
}

/// When two runs on the same inputs may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Randomness {
    Never,
    Always,
    /// When the input at this position is true.
    InTraining(usize),
}

/// How its floating-point operations are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    MovesData,
    /// One for each element of the output.
    Elementwise,
    /// This many for each element of the first input.
    PerInput(u64),
    MatMul,
    Gemm,
    /// With the positions of those inputs.
    Conv {
        filters: usize,
        bias: Option<usize>,
    },
    ConvTranspose,
    Pool,
    Recurrent,
    Einsum,
    Attention,
    /// It makes its queries, keys and values itself.
    ProjectedAttention,
    ShortTimeFourier,
    Unknown,
}

/// Which of its inputs count as parameters, when they are weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learned {
    All,
    /// The others are scales, zero points or sizes.
    First(usize),
    /// The second, which packs a matrix of the size in the attributes `K` and `N`.
    PackedMatrix,
}

/// Returns the value of the first output, and names any others itself.
type Composite = fn(&Node, &mut Emit, &Facts) -> Result<String, ExpandError>;

/// An operator in simpler standard ones, by what must be known to write it.
#[derive(Clone, Copy)]
pub(crate) enum Expansion {
    /// The first input's type at most. It serves an older opset and an engine alike.
    Formula(fn(&Node, DType, &mut Emit) -> Option<Node>),
    /// Other types, or ranks. It serves an older opset.
    Static(fn(&Node, &Statics, &mut Emit) -> Option<Node>),
    /// That floats are `f32`, as they are on an engine.
    OnEngine(Composite),
    /// That too, and the traced shapes, at which alone it holds.
    AtShapes(Composite),
}

impl Operator {
    /// Whether its fp32 matrices are scales or angles, which bear no rounding.
    pub fn needs_exact_matrices(&self) -> bool {
        self.rotates || self.quantisation.is_some_and(|kind| kind != Quantisation::Dequantises)
    }
}

impl Node {
    pub fn operator(&self) -> Operator {
        table::row(self.op.trim_start_matches(familiar::ASIDE))
    }

    /// Whether two runs on the same inputs may differ.
    pub fn is_random(&self) -> bool {
        match self.operator().randomness {
            Randomness::Never => false,
            Randomness::Always => true,
            Randomness::InTraining(switch) => !self.input(switch).is_empty(),
        }
    }

    pub(crate) fn rten_lacks(&self) -> bool {
        (self.operator().rten_lacks)(self)
    }
}
