//! Which steps share one of our shaders. The shaders themselves run only in a browser.

use tensor::{DType, Tensor, Tensors};
use workbench_model::graph::{Model, Node};
use workbench_model::lower::gpu::{self, Shaders};
use workbench_model::lower::segments::Segmented;
use workbench_model::rewrite::PassLog;

use crate::lower_support::assert_wonnx_can_load;
use crate::support::*;

fn lowered(model: &Model, feeds: &Tensors) -> Segmented {
    gpu::lower(&traced(model, feeds), Shaders::Tuned, &mut PassLog::default()).unwrap().segmented
}

fn shaders(segmented: &Segmented) -> Vec<&Node> {
    segmented.segments.iter().flat_map(|own| &own.model.graph.nodes).filter(|node| node.op != "Reshape").collect()
}

fn weight_bytes(segmented: &Segmented) -> usize {
    let weights = segmented.segments.iter().flat_map(|own| own.model.graph.weights.values());
    weights.filter(|weight| weight.dtype == DType::F32).map(|weight| weight.data.len()).sum()
}

/// Each line is an operator, its inputs and its output. `x` is fed, `w` is a matrix, and `b` is a row.
fn count(lines: &[&str]) -> usize {
    let node = |line: &&str| match line.split(' ').collect::<Vec<_>>()[..] {
        [op, ref inputs @ .., output] => Node::new(op, inputs, &[output]),
        _ => unreachable!(),
    };
    let ones = |shape: &[usize]| Tensor::from_f64s(DType::F32, shape, vec![1.0; shape.iter().product()]);
    let feeds = named([("x", ones(&[6, 6]))]);
    let weights = named([("w", ones(&[6, 6])), ("b", ones(&[6]))]);
    shaders(&lowered(&model_of(lines.iter().map(node).collect(), &feeds, weights, 17), &feeds)).len()
}

#[test]
fn a_layer_takes_in_the_moves_before_it_and_the_arithmetic_after_it() {
    assert_eq!(count(&["Transpose x t", "MatMul t w p", "Add p b q", "Erf q r", "Add r x y"]), 1);
}

#[test]
fn a_norm_or_a_softmax_is_one_shader_with_the_arithmetic_around_it() {
    assert_eq!(count(&["Add x b s", "LayerNormalization s b b n", "Softmax n y"]), 1);
}

#[test]
fn no_layer_and_no_arithmetic_is_computed_twice() {
    assert_eq!(count(&["Exp x e", "MatMul e w y"]), 2);
    assert_eq!(count(&["MatMul x w p", "Transpose p t", "Add p t y"]), 2);
    assert_eq!(count(&["MatMul x w p", "MatMul w x q", "Add p q y"]), 2);
}

#[test]
fn every_fixture_is_within_what_wonnx_and_webgpu_can_load() {
    for name in fixtures_in("operators").into_iter().filter(|name| !name.contains("cpu-")).chain(["zoo/bert".into()]) {
        let Fixture { model, inputs, .. } = fixture(&name);
        let segmented = lowered(&model, &inputs);
        segmented.segments.iter().for_each(assert_wonnx_can_load);
        assert!(
            shaders(&segmented).iter().all(|node| node.inputs.len() < 8 && node.text("shader").is_some()),
            "{name}"
        );
    }
}

#[test]
fn quantised_weights_stay_packed_and_take_no_shader_of_their_own() {
    let Fixture { model, inputs, .. } = fixture("zoo/llama-q4");
    let trace = traced(&model, &inputs);
    let [tuned, stock] =
        [Shaders::Tuned, Shaders::Stock].map(|own| gpu::lower(&trace, own, &mut PassLog::default()).unwrap());
    assert_eq!((tuned.widens_codes, stock.widens_codes), (false, true));
    tuned.segmented.segments.iter().for_each(assert_wonnx_can_load);
    let products = model.graph.nodes.iter().filter(|node| node.op.ends_with("MatMulNBits"));
    let weights = &tuned.segmented.segments[0].model.graph.weights;
    for codes in products.map(|node| &model.graph.weights[node.input(1)]) {
        assert!(weights.values().any(|weight| weight.data == codes.data));
    }
}

#[test]
fn in_fp16_the_weights_take_half_the_memory() {
    let weights = named([("w", Tensor::from_f64s(DType::F16, &[40, 50], (0..2000).map(f64::from)))]);
    let feeds = named([("x", Tensor::zeros(DType::F16, &[3, 40]))]);
    let trace = traced(&model_of(vec![Node::new("MatMul", &["x", "w"], &["y"])], &feeds, weights, 17), &feeds);
    let bytes = |shaders| weight_bytes(&gpu::lower(&trace, shaders, &mut PassLog::default()).unwrap().segmented);
    assert_eq!([Shaders::TunedInFp16, Shaders::Tuned].map(bytes), [4000, 8000]);
}

#[test]
fn a_nodes_name_cannot_pass_for_a_shader() {
    let feeds = named([("x", Tensor::f32s(&[2], vec![1.0, 2.0]))]);
    let node = Node { name: "\0{}\0".into(), ..Node::new("Relu", &["x"], &["y"]) };
    let trace = traced(&model_of(vec![node], &feeds, Tensors::new(), 17), &feeds);
    let file = gpu::lower(&trace, Shaders::Stock, &mut PassLog::default()).unwrap().segmented.encode().concat();
    assert!(file.windows(3).any(|bytes| bytes == b"{}\0") && !file.windows(3).any(|bytes| bytes == b"\0{}"));
}
