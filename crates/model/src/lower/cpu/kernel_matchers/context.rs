//! What a matcher may ask of the graph, and of the layers that were matched before.

use std::collections::{HashMap, HashSet};

use contract::reports::Dim;
use kernels::KernelSpec;
use kernels::codes::Quantisation;
use tensor::{DType, Tensor};

use super::sizes::Sizes;
use super::{Layer, Work};
use crate::graph::{Model, Node, ValueInfo};
use crate::provenance::NodeId;
use crate::rewrite::Index;
use crate::statics::Statics;
use crate::trace::Kernel;
use crate::varying::Varying;

/// A weight that is computed by more nodes than this, one after another, is left to rten.
const DEEPEST_CONSTANT: usize = 8;

pub struct MatchContext<'a> {
    pub index: Index<'a>,
    pub kernel: Kernel,
    pub statics: Statics,
    pub sizes: Sizes<'a>,
    /// The outputs of our kernels for images, each with its channels.
    pub images: HashMap<&'a str, usize>,
    varying: Varying<'a>,
    taken: HashSet<NodeId>,
}

impl<'a> MatchContext<'a> {
    pub fn new(model: &'a Model) -> Self {
        let graph = &model.graph;
        let statics = Statics::of(graph);
        Self {
            index: Index::of(graph),
            kernel: Kernel::new(model),
            sizes: Sizes::of(graph, &statics),
            statics,
            images: HashMap::new(),
            varying: Varying::of(&graph.nodes, graph.input_names(), Node::is_random),
            taken: HashSet::new(),
        }
    }

    pub fn take(&mut self, layer: &Layer<'a>) {
        self.taken.extend(layer.nodes.iter().map(|node| node.id()));
        let Work::Kernel(spec, _) = &layer.work else { return };
        let of_input = |at: usize| self.images.get(layer.inputs[at]).copied();
        let channels = match &**spec {
            KernelSpec::Convolution(spec) => Some(spec.bias.len()).filter(|&count| count > 0).or(of_input(0)),
            KernelSpec::Elementwise(spec) => super::elementwise::channels(spec, of_input),
            KernelSpec::Linear(_) | KernelSpec::Attention(_) => None,
        };
        self.images.extend(channels.map(|channels| (layer.outputs[0], channels)));
    }

    pub fn is_taken(&self, node: &Node) -> bool {
        self.taken.contains(&node.id())
    }

    pub fn varies(&self, value: &str) -> bool {
        self.varying.contains(value)
    }

    /// Those that no layer has taken. None for an output of the graph, which no layer may hide.
    pub fn readers(&self, value: &str) -> &[&'a Node] {
        let readers = self.index.readers(value);
        if self.index.is_output(value) || readers.iter().any(|reader| self.is_taken(reader)) { &[] } else { readers }
    }

    /// The one node that reads the output of `node`, if nothing else needs that.
    pub fn next(&self, node: &Node) -> Option<&'a Node> {
        if let [reader] = self.readers(node.output(0)) { Some(*reader) } else { None }
    }

    /// That node if it is an `op` of two inputs, with the other of them.
    pub fn next_with(&self, node: &Node, op: &str) -> Option<(&'a Node, &'a str)> {
        let next = self.next(node).filter(|next| next.op == op && next.inputs.len() == 2)?;
        Some((next, next.input(usize::from(next.input(0) == node.output(0)))))
            .filter(|(_, other)| *other != node.output(0))
    }

    /// A weight, one that is stored in another form, or a number that follows from fixed sizes.
    pub fn constant(&self, name: &str) -> Option<Tensor> {
        self.constant_within(name, DEEPEST_CONSTANT)
    }

    fn constant_within(&self, name: &str, depth: usize) -> Option<Tensor> {
        self.index.weight(name).cloned().or_else(|| self.sizes.constant(name, &self.statics)).or_else(|| {
            let is_plain = |maker: &&Node| !maker.is_random() && maker.subgraphs().count() == 0;
            let maker = self.index.producer(name).filter(is_plain)?;
            let depth = depth.checked_sub(1)?;
            // Those that vary first, so that no weight is unpacked for nothing.
            let mut order = Vec::from_iter(maker.inputs.iter().enumerate().filter(|(_, name)| !name.is_empty()));
            order.sort_by_key(|(_, name)| !self.varies(name));
            let mut inputs = vec![None; maker.inputs.len()];
            for (at, name) in order {
                inputs[at] = Some(self.constant_within(name, depth)?);
            }
            let made = self.kernel.evaluate(maker, &Vec::from_iter(inputs.iter().map(Option::as_ref))).ok()?;
            let mut named = maker.outputs.iter().filter(|output| !output.is_empty()).zip(made);
            named.find_map(|(output, value)| (output == name).then_some(value))
        })
    }

    /// The nodes that make that value from weights alone, in order. A weight needs none.
    pub fn recipe(&self, name: &str) -> Option<Vec<&'a Node>> {
        self.recipe_within(name, DEEPEST_CONSTANT)
    }

    fn recipe_within(&self, name: &str, depth: usize) -> Option<Vec<&'a Node>> {
        if name.is_empty() || self.index.weight(name).is_some() {
            return Some(Vec::new());
        }
        let maker = self.index.producer(name).filter(|maker| !self.varies(name) && maker.subgraphs().count() == 0)?;
        let earlier = maker.inputs.iter().map(|input| self.recipe_within(input, depth.checked_sub(1)?));
        Some([earlier.collect::<Option<Vec<_>>>()?.concat(), vec![maker]].concat())
    }

    /// A constant float of one element, which adds no axes to what has one.
    pub fn number(&self, name: &str) -> Option<f32> {
        self.statics.rank(name).is_none_or(|rank| rank <= 1).then_some(())?;
        let constant = self.constant(name).filter(|own| own.dtype.is_float() && own.shape.len() <= 1)?;
        constant.item().map(|number| number as f32).filter(|number| !number.is_nan())
    }

    /// Of a `QuantizeLinear` or a `DequantizeLinear` with one scale, on codes of 8 bits.
    pub fn quantisation(&self, node: &Node) -> Option<Quantisation> {
        let scale = self.number(node.input(1)).filter(|scale| scale.is_normal() && *scale > 0.0)?;
        let codes = if node.op == "QuantizeLinear" { node.output(0) } else { node.input(0) };
        let zero = if node.input(2).is_empty() {
            Tensor::zeros(self.statics.dtype(codes), &[])
        } else {
            self.constant(node.input(2))?
        };
        let is_signed = zero.dtype == DType::I8;
        let zero = zero.item().filter(|_| is_signed || zero.dtype == DType::U8)? + if is_signed { 128.0 } else { 0.0 };
        Some(Quantisation { scale, zero: zero as u8, is_signed })
    }

    /// What a kernel is to read for `value`: the codes that it is made of, or else itself.
    pub fn as_stored(&self, value: &'a str, nodes: &mut Vec<&'a Node>) -> (&'a str, Option<Quantisation>) {
        let maker = self.index.made_by(value, "DequantizeLinear").filter(|_| self.varies(value));
        let Some((maker, quantisation)) = maker.and_then(|maker| Some((maker, self.quantisation(maker)?))) else {
            return (value, None);
        };
        nodes.push(maker);
        (maker.input(0), Some(quantisation))
    }

    /// That value, as it passes between segments.
    pub fn port(&self, name: &str) -> ValueInfo {
        let statics = &self.statics;
        let size = |axis: usize| statics.size(name, axis as i64).map_or(Dim::Unknown, Dim::Fixed);
        let dtype = Some(statics.dtype(name).on_cpu()).filter(|dtype| dtype.is_numeric()).unwrap_or(DType::Unknown);
        let shape = statics.rank(name).map(|rank| (0..rank).map(size).collect());
        ValueInfo { name: name.into(), dtype, shape, other_type: None }
    }
}

/// One value for each of `count`, from a constant that has so many or only one.
pub fn spread<T: Clone>(values: Vec<T>, count: usize) -> Option<Vec<T>> {
    match &values[..] {
        [one] => Some(vec![one.clone(); count]),
        _ => Some(values).filter(|values| values.len() == count),
    }
}
