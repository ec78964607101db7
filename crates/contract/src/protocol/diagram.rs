//! What the worker that lays a graph out is asked. It holds the whole graph, and the page gets only what is on show.

use serde::{Deserialize, Serialize};
use tensor::DType;

use crate::protocol::Failure;
use crate::reports::{ErrorPoint, ModuleTree, OperatorTime};

/// The role of that worker.
pub const DIAGRAM_ROLE: &str = "diagram";

call::calls! {
    enum DiagramRequest, trait DiagramCalls, error Failure;

    /// \[an [`Outline`] as JSON\]
    fn take_outline(TakeOutline) -> ();

    /// What was measured of its nodes.
    #[derive(Default)]
    fn overlay(Overlay { operators: Vec<OperatorTime>, errors: Vec<ErrorPoint> }) -> ();

    #[derive(Default, PartialEq)]
    fn lay_out(LayOut {
        /// `None` for those that are open at first.
        open: Option<Vec<Key>>,
        /// The groups around it are opened too.
        reveal: Option<Key>,
    }) -> Scene;

    fn describe(Describe(Key)) -> Details;

    /// Part of a node's or a module's name, a class, or an operator.
    fn find(Find(String)) -> Found;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub first: Vec<Key>,
    pub count: usize,
}

/// Names a box, in the user's own terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    Module(String),
    Node(String),
    /// A node and its subgraphs.
    Body(String),
    /// Neighbours, from the first node to the last.
    Stretch(String, String),
    /// Where a value enters or leaves a group.
    Value(String),
}

/// In pixels, from the top left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Node,
    Closed,
    Open,
    Port,
}

/// Of a node, or of all the nodes in a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub ms: Option<f64>,
    pub flops: Option<u64>,
    /// The largest.
    pub error: Option<f64>,
    /// Whether a value is off in a way that no figure can express.
    pub is_broken: bool,
    /// How many nodes ran there. Shape arithmetic is not counted on the CPU.
    pub on_gpu: usize,
    pub on_cpu: usize,
    /// How many nodes stop rten, or the trace, and so both Rust engines.
    pub blocking: usize,
    pub blocking_wonnx: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub key: Key,
    pub form: Form,
    pub title: String,
    pub caption: String,
    pub rect: Rect,
    /// The open group around it, which comes earlier.
    pub parent: Option<usize>,
    pub figures: Figures,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub width: f64,
    pub height: f64,
    /// In the order that they run, each group before what it holds.
    pub items: Vec<Item>,
    pub edges: Vec<Vec<(i32, i32)>>,
    pub open: Vec<Key>,
    /// The box that shows what was to be revealed.
    pub revealed: Option<Key>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub title: String,
    pub facts: Vec<(String, String)>,
    pub obstacles: Vec<String>,
    /// The [`Overlay`]'s operators that do its work.
    pub operators: Vec<usize>,
}

/// A model without its weights' values, as the builder writes it for the diagram.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub tree: ModuleTree,
    /// In the order that they run. The nodes of a subgraph come before the node that holds it.
    pub nodes: Vec<OutlineNode>,
    pub values: Vec<OutlineValue>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutlineNode {
    pub name: String,
    pub op: String,
    pub module: usize,
    /// The node whose subgraph it is in.
    pub within: Option<usize>,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
    pub attributes: Vec<(String, String)>,
    pub flops: Option<u64>,
    pub stops_rten: Option<String>,
    pub stops_wonnx: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutlineValue {
    pub name: String,
    pub dtype: DType,
    /// As it was traced, or else as it is declared.
    pub shape: Option<String>,
    pub weight_bytes: Option<u64>,
    pub is_output: bool,
}
