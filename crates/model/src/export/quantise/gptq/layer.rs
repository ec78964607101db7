//! The products and convolutions whose rounding can be calibrated, and the work on one of them.

use contract::settings::{BLOCK_SIZES, Precision};
use tensor::Tensor;

use super::grid::Grid;
use super::hessian::{Factor, Hessian};
use super::{inputs, solve};
use crate::export::quantise::blocks::{self, Packer};
use crate::export::quantise::codebook::{Codebook, Codes, Entry, Scheme, WeightKey};
use crate::export::quantise::rounding::{Grouping, Rounded, transposed};
use crate::export::quantise::uses::{Role, Use, Uses};
use crate::graph::{Graph, Model, Node};
use crate::rewrite::Index;

/// The Hessian of so many input channels takes 400 MB with its factor.
const MOST_CHANNELS: usize = 8192;
/// Of all the examples. More change the codes little, and an image has many more patches.
const MOST_ROWS: usize = 16_384;

pub struct Layer {
    pub node: Node,
    /// The values between its weight and its node.
    pub steps: Vec<String>,
    key: WeightKey,
    weight: Tensor,
    /// Whether the weight has a row for each input channel, and else one for each output channel.
    is_by_columns: bool,
    is_turned: bool,
    depth: usize,
    groups: usize,
    /// The precision's own comes first.
    schemes: Vec<Scheme>,
}

/// What a layer's inputs have shown so far, for each of its groups.
pub struct Observed(Vec<Hessian>);

/// In the order in which they run. With `is_mixed`, each is rounded in every scheme that it could be given.
pub fn layers(model: &Model, precision: Precision, is_mixed: bool) -> Vec<Layer> {
    let index = Index::of(&model.graph);
    let uses = Uses::of(&model.graph, &index);
    let layer = |node: &Node| {
        let used = uses.by(node).first().filter(|used| !uses.is_table(used.name))?;
        let outputs = used.grouping.count(&used.weight.shape);
        let depth = used.weight.len() / outputs;
        let groups =
            usize::try_from(node.int("group").unwrap_or(1)).ok().filter(|&groups| outputs.is_multiple_of(groups))?;
        let is_plain = node.int("transA").unwrap_or(0) == 0 && (2..=MOST_CHANNELS).contains(&depth);
        (is_plain && matches!(used.role, Role::Product | Role::Projections | Role::Filters)).then(|| Layer {
            node: node.clone(),
            steps: used.steps.clone(),
            key: WeightKey::of(used),
            weight: used.weight.clone(),
            is_by_columns: used.grouping == Grouping::Columns,
            is_turned: used.is_turned,
            depth,
            groups,
            schemes: schemes(used, precision, is_mixed),
        })
    };
    outside_loops(&model.graph).into_iter().filter_map(layer).collect()
}

/// The tracer runs a loop whole, and cannot stop inside it.
fn outside_loops(graph: &Graph) -> Vec<&Node> {
    let with_inner =
        |node| Node::subgraphs(node).filter(move |_| node.op == "If").flat_map(outside_loops).chain([node]);
    graph.nodes.iter().flat_map(with_inner).collect()
}

fn schemes(used: &Use, precision: Precision, is_mixed: bool) -> Vec<Scheme> {
    let widened = Scheme::Bytes { spares_pairs: false };
    let (usual, others) = match (precision, used.role) {
        (Precision::Int8, Role::Product | Role::Projections) => (Scheme::Bytes { spares_pairs: true }, Vec::new()),
        (Precision::Q4 | Precision::Q4f16, Role::Product) => {
            (Scheme::Blocks(blocks::block_size(used, None)), BLOCK_SIZES.map(Scheme::Blocks).into())
        }
        _ => (widened, Vec::new()),
    };
    [usual].into_iter().chain(others.into_iter().chain([widened]).filter(|&other| is_mixed && other != usual)).collect()
}

impl Layer {
    pub fn is_in(&self, codebook: &Codebook) -> bool {
        codebook.has(&self.key)
    }

    pub fn unobserved(&self) -> Observed {
        Observed((0..self.groups).map(|_| Hessian::new(self.depth)).collect())
    }

    /// `input` is that of one of so many `examples`.
    pub fn observe(&self, observed: &mut Observed, input: &Tensor, examples: usize) {
        let most = MOST_ROWS.div_ceil(examples);
        let groups = match self.node.op.as_str() {
            "Conv" => inputs::patches(&self.node, input, &self.weight.shape, most),
            _ => inputs::vectors(input, self.depth, most).map(|rows| vec![rows]),
        };
        observed.0.iter_mut().zip(groups.unwrap_or_default()).for_each(|(hessian, rows)| hessian.add(&rows));
    }

    /// The source's weight, as its node reads it.
    pub fn exact(&self) -> Tensor {
        self.as_read(self.weight.to_f32s())
    }

    /// Adds its codes to `codebook`, and returns what those of its usual scheme stand for, as its node reads them.
    /// `None` where the inputs showed nothing.
    pub fn round(&self, observed: Observed, codebook: &mut Codebook) -> Option<Tensor> {
        let factors = Vec::from_iter(observed.0.into_iter().map(|hessian| hessian.factor()));
        factors.iter().any(Option::is_some).then_some(())?;
        let factors =
            Vec::from_iter(factors.into_iter().map(|factor| factor.unwrap_or_else(|| Factor::uninformed(self.depth))));
        let values = self.weight.to_f32s();
        let by_channel = |group: &[f32]| if self.is_by_columns { group.into() } else { transposed(group, self.depth) };
        let groups = Vec::from_iter(values.chunks(values.len() / self.groups).map(by_channel));
        drop(values);
        let mut rounded = self.schemes.iter().map(|&scheme| self.in_scheme(&groups, &factors, scheme));
        let (usual, values) = rounded.next()?;
        codebook.insert(self.key.clone(), [usual].into_iter().chain(rounded.map(|(entry, _)| entry)).collect());
        Some(self.as_read(values))
    }

    /// With the values, in the weight's own order.
    fn in_scheme(&self, groups: &[Vec<f32>], factors: &[Factor], scheme: Scheme) -> (Entry, Vec<f32>) {
        let width = groups[0].len() / self.depth;
        let mut codes = Vec::new();
        let mut values = Vec::new();
        let mut scales = Vec::new();
        let mut loss = 0.0;
        for (weight, factor) in groups.iter().zip(factors) {
            let grid = Grid::new(weight, &factor.importance, scheme);
            let solution = solve(weight, factor, &grid);
            codes.extend(if self.is_by_columns { solution.codes } else { transposed(&solution.codes, width) });
            values.extend(if self.is_by_columns { solution.values } else { transposed(&solution.values, width) });
            scales.extend(grid.scales);
            loss += solution.loss;
        }
        let (channel_step, column_step) = if self.is_by_columns { (width, 1) } else { (1, self.depth) };
        let codes = match scheme {
            Scheme::Bytes { .. } => Codes::Bytes(Rounded { codes, scales }),
            Scheme::Blocks(block) => {
                let mut packer = Packer::new(self.depth, width, block);
                for (at, &scale) in scales.iter().enumerate() {
                    let along = at / width;
                    let column = at % width;
                    let own =
                        (along * block..self.depth).map(|channel| codes[channel * channel_step + column * column_step]);
                    packer.put(column, along, scale, own);
                }
                Codes::Blocks(packer.finish())
            }
        };
        (Entry { scheme, codes, loss }, values)
    }

    fn as_read(&self, values: Vec<f32>) -> Tensor {
        match (self.is_turned, &self.weight.shape[..]) {
            (true, &[rows, columns]) => Tensor::f32s(&[columns, rows], transposed(&values, columns)),
            (_, shape) => Tensor::f32s(shape, values),
        }
    }
}
