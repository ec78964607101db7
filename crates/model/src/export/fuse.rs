//! Fusions. Each replaces the last node of its pattern; the others are left for dead.

mod attention;
mod heads;
mod rotary;

use std::collections::HashSet;
use std::convert::Infallible;
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use tensor::{DType, Tensor};

use crate::graph::{Model, Node};
use crate::operators::formulas::{self, CUBE_SCALE, TANH_SCALE};
use crate::rewrite::{Emit, Index, Outcome, rewrite};
use crate::statics::Statics;

const LAYER_NORM_OPSET: i64 = 17;
const GELU_OPSET: i64 = 20;

/// A graph as patterns see it.
struct View<'a> {
    index: Index<'a>,
    statics: Statics,
}

fn replace(model: &mut Model, mut rule: impl FnMut(&View, &Node, &mut Emit) -> Option<Node>) -> usize {
    let before = model.graph.clone();
    let view = View { index: Index::of(&before), statics: Statics::of(&before) };
    let Ok(fused) = rewrite(&mut model.graph, |node, emit| {
        if let Some(last) = rule(&view, node, emit) {
            emit.finish(last);
            emit.absorb_bypassed(&view.index);
        }
        Ok::<_, Infallible>(())
    });
    model.graph.remove_dead();
    fused
}

/// For ONNX Runtime's own operators, by a rule whose replacements share values. Those in a branch could not.
fn replace_outermost(model: &mut Model, mut rule: impl FnMut(&View, &Node, &mut Emit) -> Option<Node>) -> usize {
    let outermost: HashSet<String> = model.graph.nodes.iter().map(|node| node.output(0).into()).collect();
    let fused =
        replace(model, |view, node, emit| outermost.contains(node.output(0)).then(|| rule(view, node, emit))?);
    if fused > 0 {
        model.opsets.entry("com.microsoft".into()).or_insert(1);
    }
    fused
}

/// With its projections where `holds_projections` and it has the form for that, and else without them.
pub fn attention(model: &mut Model, holds_projections: bool, on_codes: bool) -> Outcome {
    let whole = if holds_projections { attention::attention(model, on_codes) } else { Outcome::default() };
    Outcome { rewrites: whole.rewrites + rotary::rotary(model) + heads::heads(model), ..whole }
}

/// Fuses into `op` if the model's opset has it, and otherwise says which opset would.
fn fuse_into(model: &mut Model, op: &str, since: i64, find: impl Fn(&View, &Node) -> Option<Node>) -> Outcome {
    let opset = model.opset();
    let mut found = 0;
    let rewrites = replace(model, |view, node, _| find(view, node).inspect(|_| found += 1).filter(|_| opset >= since));
    let note = format!("Found {found}, but opset {opset} has no {op}. Set the opset to {since} or later to fuse them.");
    Outcome { rewrites, note: (found > rewrites).then_some(note) }
}

pub fn layer_norm(model: &mut Model) -> Outcome {
    fuse_into(model, "LayerNormalization", LAYER_NORM_OPSET, |view, node| view.layer_norm(node))
}

pub fn gelu(model: &mut Model) -> Outcome {
    fuse_into(model, "Gelu", GELU_OPSET, |view, node| view.gelu(node))
}

pub fn gemm(model: &mut Model) -> usize {
    replace(model, |view, node, _| view.gemm(node))
}

pub fn conv_batch_norm(model: &mut Model) -> usize {
    replace(model, |view, node, emit| view.conv_batch_norm(node, emit))
}

/// Turns each exact GELU, fused or written out, into the tanh form.
pub fn approximate_gelu(model: &mut Model) -> Outcome {
    let opset = model.opset();
    let rewrites = replace(model, |view, node, emit| {
        if matches!(node.op.as_str(), "com.microsoft.Gelu" | "com.microsoft.BiasGelu") {
            return Some(Node { op: "com.microsoft.FastGelu".into(), ..node.clone() });
        }
        let gelu = if node.op == "Gelu" { node.clone() } else { view.gelu(node)? };
        let dtype = view.statics.dtype(gelu.input(0));
        match opset {
            _ if gelu.text("approximate") == Some("tanh") => None,
            GELU_OPSET.. => Some(gelu.with("approximate", "tanh")),
            _ => dtype.is_float().then(|| formulas::tanh_gelu(gelu.input(0), dtype, emit)),
        }
    });
    Outcome { rewrites, note: (rewrites == 0).then(|| "The model has no exact GELU to approximate.".into()) }
}

/// The two inputs of a commutative node, in both orders.
fn either_way(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    [(node.input(0), node.input(1)), (node.input(1), node.input(0))].into_iter()
}

impl<'a> View<'a> {
    /// A constant that cannot change the shape of what it is combined with.
    fn scalar(&self, value: &str) -> Option<&'a Tensor> {
        self.index
            .weight(value)
            .filter(|weight| weight.shape.len() <= 1 && weight.len() == 1 && weight.dtype.is_float())
    }

    /// Whether `value` is `expected`, as nearly as its type and an exporter's rounding allow.
    fn is(&self, value: &str, expected: f64) -> bool {
        self.scalar(value).is_some_and(|scalar| {
            let tolerance = if scalar.dtype.bits() == 16 { 1e-3 } else { 1e-5 };
            scalar.item().is_some_and(|actual| (actual / expected - 1.0).abs() < tolerance)
        })
    }

    /// `x`, where `value` is `x op constant`.
    fn operand(&self, value: &str, op: &str, constant: f64) -> Option<&'a str> {
        let orders = either_way(self.index.made_by(value, op)?).take(if matches!(op, "Add" | "Mul") { 2 } else { 1 });
        orders.filter(|(_, other)| self.is(other, constant)).map(|(x, _)| x).next()
    }

    fn only_reader(&self, value: &str) -> Option<&'a Node> {
        if let [reader] = self.index.readers(value) { (!self.index.is_output(value)).then_some(*reader) } else { None }
    }

    /// `x`, where `value` is `x` to the power of 2 or 3.
    fn base(&self, value: &str, power: u8) -> Option<&'a str> {
        self.operand(value, "Pow", power.into()).or_else(|| {
            let is_lower_power = |of: &str, x: &str| if power == 2 { of == x } else { self.base(of, 2) == Some(x) };
            either_way(self.index.made_by(value, "Mul")?).find(|(x, rest)| is_lower_power(rest, x)).map(|(x, _)| x)
        })
    }

    /// What `value` is the mean of, and over how many of the last axes.
    fn trailing_mean(&self, value: &str) -> Option<(&'a str, usize)> {
        let mean = self.index.made_by(value, "ReduceMean").filter(|mean| mean.int("keepdims") != Some(0))?;
        let axes = self.statics.list(mean, "axes", 1)?.into_iter();
        let mut axes: Vec<i64> =
            axes.map(|axis| self.statics.axis_from_back(mean.input(0), axis)).collect::<Option<_>>()?;
        axes.sort_unstable();
        (!axes.is_empty() && axes.iter().copied().eq(-(axes.len() as i64)..0)).then_some((mean.input(0), axes.len()))
    }

    /// The input, the number of axes and the epsilon, where `value` is (x − mean) / √(variance + epsilon).
    fn standardised(&self, value: &str) -> Option<(&'a str, usize, f64)> {
        let centred = |value: &str| {
            let difference = self.index.made_by(value, "Sub")?;
            self.trailing_mean(difference.input(1)).filter(|(x, _)| *x == difference.input(0))
        };
        let quotient = self.index.made_by(value, "Div")?;
        let (x, axes) = centred(quotient.input(0))?;
        let padded = self.index.made_by(self.index.made_by(quotient.input(1), "Sqrt")?.input(0), "Add")?;
        either_way(padded).find_map(|(variance, epsilon)| {
            let (squares, variance_axes) = self.trailing_mean(variance)?;
            let same = variance_axes == axes && centred(self.base(squares, 2)?)? == (x, axes);
            same.then_some((x, axes, self.scalar(epsilon)?.item()?))
        })
    }

    fn layer_norm(&self, node: &Node) -> Option<Node> {
        let scaled = |product: &Node| {
            either_way(product).filter(|_| product.op == "Mul").find_map(|(value, scale)| {
                let (x, axes, epsilon) = self.standardised(value)?;
                let shape = &self.index.weight(scale)?.shape;
                let fused = Node::new("LayerNormalization", &[x, scale], &[]).with("axis", -(axes as i64));
                let fits = shape.len() == axes && !shape.contains(&1) && self.statics.dtype(scale) != DType::F64;
                fits.then(|| fused.with("epsilon", epsilon as f32))
            })
        };
        let shifted = |sum: &Node| {
            either_way(sum).filter(|_| sum.op == "Add").find_map(|(value, bias)| {
                let mut fused = self.only_reader(value).and(self.index.producer(value)).and_then(scaled)?;
                fused.inputs.push(bias.into());
                (self.index.weight(bias)?.shape == self.index.weight(fused.input(1))?.shape).then_some(fused)
            })
        };
        shifted(node).or_else(|| scaled(node).filter(|_| self.only_reader(node.output(0)).and_then(shifted).is_none()))
    }

    /// The input and the form, where `value` is GELU's 1 + erf(…) or 1 + tanh(…).
    fn gelu_gate(&self, value: &str) -> Option<(&'a str, &'static str)> {
        let curve = self.index.producer(self.operand(value, "Add", 1.0)?)?;
        let argument = curve.input(0);
        match curve.op.as_str() {
            "Erf" => {
                Some((self.operand(argument, "Div", SQRT_2).or(self.operand(argument, "Mul", FRAC_1_SQRT_2))?, "none"))
            }
            "Tanh" => either_way(self.index.made_by(self.operand(argument, "Mul", TANH_SCALE)?, "Add")?)
                .find(|(x, cubic)| self.operand(cubic, "Mul", CUBE_SCALE).and_then(|c| self.base(c, 3)) == Some(x))
                .map(|(x, _)| (x, "tanh")),
            _ => None,
        }
    }

    /// The product of x, one half and the gate, in any order.
    fn gelu(&self, node: &Node) -> Option<Node> {
        either_way(node).filter(|_| node.op == "Mul").find_map(|(pair, third)| {
            let pair = self.index.made_by(pair, "Mul")?;
            let factors = [pair.input(0), pair.input(1), third];
            let (x, form) = factors.iter().find_map(|factor| self.gelu_gate(factor))?;
            let whole = factors.contains(&x) && factors.iter().any(|factor| self.is(factor, 0.5));
            whole.then(|| Node::new("Gelu", &[x], &[]).with("approximate", form))
        })
    }

    /// `Gemm` takes matrices alone, so a product with a batch axis stays as it is.
    fn gemm(&self, node: &Node) -> Option<Node> {
        either_way(node).filter(|_| node.op == "Add").find_map(|(value, bias)| {
            let product = self.only_reader(value).and(self.index.made_by(value, "MatMul"))?;
            let a = product.input(0);
            let b = product.input(1);
            let added = self.index.weight(bias)?;
            let matrices = [a, b].iter().all(|side| self.statics.rank(side) == Some(2));
            let by_column = matches!(added.shape[..], [n] | [1, n] if Some(n) == self.statics.size(b, -1));
            (matrices && by_column && added.dtype.is_float()).then(|| Node::new("Gemm", &[a, b, bias], &[]))
        })
    }

    fn conv_batch_norm(&self, node: &Node, emit: &mut Emit) -> Option<Node> {
        let infers = node.op == "BatchNormalization" && node.outputs.len() == 1 && node.int("training_mode") != Some(1);
        let conv = self.only_reader(node.input(0)).filter(|_| infers).and(self.index.made_by(node.input(0), "Conv"))?;
        let kernel = self.index.weight(conv.input(1)).filter(|kernel| kernel.dtype.is_float() && !kernel.is_empty())?;
        let channels = *kernel.shape.first()?;
        let by_channel =
            |name: &str| Some(self.index.weight(name)?.to_f64s()).filter(|values| values.len() == channels);
        let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|at| by_channel(node.input(at)));
        let scale = scale?;
        let shift = shift?;
        let mean = mean?;
        let variance = variance?;
        let bias = if conv.input(2).is_empty() { vec![0.0; channels] } else { by_channel(conv.input(2))? };
        let epsilon = f64::from(node.float("epsilon").unwrap_or(1e-5));
        let gain: Vec<f64> = (0..channels).map(|c| scale[c] / (variance[c] + epsilon).sqrt()).collect();
        let gains = gain.iter().flat_map(|gain| std::iter::repeat_n(gain, kernel.len() / channels));
        let scaled = kernel.to_f64s().into_iter().zip(gains).map(|(weight, gain)| weight * gain);
        let bias = (0..channels).map(|c| (bias[c] - mean[c]) * gain[c] + shift[c]);
        let scaled = emit.constant(Tensor::from_f64s(kernel.dtype, &kernel.shape, scaled));
        let bias = emit.constant(Tensor::from_f64s(kernel.dtype, &[channels], bias));
        Some(Node { inputs: vec![conv.input(0).into(), scaled, bias], ..conv.clone() })
    }
}
