//! Self-attention as BERT and ViT export it, into ONNX Runtime's own operator. Its optimizer does not find that in what
//! today's exporters write.

use tensor::{DType, Tensor};

use super::{View, either_way, replace};
use crate::graph::{Model, Node};
use crate::rewrite::{Emit, Outcome};
use crate::statics::among;

pub(super) const BY_HEAD: [i64; 4] = [0, 2, 1, 3];
pub(super) const BY_HEAD_AND_TURNED: [i64; 4] = [0, 2, 3, 1];
/// What is added to the score of a position that is padding is at most this.
pub(super) const HIDDEN: f64 = -10_000.0;
/// How far a constant's making is followed.
const MOST_STEPS: usize = 8;

/// The queries, the keys or the values.
struct Projection<'a> {
    input: &'a str,
    matrix: &'a Tensor,
    bias: &'a Tensor,
    heads: usize,
    width: usize,
}

/// With `on_codes`, only in the form that ONNX Runtime has in int8, whose mask is a flag for each position. On WebGPU it
/// has only the other, whose mask is added to the scores.
pub fn attention(model: &mut Model, on_codes: bool) -> Outcome {
    let mut fused = model.clone();
    let rewrites = replace(&mut fused, |view, node, emit| view.attention(node, on_codes, emit));
    let bytes = |model: &Model| model.graph.all_weights().values().map(|weight| weight.data.len()).sum::<usize>();
    // Each has a few small constants of its own.
    if bytes(&fused) > bytes(model) + 256 * rewrites {
        return Outcome { rewrites: 0, note: Some("Other nodes read what the fusion would hide.".into()) };
    }
    if rewrites > 0 {
        fused.opsets.entry("com.microsoft".into()).or_insert(1);
        *model = fused;
    }
    rewrites.into()
}

impl<'a> View<'a> {
    /// `node` puts the heads side by side again.
    fn attention(&self, node: &Node, on_codes: bool, emit: &mut Emit) -> Option<Node> {
        let mixed = self.index.made_by(transposed(node, BY_HEAD)?, "MatMul")?;
        let softmax = self
            .index
            .made_by(mixed.input(0), "Softmax")
            .filter(|softmax| matches!(softmax.int("axis"), Some(3 | -1)))?;
        let value = self.projection(mixed.input(1), BY_HEAD)?;
        let masked = self.index.made_by(softmax.input(0), "Add").into_iter().flat_map(either_way);
        let mut readings = masked.map(|(scores, mask)| (scores, Some(mask))).chain([(softmax.input(0), None)]);
        let ((query, key, scale), mask) =
            readings.find_map(|(scores, mask)| Some((self.scores(scores, value.width)?, mask)))?;
        let form = |of: &Projection| (of.input.to_string(), of.heads, of.width, of.matrix.shape[0]);
        (form(&query) == form(&value) && form(&key) == form(&value) && scale > 0.0).then_some(())?;
        let flags = mask.filter(|_| on_codes).map_or(Some(None), |mask| self.padding(mask).map(Some))?;

        let x = value.input;
        let depth = value.matrix.shape[0];
        let columns = value.heads * value.width;
        let parts = [&query, &key, &value];
        let row = |row: usize| parts.map(|part| &part.matrix.data[4 * row * columns..][..4 * columns]);
        let matrix = (0..depth).flat_map(row).collect::<Vec<_>>().concat();
        let matrix = emit.constant(Tensor { dtype: DType::F32, shape: vec![depth, 3 * columns], data: matrix.into() });
        let bias = emit.constant(Tensor::f32s(&[3 * columns], parts.map(|part| part.bias.to_f32s()).concat()));
        let mut fused = Node::new("com.microsoft.Attention", &[x, &matrix, &bias], &[]);
        match (flags, mask) {
            (Some(flags), _) => fused.inputs.push(emit.cast(flags, DType::I32)),
            (None, Some(mask)) => fused.inputs.extend([String::new(), String::new(), as_square(mask, x, emit)]),
            (None, None) => {}
        }
        let together = emit.node(fused.with("num_heads", value.heads as i64).with("scale", scale as f32));
        let apart = emit.ints(&[0, 0, value.heads as i64, value.width as i64]);
        Some(Node::new("Reshape", &[&together, &apart], &[]))
    }

    /// The queries, the keys, and the factor on their product.
    fn scores(&self, value: &'a str, width: usize) -> Option<(Projection<'a>, Projection<'a>, f64)> {
        let (product, outer) = self.unscaled(value, width);
        let product = self.index.made_by(product, "MatMul")?;
        let [(query, of_query), (key, of_key)] = [0, 1].map(|at| self.unscaled(product.input(at), width));
        Some((self.projection(query, BY_HEAD)?, self.projection(key, BY_HEAD_AND_TURNED)?, outer * of_query * of_key))
    }

    /// What `value` is a multiple of, and the factor.
    fn unscaled(&self, value: &'a str, width: usize) -> (&'a str, f64) {
        let number = |value: &str| self.number(value, width, MOST_STEPS);
        let scaled = self.index.producer(value).and_then(|node| match node.op.as_str() {
            "Mul" => either_way(node).find_map(|(x, factor)| Some((x, number(factor)?))),
            "Div" => Some((node.input(0), number(node.input(1))?.recip())),
            _ => None,
        });
        scaled.unwrap_or((value, 1.0))
    }

    /// PyTorch's exporter computes the scale from the shape of the queries, whose last size is `width`.
    fn number(&self, value: &str, width: usize, steps: usize) -> Option<f64> {
        let Some(node) = self.index.producer(value).filter(|_| steps > 0) else { return self.scalar(value)?.item() };
        let input = |at: usize| self.number(node.input(at), width, steps - 1);
        match node.op.as_str() {
            "Cast" if node.int("to") == Some(DType::F32.code()) => input(0),
            "Sqrt" => input(0).map(f64::sqrt),
            "Div" if self.statics.dtype(value).is_float() => Some(input(0)? / input(1)?),
            "Slice" if self.statics.list(node, "starts", 1)? == [-1] && self.statics.size(value, 0) == Some(1) => {
                let shape = self.index.made_by(node.input(0), "Shape").filter(|shape| shape.attrs.is_empty())?;
                self.projection(shape.input(0), BY_HEAD).filter(|of| of.width == width).map(|_| width as f64)
            }
            _ => None,
        }
    }

    fn projection(&self, value: &str, order: [i64; 4]) -> Option<Projection<'a>> {
        let reshape = self.index.made_by(transposed(self.index.producer(value)?, order)?, "Reshape")?;
        let (product, bias) = either_way(self.index.made_by(reshape.input(0), "Add")?)
            .find_map(|(product, bias)| Some((self.index.made_by(product, "MatMul")?, self.index.weight(bias)?)))?;
        let input = product.input(0);
        let matrix = self.index.weight(product.input(1))?;
        let fits = matrix.dtype == DType::F32
            && matrix.shape.len() == 2
            && !matrix.is_empty()
            && bias.shape == [matrix.shape[1]];
        let [batch, length, heads, width] =
            self.sizes(reshape.input(1)).filter(|_| fits && self.statics.rank(input) == Some(3))?;
        let keeps = |size: Size, axis: i64| match size {
            Size::Fixed(-1) => true,
            Size::Fixed(0) => reshape.int("allowzero") != Some(1),
            Size::Fixed(size) => self.statics.size(input, axis) == Some(size as usize),
            Size::Of(value, own) => own == axis && self.is_projected_from(value, input),
        };
        let (Size::Fixed(heads), Size::Fixed(width), columns) = (heads, width, matrix.shape[1] as i64) else {
            return None;
        };
        let (heads, width) = match (heads, width) {
            (-1, 1..) => (columns / width, width),
            (1.., -1) => (heads, columns / heads),
            sizes => sizes,
        };
        let is_split = heads > 0 && heads.checked_mul(width) == Some(columns) && keeps(batch, 0) && keeps(length, 1);
        is_split.then_some(Projection { input, matrix, bias, heads: heads as usize, width: width as usize })
    }

    /// Whether `value` is `input`, or a linear layer of it.
    fn is_projected_from(&self, value: &str, input: &str) -> bool {
        let sides = self.index.made_by(value, "Add").into_iter().flat_map(either_way);
        let is_layer = |(product, bias): (&str, &str)| {
            let product = self.index.made_by(product, "MatMul").filter(|product| product.input(0) == input);
            product.is_some_and(|product| {
                [product.input(1), bias].map(|weight| Some(self.index.weight(weight)?.shape.len()))
                    == [Some(2), Some(1)]
            })
        };
        value == input || sides.into_iter().any(is_layer)
    }

    /// Of a shape of four.
    fn sizes(&self, shape: &str) -> Option<[Size<'a>; 4]> {
        let fixed =
            |value: &str| Some(self.index.weight(value)?.to_i64s().into_iter().map(Size::Fixed).collect::<Vec<_>>());
        let read = |value: &str| {
            let gather = self.index.made_by(self.index.made_by(value, "Unsqueeze")?.input(0), "Gather")?;
            let shape = self.index.made_by(gather.input(0), "Shape").filter(|shape| shape.attrs.is_empty())?;
            Some(vec![Size::Of(shape.input(0), self.index.weight(gather.input(1))?.item()? as i64)])
        };
        let joined = || {
            let parts =
                self.index.made_by(shape, "Concat")?.inputs.iter().map(|part| fixed(part).or_else(|| read(part)));
            Some(parts.collect::<Option<Vec<_>>>()?.concat())
        };
        fixed(shape).or_else(joined)?.try_into().ok()
    }

    /// The flags, of batch × length, whose zeros `mask` hides from every query.
    fn padding(&self, mask: &str) -> Option<&'a str> {
        let hides = |value: &str| self.scalar(value).and_then(Tensor::item).is_some_and(|added| added <= HIDDEN);
        let node = self.index.producer(self.uncast(mask))?;
        let inverse = match node.op.as_str() {
            "Mul" => either_way(node).find(|(_, factor)| hides(factor))?.0,
            "Where" if hides(node.input(1)) && self.uncast(node.input(0)) == self.uncast(node.input(2)) => {
                node.input(2)
            }
            _ => return None,
        };
        let mut flags =
            self.index.made_by(self.uncast(inverse), "Sub").filter(|sub| self.is(sub.input(0), 1.0))?.input(1);
        let mut added = 0;
        while let Some(step) = self
            .index
            .producer(flags)
            .filter(|step| among(&step.op, "Cast Unsqueeze") || (step.op == "Expand" && added == 0))
        {
            if step.op == "Unsqueeze" {
                let axes = self.statics.list(step, "axes", 1)?;
                let rank = self.statics.rank(step.output(0))? as i64;
                axes.iter().all(|axis| (1..rank - 1).contains(axis)).then_some(())?;
                added += axes.len();
            }
            flags = step.input(0);
        }
        (added == 2 && self.index.producer(flags).is_none() && self.statics.rank(flags) == Some(2)).then_some(flags)
    }

    fn uncast<'v>(&self, value: &'v str) -> &'v str
    where
        'a: 'v,
    {
        std::iter::successors(Some(value), |value| Some(self.index.made_by(value, "Cast")?.input(0)))
            .last()
            .unwrap_or(value)
    }
}

#[derive(Clone, Copy)]
enum Size<'a> {
    Fixed(i64),
    /// That of a value, along an axis.
    Of(&'a str, i64),
}

pub(super) fn transposed(node: &Node, order: [i64; 4]) -> Option<&str> {
    (node.op == "Transpose" && node.ints("perm")? == order).then(|| node.input(0))
}

/// The operator does not broadcast a mask over the positions of `x`.
fn as_square(mask: &str, x: &str, emit: &mut Emit) -> String {
    let shape = emit.op("Shape", &[x]);
    let twice = emit.ints(&[1, 1]);
    let ones = emit.ints(&[1, 1]);
    let lengths = emit.op("Gather", &[&shape, &twice]);
    let square = emit.node(Node::new("Concat", &[&ones, &lengths], &[]).with("axis", 0));
    emit.op("Expand", &[mask, &square])
}
