//! Which weights bear rounding, and how each is read. Positions, masks and the constants that decode boxes do not.

use std::collections::{HashMap, HashSet};

use tensor::{DType, Tensor};

use super::rounding::{Grouping, rows};
use crate::graph::{Graph, Node};
use crate::operators::Cost;
use crate::provenance::NodeId;
use crate::rewrite::Index;
use crate::statics::among;

/// Below this, the scales and the nodes that apply them take what the codes save.
const FEWEST_STORED: usize = 64;
/// A smaller table of positions saves too little to be worth any doubt.
const FEWEST_POSITIONS: usize = 4096;
/// Past this a value is a mask's "minus infinity".
const LARGEST_ADDED: f64 = 1000.0;
/// How many nodes a weight is followed through, on its way to one that computes with it.
const MOST_STEPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The second factor of a matrix product.
    Product,
    /// The matrices of fused attention, side by side.
    Projections,
    Filters,
    /// Its rows are looked up.
    Table,
    Other,
}

/// A weight as one input of a node.
pub struct Use<'a> {
    pub input: usize,
    pub name: &'a str,
    pub weight: &'a Tensor,
    pub role: Role,
    pub grouping: Grouping,
    /// The values between the weight and the node.
    pub steps: Vec<String>,
    /// Whether those transpose it.
    pub is_turned: bool,
    /// Its type when it gets there.
    pub dtype: DType,
}

impl Use<'_> {
    pub fn is_worth_storing(&self) -> bool {
        let length = self.weight.len();
        length >= FEWEST_STORED && length >= 4 * self.grouping.count(&self.weight.shape)
    }
}

pub struct Uses<'a> {
    by_node: HashMap<NodeId, Vec<Use<'a>>>,
    tables: HashSet<&'a str>,
    /// The values that some layer with weights is computed from. What comes after the last one decodes its results.
    before_a_layer: HashSet<&'a str>,
    /// How many times a matrix is read that does not bear rounding.
    pub spared: usize,
}

impl<'a> Uses<'a> {
    pub fn of(graph: &'a Graph, index: &Index<'a>) -> Self {
        let found =
            |node: &'a Node| (0..node.inputs.len()).filter_map(move |input| Some((node, read(node, input, index)?)));
        let (layers, others): (Vec<_>, Vec<_>) =
            graph.all_nodes().flat_map(found).partition(|(node, _)| is_layer(node));
        let all = layers.len() + others.len();
        let layers: Vec<_> = layers.into_iter().filter(|(node, used)| suits_a_layer(node, used, index)).collect();
        let before_a_layer = ancestors(layers.iter().map(|(node, _)| *node), index);
        let mut uses = Self { by_node: HashMap::new(), tables: HashSet::new(), before_a_layer, spared: all };
        let tokens = from_tokens(graph);
        let bears_rounding = |(node, used): &(&Node, Use)| {
            let is_of_tokens = used.role == Role::Table && tokens.contains(node.input(1));
            used.is_worth_storing()
                && is_learnt(used.weight)
                && (is_of_tokens || uses.ends_well(node, used.input, used.weight, index, MOST_STEPS))
        };
        let others: Vec<_> = others.into_iter().filter(bears_rounding).collect();
        for (node, used) in layers.into_iter().chain(others) {
            uses.spared -= 1;
            uses.tables.extend((used.role == Role::Table).then_some(used.name));
            uses.by_node.entry(node.id()).or_default().push(used);
        }
        uses.by_node.values_mut().for_each(|uses| uses.sort_by_key(|used| matches!(used.role, Role::Other)));
        uses
    }

    pub fn by(&self, node: &Node) -> &[Use<'a>] {
        self.by_node.get(&node.id()).map_or(&[], Vec::as_slice)
    }

    pub fn is_table(&self, weight: &str) -> bool {
        self.tables.contains(weight)
    }

    /// As that of positions is beside that of words. It costs little to widen whole, and that keeps its lookup on a GPU.
    /// ONNX Runtime's JSEP looks codes up on the CPU, and overwrites one such upload with the next before it is read.
    pub fn is_a_minor_table(&self, table: &Use) -> bool {
        let is_far_larger = |other: &Use| other.role == Role::Table && other.weight.len() >= 10 * table.weight.len();
        self.by_node.values().flatten().any(is_far_larger)
    }

    pub fn leads_to_a_layer(&self, node: &Node) -> bool {
        node.outputs.iter().any(|output| self.before_a_layer.contains(output.as_str()))
    }

    /// Whether a weight that reaches `node` becomes a layer's factor, or is added to the signal before one. The sines
    /// and cosines of rotary positions multiply it.
    fn ends_well(&self, node: &Node, input: usize, weight: &Tensor, index: &Index, steps: usize) -> bool {
        let is_scaled = among(&node.op, "Mul Div") && index.weight(node.input(1)).is_some_and(|by| by.len() == 1);
        let goes_on = |output: &String| {
            let reads = |reader: &&Node| {
                let input = reader.inputs.iter().position(|name| name == output).unwrap_or(0);
                self.ends_well(reader, input, weight, index, steps - 1)
            };
            !index.is_output(output) && index.readers(output).iter().all(reads)
        };
        match node.op.as_str() {
            "Shape" | "Size" => true,
            _ if is_layer(node) => !gives_angles(node, index),
            "Add" | "Sum" | "LayerNormalization" if node.op != "LayerNormalization" || input == 0 => {
                weight.len() >= FEWEST_POSITIONS && self.leads_to_a_layer(node) && weight.max_abs() < LARGEST_ADDED
            }
            _ => {
                steps > 0 && (is_scaled || node.operator().cost == Cost::MovesData) && node.outputs.iter().all(goes_on)
            }
        }
    }
}

fn is_layer(node: &Node) -> bool {
    use Cost::*;
    let operator = node.operator();
    let sums =
        matches!(operator.cost, MatMul | Gemm | Conv { .. } | ConvTranspose | Recurrent | Einsum | ProjectedAttention);
    sums && operator.quantisation.is_none()
}

/// The node before `value`, if it only passes a weight on.
fn step<'a>(value: &str, index: &Index<'a>) -> Option<&'a Node> {
    index.producer(value).filter(|node| is_step(node))
}

fn is_step(node: &Node) -> bool {
    match node.op.as_str() {
        "Transpose" => node.ints("perm").is_none_or(|perm| perm == [1, 0]),
        "Cast" => node.int("to") == Some(DType::F32.code()),
        op => op == "Identity",
    }
}

fn read<'a>(node: &'a Node, input: usize, index: &Index<'a>) -> Option<Use<'a>> {
    let mut name = node.input(input);
    let mut steps = Vec::new();
    let mut is_turned = false;
    let mut is_widened = false;
    while let Some(step) = step(name, index).filter(|_| steps.len() < MOST_STEPS) {
        is_turned ^= step.op == "Transpose";
        is_widened |= step.op == "Cast";
        steps.push(name.to_string());
        name = step.input(0);
    }
    let weight = index.weight(name).filter(|weight| matches!(weight.dtype, DType::F32 | DType::F16))?;
    let rank = weight.shape.len();
    let sides = weight.shape.iter().filter(|&&size| size > 1).count();
    let role = match (node.op.as_str(), input) {
        ("MatMul" | "Gemm", 1) if rank == 2 => Role::Product,
        ("com.microsoft.Attention", 1) if rank == 2 && !is_turned => Role::Projections,
        ("Conv", 1) if rank > 2 => Role::Filters,
        ("Gather", 0) if node.int("axis").unwrap_or(0) == 0 && !is_turned && rank == 2 => Role::Table,
        _ => Role::Other,
    };
    let is_matrix = !weight.is_empty() && (sides > 1 || matches!(role, Role::Product | Role::Filters));
    let is_read = !is_step(node) && !among(&node.op, "Shape Size") && (rank == 2 || !is_turned);
    let first_side = weight.shape.iter().position(|&size| size > 1).unwrap_or(0);
    let grouping = match role {
        Role::Product if is_turned == node.int("transB").is_some_and(|flag| flag != 0) => Grouping::Columns,
        Role::Projections => Grouping::Columns,
        // Each output channel has its own scale, or a loud one would leave a quiet one no steps.
        Role::Other if node.op == "ConvTranspose" && input == 1 && rank > 2 => match node.int("group").unwrap_or(1) {
            1 => Grouping::Second,
            _ => Grouping::Leading(2),
        },
        Role::Other if node.op == "MatMul" && input == 1 && rank > 2 && weight.shape[rank - 2] >= 16 => {
            Grouping::StackedColumns
        }
        Role::Other if weight.shape.last()? >= &16 => Grouping::Leading(rank - 1),
        Role::Other => Grouping::Leading(first_side + 1),
        _ => Grouping::Leading(1),
    };
    let dtype = if is_widened { DType::F32 } else { weight.dtype };
    (is_matrix && is_read).then_some(Use { input, name, weight, role, grouping, steps, is_turned, dtype })
}

fn suits_a_layer(node: &Node, used: &Use, index: &Index) -> bool {
    // An outer product, as of positions and frequencies, has no sums to speed up.
    let is_outer = used.role == Role::Product && used.weight.len() == used.grouping.count(&used.weight.shape);
    // The others are biases, states and masks.
    let is_factor = match node.operator().cost {
        Cost::Recurrent => matches!(used.input, 1 | 2),
        Cost::Einsum => true,
        _ => used.input < 2,
    };
    let has_zeros = || rows(used.weight, used.grouping).any(|row| row.contains(&0.0));
    let is_finite = || rows(used.weight, used.grouping).all(|row| row.iter().all(|value| value.abs() < f32::MAX / 2.0));
    is_factor && !is_outer && (is_learnt(used.weight) || (!has_zeros() && is_finite())) && !gives_angles(node, index)
}

/// Masks, anchors and the matrices that turn corners into centres hold whole and half numbers alone.
fn is_learnt(weight: &Tensor) -> bool {
    let by_rows = || rows(weight, Grouping::Leading(weight.shape.len() - 1));
    by_rows().any(|row| row.iter().any(|value| (2.0 * value).fract() != 0.0))
        && rows(weight, Grouping::Leading(1))
            .all(|row| row.iter().fold(true, |all, value| all & (value.abs() < f32::MAX / 2.0)))
}

/// Whether a sine or a cosine is taken of the product. A small error in a large angle is a large error there.
fn gives_angles(product: &Node, index: &Index) -> bool {
    let mut pending = vec![product.output(0)];
    let mut seen = HashSet::new();
    while let Some(value) =
        pending.pop().filter(|_| matches!(product.operator().cost, Cost::MatMul | Cost::Gemm | Cost::Einsum))
    {
        for reader in index.readers(value).iter().filter(|reader| seen.insert(reader.output(0))) {
            let by_weight = || reader.inputs.iter().any(|input| index.weight(input).is_some());
            match reader.op.as_str() {
                "Sin" | "Cos" => return true,
                "Add" | "Div" | "Mul" | "Sub" if !by_weight() => {}
                op if among(op, "Add Div Mul Sub") || reader.operator().cost == Cost::MovesData => {
                    pending.extend(reader.outputs.iter().map(String::as_str));
                }
                _ => {}
            }
        }
    }
    false
}

/// The values whose contents `nodes` are computed from.
fn ancestors<'a>(nodes: impl Iterator<Item = &'a Node>, index: &Index<'a>) -> HashSet<&'a str> {
    let mut found = HashSet::new();
    let mut pending = Vec::from_iter(nodes);
    while let Some(node) = pending.pop() {
        let results = node.subgraphs().flat_map(|graph| &graph.outputs).map(|output| output.name.as_str());
        let read = node.inputs.iter().map(String::as_str).chain(results).filter(|name| found.insert(*name));
        pending.extend(read.filter_map(|name| index.producer(name)).filter(|maker| !among(&maker.op, "Shape Size")));
    }
    found
}

/// The values that follow from what the inputs hold, and not only from their lengths, masks or positions.
fn from_tokens(graph: &Graph) -> HashSet<&str> {
    let is_of_places = |name: &&str| ["position", "mask"].iter().any(|word| name.to_lowercase().contains(word));
    let inputs = graph.all_graphs().into_iter().flat_map(Graph::input_names);
    let mut found: HashSet<&str> = inputs.filter(|name| !is_of_places(name)).collect();
    for node in graph.all_nodes().filter(|node| !among(&node.op, "Shape Size CumSum")) {
        if node.reads().iter().any(|name| found.contains(name)) {
            found.extend(node.outputs.iter().map(String::as_str));
        }
    }
    found
}
