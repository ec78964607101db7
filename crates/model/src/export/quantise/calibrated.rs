//! Static quantisation: a `QuantizeLinear` and a `DequantizeLinear` around each node, which ONNX Runtime fuses into
//! one that computes on the codes. Weights are unsigned too, since no x86 processor then saturates its sums.

use std::collections::HashMap;

use tensor::{DType, Tensor, Tensors};

use super::quantised_weights::{Item, QuantisedWeights};
use super::rounding::{self, Grouping, Rounded};
use super::uses::{Role, Use};
use crate::export::Guidance;
use crate::graph::Node;
use crate::rewrite::{Emit, Index};
use crate::statics::among;

const WEIGHT_ZERO: u8 = 128;
/// Half of what 32 bits hold, since the products are added to it.
const LARGEST_BIAS: f32 = (1 << 30) as f32;
/// Their outputs hold their first input's values, and so keep its scale.
const KEEPING: &str = "Flatten MaxPool Reshape Resize Squeeze Transpose Unsqueeze Split Slice";
/// ONNX Runtime has these on codes.
const RESCALING: &str = "Add AveragePool Concat GlobalAveragePool LeakyRelu Mul Sigmoid";

/// The scale and the zero point of an activation.
#[derive(Clone)]
struct Steps {
    scale: f32,
    zero: f32,
    names: [String; 2],
}

pub struct Calibrated<'a> {
    index: &'a Index<'a>,
    guidance: &'a Guidance<'a>,
    /// In a probe, the node before may have been switched off.
    rounds_every_input: bool,
    /// The values that are made from codes, with the name of those.
    coded: HashMap<String, (String, Steps)>,
    /// By the value whose range they are of.
    steps: HashMap<String, Steps>,
    /// For the outermost graph, where every branch sees them.
    constants: Tensors,
}

impl<'a> Calibrated<'a> {
    pub fn new(index: &'a Index, guidance: &'a Guidance, rounds_every_input: bool) -> Self {
        Self {
            index,
            guidance,
            rounds_every_input,
            coded: HashMap::new(),
            steps: HashMap::new(),
            constants: Tensors::new(),
        }
    }

    pub fn into_constants(self) -> Tensors {
        self.constants
    }

    fn leads_to_a_layer(&self, node: &Node) -> bool {
        self.guidance.ranges.is_some_and(|ranges| ranges.leads_to_a_layer(node.output(0)))
    }

    fn range(&self, value: &str) -> Option<(f32, f32)> {
        self.guidance.ranges?.of(value)
    }

    pub fn takes(&self, node: &Node) -> bool {
        let is_plain = ["alpha", "beta"].iter().all(|name| node.float(name).is_none_or(|factor| factor == 1.0));
        let has_ranges = self.range(node.input(0)).and(self.range(node.output(0))).is_some();
        is_plain && has_ranges && self.leads_to_a_layer(node)
    }

    /// Whether it could.
    pub fn product(
        &mut self,
        node: &Node,
        factor: &Use<'a>,
        quantised: &mut QuantisedWeights<'a>,
        emit: &mut Emit,
    ) -> bool {
        let shape = &factor.weight.shape;
        let channels = factor.grouping.count(&factor.weight.shape);
        let mut bias = self.index.weight(node.input(2)).filter(|bias| bias.shape == [channels]).map(Tensor::to_f32s);
        if bias.is_none() && !node.input(2).is_empty() {
            return false;
        }
        let x_scale = self.steps_of(node.input(0), emit).scale;
        let least: Vec<f32> = bias.iter().flatten().map(|bias| bias.abs() / x_scale / LARGEST_BIAS).collect();
        let means = self
            .guidance
            .ranges
            .and_then(|ranges| ranges.means(node.input(0)))
            .filter(|_| factor.role == Role::Filters);
        let parts = quantised.once(factor, Item::Unsigned { is_turned: factor.is_turned }, emit, |quantised, emit| {
            let Rounded { codes, scales } = quantised.bytes(factor, false, &least);
            if let Some(means) = means {
                let drifts = drifts(factor.weight, &codes, &scales, &means);
                bias.get_or_insert(vec![0.0; channels]).iter_mut().zip(drifts).for_each(|(bias, drift)| *bias -= drift);
            }
            let (codes, shape) = match factor.is_turned {
                true => (rounding::transposed(&codes, shape[1]), vec![shape[1], shape[0]]),
                false => (codes, shape.clone()),
            };
            let codes = codes.into_iter().map(|code| WEIGHT_ZERO.wrapping_add_signed(code)).collect();
            let zeros = Tensor::from_elements(DType::U8, &[channels], vec![WEIGHT_ZERO; channels]);
            let parts = [Tensor::from_elements(DType::U8, &shape, codes), Tensor::f32s(&[channels], scales), zeros];
            parts.map(|part| emit.constant(part)).into()
        });
        let scales = quantised.scales(&parts[1]);
        // Another reader of the weight chose them.
        if scales.iter().zip(&least).any(|(scale, least)| scale < least) {
            return false;
        }
        let mut product = node.clone();
        product.inputs[0] = self.rounded_input(node.input(0), emit);
        let axis = i64::from((factor.grouping == Grouping::Columns) != factor.is_turned);
        product.inputs[1] =
            emit.node(Node::new("DequantizeLinear", &[&parts[0], &parts[1], &parts[2]], &[]).with("axis", axis));
        if let Some(bias) = bias {
            let scales: Vec<f32> = scales.iter().map(|scale| (scale * x_scale).max(f32::MIN_POSITIVE)).collect();
            let codes = bias.iter().zip(&scales).map(|(bias, scale)| (bias / scale).round_ties_even() as i32).collect();
            let parts = [Tensor::from_elements(DType::I32, &[channels], codes), Tensor::f32s(&[channels], scales)];
            let [codes, scales] = parts.map(|part| emit.constant(part));
            product.inputs.resize(3, String::new());
            product.inputs[2] = emit.node(Node::new("DequantizeLinear", &[&codes, &scales], &[]).with("axis", 0));
        }
        // Only a convolution needs codes on both sides to be fused.
        match factor.role {
            Role::Filters => self.finish(product, None, emit),
            _ => emit.finish(product),
        }
        true
    }

    /// Keeps a node with no weights on codes, where its inputs are and a layer follows.
    pub fn follow(&mut self, node: &Node, emit: &mut Emit) {
        let Some((codes, steps)) = self.coded.get(node.input(0)).cloned() else { return };
        if self.clamp_of(node.input(0)).is_some() && !self.rounds_every_input {
            // The codes have no values beyond it.
            self.coded.insert(node.output(0).into(), (codes.clone(), steps.clone()));
            return emit.finish(Node::new("DequantizeLinear", &[&codes, &steps.names[0], &steps.names[1]], &[]));
        }
        let is_mixing = node.op == "Resize" && node.text("mode").is_some_and(|mode| mode != "nearest");
        let keeps = (among(&node.op, KEEPING) && !is_mixing) || self.clamp_of(node.input(0)).is_some();
        let rescales = among(&node.op, RESCALING) && node.inputs.iter().all(|input| self.coded.contains_key(input));
        let has_ranges = node.outputs.iter().all(|output| self.range(output).is_some());
        if (keeps || rescales) && has_ranges && self.leads_to_a_layer(node) && !self.guidance.kept.has(node) {
            let mut follower = node.clone();
            for input in follower.inputs.iter_mut().take(if keeps { 1 } else { usize::MAX }) {
                *input = self.rounded_input(input, emit);
            }
            self.finish(follower, keeps.then_some(steps), emit);
        }
    }

    /// ONNX Runtime quantises a float layer by itself if it finds it between codes, so their widening is written out.
    pub fn screen(&self, layer: &mut Node, emit: &mut Emit) {
        let is_exposed = among(&layer.op, "Conv ConvTranspose Gemm MatMul") && self.leads_to_a_layer(layer);
        if let Some((codes, steps)) = self.coded.get(layer.input(0)).filter(|_| is_exposed && !self.rounds_every_input)
        {
            let mut value = emit.cast(codes, DType::F32);
            let zero = emit.scalar(DType::F32, steps.zero.into());
            value = emit.op("Sub", &[&value, &zero]);
            layer.inputs[0] = emit.op("Mul", &[&value, &steps.names[0]]);
        }
    }

    /// The activation that alone reads `value`, if a range from zero does its work.
    fn clamp_of(&self, value: &str) -> Option<&'a Node> {
        let [reader] = self.index.readers(value) else { return None };
        let bound = |input: usize| self.index.weight(reader.input(input)).and_then(Tensor::item);
        let clamps = reader.op == "Relu" || (reader.op == "Clip" && bound(1) == Some(0.0) && bound(2).is_some());
        let maker =
            self.index.producer(value).filter(|maker| !among(&maker.op, KEEPING) && !among(&maker.op, "Relu Clip"));
        let has_range = self.range(reader.output(0)).is_some_and(|(_, high)| high > 0.0);
        maker.and(Some(*reader)).filter(|_| clamps && has_range && !self.index.is_output(value))
    }

    fn steps_of(&mut self, value: &str, emit: &mut Emit) -> Steps {
        if let Some(steps) = self.coded.get(value).map(|(_, steps)| steps).or(self.steps.get(value)) {
            return steps.clone();
        }
        let (low, high) = self.range(value).unwrap_or_default();
        let scale = Some((high - low) / 255.0).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        let constants = [(DType::F32, scale), (DType::U8, (-low / scale).round_ties_even())];
        let constants = constants.map(|(dtype, value)| (emit.fresh(), Tensor::scalar(dtype, value.into())));
        let steps =
            Steps { scale, zero: (-low / scale).round_ties_even(), names: constants.clone().map(|(name, _)| name) };
        self.constants.extend(constants);
        self.steps.insert(value.into(), steps.clone());
        steps
    }

    fn rounded_input(&mut self, value: &str, emit: &mut Emit) -> String {
        if self.coded.contains_key(value) && !self.rounds_every_input {
            return value.into();
        }
        let [scale, zero] = self.steps_of(value, emit).names;
        let codes = emit.op("QuantizeLinear", &[value, &scale, &zero]);
        emit.op("DequantizeLinear", &[&codes, &scale, &zero])
    }

    /// Emits `node`, and rounds each of its outputs.
    fn finish(&mut self, mut node: Node, kept: Option<Steps>, emit: &mut Emit) {
        let outputs = node.outputs.clone();
        node.outputs.iter_mut().for_each(|output| *output = emit.fresh());
        let exact = node.outputs.clone();
        emit.node(node);
        for (output, exact) in outputs.iter().zip(exact) {
            let ranged = self.clamp_of(output).map_or(output.as_str(), |clamp| clamp.output(0));
            let steps = kept.clone().unwrap_or_else(|| self.steps_of(ranged, emit));
            let [scale, zero] = &steps.names;
            let codes = emit.op("QuantizeLinear", &[&exact, scale, zero]);
            emit.node(Node::new("DequantizeLinear", &[&codes, scale, zero], &[output]));
            self.coded.insert(output.clone(), (codes, steps));
        }
    }
}

/// What rounding a convolution's filters adds to each of its outputs, on average. `means` are of its input's channels.
fn drifts(filters: &Tensor, codes: &[i8], scales: &[f32], means: &[f32]) -> Vec<f32> {
    let width = filters.len() / scales.len();
    let area = filters.shape[2..].iter().product::<usize>();
    let groups = (means.len() / filters.shape[1]).max(1);
    let drift = |(at, (filter, codes)): (usize, (Vec<f32>, &[i8]))| {
        let errors = filter.iter().zip(codes).map(|(value, &code)| f32::from(code) * scales[at] - value);
        let means = means.iter().skip(at * groups / scales.len() * filters.shape[1]);
        errors.zip(means.flat_map(|mean| std::iter::repeat_n(mean, area))).map(|(error, mean)| error * mean).sum()
    };
    rounding::rows(filters, Grouping::Leading(1)).zip(codes.chunks(width)).enumerate().map(drift).collect()
}
