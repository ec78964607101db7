//! Dynamic quantisation of the matrix products: int8 weights with a scale for each column, and activations that are
//! quantised as they come. The nodes are in the pattern that rten's and ONNX Runtime's optimizers fuse.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use tensor::{DType, Tensor, Tensors};

use super::tidy;
use crate::graph::{Graph, Node};
use crate::operators::Cost;
use crate::rewrite::{Emit, Index, Outcome, rewrite};
use crate::statics::among;

/// The first opset with `DynamicQuantizeLinear`.
pub const OPSET: i64 = 11;

/// A weight as a product reads it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Factor<'a> {
    name: &'a str,
    transposed: bool,
}

pub fn quantise(graph: &mut Graph) -> Outcome {
    let before = graph.clone();
    let index = Index::of(&before);
    let mut quantised: HashMap<Factor, Option<[String; 3]>> = HashMap::new();
    // Each goes into the graph that holds its source, since products in several branches may share it.
    let mut beside: HashMap<&str, Tensors> = HashMap::new();
    let (mut ours, mut spared) = (HashSet::new(), 0);
    let Ok(rewrites) = rewrite(graph, |node, emit| {
        let Some((factor, weight)) = weight_of(node, &index) else { return Ok::<_, Infallible>(()) };
        // An outer product, as of positions and frequencies, has no sums to speed up.
        if weight.shape[usize::from(factor.transposed)] == 1 || gives_angles(node, &index) {
            spared += 1;
            return Ok(());
        }
        let names = quantised.entry(factor).or_insert_with(|| {
            let parts = by_column(weight, factor.transposed)?.map(|tensor| (emit.fresh(), tensor));
            let names = parts.each_ref().map(|(name, _)| name.clone());
            beside.entry(factor.name).or_default().extend(parts);
            Some(names)
        });
        if let Some(names) = names {
            integer_product(node, names, emit);
            emit.absorb_bypassed(&index);
            ours.extend(emit.nodes.iter().map(|node| node.output(0).to_string()).chain([node.input(1).into()]));
        }
        Ok(())
    });
    graph.for_each_graph(&mut |graph| {
        let added: Vec<Tensors> = graph.weights.keys().filter_map(|name| beside.remove(name.as_str())).collect();
        graph.weights.extend(added.into_iter().flatten());
    });
    tidy::merge_nodes(graph, |node| node.op == "DynamicQuantizeLinear" && ours.contains(node.output(0)));
    tidy::drop_unread(graph, |node| matches!(&*node.op, "Transpose" | "Identity") && ours.contains(node.output(0)));
    let convolves = graph.all_nodes().any(|node| matches!(&*node.op, "Conv" | "ConvTranspose"));
    let mut note = format!("{} stay fp32.", if convolves { "Convolutions and tables" } else { "Tables" });
    if spared > 0 {
        note += &format!(" So do outer products and those that give angles, {spared} in all.");
    }
    Outcome {
        rewrites,
        note: (rewrites > 0).then(|| format!("Only matrix products with a weight are quantised. {note}")),
    }
}

/// Whether a sine or a cosine is taken of the product. A small error in a large angle is a large error there.
fn gives_angles(product: &Node, index: &Index) -> bool {
    let (mut pending, mut seen) = (vec![product.output(0)], HashSet::new());
    while let Some(value) = pending.pop() {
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

fn weight_of<'a>(node: &Node, index: &Index<'a>) -> Option<(Factor<'a>, &'a Tensor)> {
    let product = index.producer(node.output(0)).filter(|node| matches!(&*node.op, "MatMul" | "Gemm"))?;
    let mut factor = Factor { name: product.input(1), transposed: node.int("transB").is_some_and(|flag| flag != 0) };
    // A head that is tied to the embedding table reads it through a Transpose.
    if let Some(step) = index.producer(factor.name) {
        factor.transposed ^= match step.op.as_str() {
            "Transpose" => step.ints("perm").is_none_or(|perm| perm == [1, 0]),
            "Identity" => false,
            _ => return None,
        };
        factor.name = step.input(0);
    }
    let weight = index.weight(factor.name).filter(|w| w.dtype == DType::F32 && w.shape.len() == 2 && !w.is_empty())?;
    Some((factor, weight))
}

/// The codes, the scales and the zero points. `None` if a weight is not finite.
fn by_column(weight: &Tensor, transposed: bool) -> Option<[Tensor; 3]> {
    let [stored_rows, stored_columns] = weight.shape[..] else { return None };
    let (rows, columns) = if transposed { (stored_columns, stored_rows) } else { (stored_rows, stored_columns) };
    let value = |row: usize, column: usize| {
        let at = 4 * if transposed { column * rows + row } else { row * columns + column };
        bytemuck::pod_read_unaligned::<f32>(&weight.data[at..at + 4])
    };
    // Without VNNI, x86 adds the products of rows 2k and 2k + 1 in 16 bits, and saturates if their codes sum past 128.
    let mut reach = vec![0.0_f32; columns];
    for row in (0..rows).step_by(2) {
        for (column, reach) in reach.iter_mut().enumerate() {
            let (a, b) = (value(row, column), if row + 1 < rows { value(row + 1, column) } else { 0.0 });
            *reach = reach.max(a.abs()).max(b.abs()).max(Some((a + b).abs()).filter(|sum| sum.is_finite())?);
        }
    }
    let scales: Vec<f32> = reach.iter().map(|reach| (reach / 127.0).max(f32::MIN_POSITIVE)).collect();
    let mut codes = Vec::with_capacity(rows * columns);
    for row in 0..rows {
        codes.extend(
            scales.iter().enumerate().map(|(column, scale)| (value(row, column) / scale).round_ties_even() as i8),
        );
    }
    Some([
        Tensor::from_elements(DType::I8, &[rows, columns], codes),
        Tensor::f32s(&[columns], scales),
        Tensor::from_elements(DType::I8, &[columns], vec![0_i8; columns]),
    ])
}

fn integer_product(node: &Node, [codes, scales, zeros]: &[String; 3], emit: &mut Emit) {
    let transposed = node.int("transA").is_some_and(|flag| flag != 0);
    let x = if transposed { emit.op("Transpose", &[node.input(0)]) } else { node.input(0).into() };
    let [x_codes, x_scale, x_zero] = [(); 3].map(|()| emit.fresh());
    emit.node(Node::new("DynamicQuantizeLinear", &[&x], &[&x_codes, &x_scale, &x_zero]));
    let times = |value: &str, attribute: &str, emit: &mut Emit| match node.float(attribute).filter(|&by| by != 1.0) {
        Some(by) => {
            let by = emit.scalar(DType::F32, by.into());
            emit.op("Mul", &[value, &by])
        }
        None => value.into(),
    };
    let scales = times(scales, "alpha", emit);
    let scale = emit.op("Mul", &[&x_scale, &scales]);
    let sums = emit.op("MatMulInteger", &[&x_codes, codes, &x_zero, zeros]);
    let mut last = Node::new("Mul", &[&emit.cast(&sums, DType::F32), &scale], &[]);
    if !node.input(2).is_empty() {
        last = Node::new("Add", &[&emit.node(last), &times(node.input(2), "beta", emit)], &[]);
    }
    emit.finish(last);
}
