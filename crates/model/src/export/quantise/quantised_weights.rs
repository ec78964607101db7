//! The codes of each weight, made once. They go into the graph that holds the weight, since nodes in several branches
//! may share them, and an engine folds what is done to them only there.

use std::collections::HashMap;

use tensor::{DType, Tensor, Tensors};

use super::blocks::Packed;
use super::codebook::{Codebook, Codes, Scheme};
use super::rounding::{self, Grouping, Rounded};
use super::uses::Use;
use crate::graph::{Graph, Node};
use crate::rewrite::Emit;

/// What is made of a weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Codes,
    Turned,
    Scales,
    Widened { is_turned: bool, dtype: DType },
    Unsigned { is_turned: bool },
    Blocks(DType, usize),
}

#[derive(Clone, Copy)]
struct Readers {
    any_multiplies_codes: bool,
    all_turn_it: bool,
}

#[derive(Default)]
pub struct QuantisedWeights<'a> {
    readers: HashMap<(&'a str, Grouping), Readers>,
    made: HashMap<(&'a str, Grouping, Item), Vec<String>>,
    scales: HashMap<String, Tensor>,
    beside: HashMap<&'a str, (Vec<Node>, Tensors)>,
    codebook: Option<&'a Codebook>,
    /// How many weights have had their codes from it.
    pub from_codebook: usize,
}

impl<'a> QuantisedWeights<'a> {
    pub fn new(codebook: Option<&'a Codebook>) -> Self {
        Self { codebook, ..Self::default() }
    }

    fn calibrated(&self, used: &Use, scheme: Scheme) -> Option<&'a Codes> {
        Some(&self.codebook?.entries(used).iter().find(|entry| entry.scheme == scheme)?.codes)
    }

    pub fn calibrated_blocks(&mut self, used: &Use, block: usize) -> Option<Packed> {
        let Codes::Blocks(packed) = self.calibrated(used, Scheme::Blocks(block))? else { return None };
        self.from_codebook += 1;
        Some(packed.clone())
    }

    /// The calibrated codes if there are any, and else those of [`rounding::to_bytes`].
    pub fn bytes(&mut self, used: &Use, spares_pairs: bool, least: &[f32]) -> Rounded {
        match self.calibrated(used, Scheme::Bytes { spares_pairs }) {
            Some(Codes::Bytes(rounded)) if rounded.scales.iter().zip(least).all(|(scale, least)| scale >= least) => {
                self.from_codebook += 1;
                rounded.clone()
            }
            _ => rounding::to_bytes(used.weight, used.grouping, spares_pairs, least),
        }
    }

    /// Before any codes are made.
    pub fn expect(&mut self, used: &Use<'a>, multiplies_codes: bool) {
        let none = Readers { any_multiplies_codes: false, all_turn_it: true };
        let readers = self.readers.entry((used.name, used.grouping)).or_insert(none);
        readers.any_multiplies_codes |= multiplies_codes;
        readers.all_turn_it &= if multiplies_codes { used.grouping != Grouping::Columns } else { used.is_turned };
    }

    /// The names that `make` gave, when it was first asked. What it emits goes beside the weight.
    pub fn once(
        &mut self,
        used: &Use<'a>,
        item: Item,
        emit: &mut Emit,
        make: impl FnOnce(&mut Self, &mut Emit) -> Vec<String>,
    ) -> Vec<String> {
        let key = (used.name, used.grouping, item);
        if let Some(names) = self.made.get(&key) {
            return names.clone();
        }
        let earlier_nodes = emit.nodes.len();
        let earlier_weights = emit.weights.len();
        let names = make(self, emit);
        self.scales.extend(
            emit.weights[earlier_weights..]
                .iter()
                .filter(|(_, made)| made.dtype == DType::F32)
                .map(|(name, made)| (name.clone(), made.clone())),
        );
        let (nodes, weights) = self.beside.entry(used.name).or_default();
        nodes.extend(emit.nodes.drain(earlier_nodes..));
        weights.extend(emit.weights.drain(earlier_weights..));
        self.made.insert(key, names.clone());
        names
    }

    pub fn scales(&self, name: &str) -> Vec<f32> {
        self.scales.get(name).map(Tensor::to_f32s).unwrap_or_default()
    }

    /// Its signed codes, transposed or not, and their scales in a shape that broadcasts against them.
    pub fn codes(&mut self, used: &Use<'a>, is_turned: bool, emit: &mut Emit) -> [String; 2] {
        let readers = self.readers.get(&(used.name, used.grouping)).copied();
        let (spares_pairs, is_stored_turned) =
            readers.map_or((false, false), |r| (r.any_multiplies_codes, r.all_turn_it));
        let shape = &used.weight.shape;
        let scale_shape = |is_turned: bool| match (is_turned, used.grouping) {
            (false, grouping) => grouping.scale_shape(shape),
            (true, Grouping::Columns) => vec![shape[1], 1],
            (true, _) => vec![shape[0]],
        };
        let mut stored = self.once(used, Item::Codes, emit, |quantised, emit| {
            let Rounded { codes, scales } = quantised.bytes(used, spares_pairs, &[]);
            let codes = match is_stored_turned {
                true => Tensor::from_elements(DType::I8, &[shape[1], shape[0]], rounding::transposed(&codes, shape[1])),
                false => Tensor::from_elements(DType::I8, shape, codes),
            };
            vec![emit.constant(codes), emit.constant(Tensor::f32s(&scale_shape(is_stored_turned), scales))]
        });
        if is_turned != is_stored_turned {
            stored[0] =
                self.once(used, Item::Turned, emit, |_, emit| vec![emit.op("Transpose", &[&stored[0]])]).remove(0);
            let reshaped = |quantised: &mut Self, emit: &mut Emit| {
                vec![emit.constant(Tensor::f32s(&scale_shape(is_turned), quantised.scales(&stored[1])))]
            };
            stored[1] = self.once(used, Item::Scales, emit, reshaped).remove(0);
        }
        [stored.remove(0), stored.remove(0)]
    }

    /// ONNX Runtime folds a `Cast` and a `Mul` when it loads the model. It would run a `DequantizeLinear` every time.
    pub fn widened(&mut self, used: &Use<'a>, emit: &mut Emit) -> String {
        let [codes, scales] = self.codes(used, used.is_turned, emit);
        let item = Item::Widened { is_turned: used.is_turned, dtype: used.dtype };
        let widen = |_: &mut Self, emit: &mut Emit| {
            let last = widening(&codes, &scales, used.dtype, emit);
            vec![emit.node(last)]
        };
        self.once(used, item, emit, widen).remove(0)
    }

    /// Only the rows that are looked up are widened.
    pub fn look_up(&mut self, node: &Node, table: &Use<'a>, emit: &mut Emit) {
        let [codes, scales] = self.codes(table, false, emit).map(|of| emit.op("Gather", &[&of, node.input(1)]));
        let last = widening(&codes, &scales, table.dtype, emit);
        emit.finish(last);
    }

    pub fn put_into(mut self, graph: &mut Graph) {
        graph.for_each_graph(&mut |graph| {
            let (nodes, weights): (Vec<_>, Vec<_>) =
                graph.weights.keys().filter_map(|name| self.beside.remove(name.as_str())).unzip();
            graph.nodes.splice(0..0, nodes.into_iter().flatten());
            graph.weights.extend(weights.into_iter().flatten());
        });
    }
}

/// Returns its last node. The product is in fp32 even for fp16, in which ONNX Runtime could not fold it.
fn widening(codes: &str, scales: &str, dtype: DType, emit: &mut Emit) -> Node {
    let product = Node::new("Mul", &[&emit.cast(codes, DType::F32), scales], &[]);
    if dtype == DType::F32 { product } else { Node::new("Cast", &[&emit.node(product)], &[]).with("to", dtype) }
}
