//! Opset conversion on rten. `tests/onnx` holds each operator's rule to ONNX Runtime and the checker.

mod support;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use support::*;
use tensor::{Tensor, Tensors};
use workbench_model::export::opset;
use workbench_model::graph::Node;

#[test]
fn the_zoo_keeps_its_outputs_down_to_11_and_back_up() {
    for name in fixtures_in("zoo") {
        let Fixture { mut model, inputs, .. } = fixture(&name);
        let expected = traced(&model, &inputs).outputs;
        for target in [11, 21] {
            opset::convert(&mut model, target).unwrap_or_else(|obstacle| panic!("{name}: {obstacle}"));
            assert_eq!(model.opset(), target);
            let tolerance = if name.ends_with("int8") { 5e-2 } else { 1e-4 };
            assert_close(&traced(&model, &inputs).outputs, &expected, tolerance, &format!("{name} at {target}"));
        }
    }
}

#[test]
fn an_old_softmax_spans_every_axis_from_its_own_on() {
    let feeds = named([("x", noise(&mut Pcg64::seed_from_u64(1), &[2, 3, 4]))]);
    let model = model_of(vec![Node::new("Softmax", &["x"], &["y"])], &feeds, Tensors::new(), 11);
    for example in traced(&model, &feeds).outputs["y"].to_f64s().chunks(12) {
        assert!((example.iter().sum::<f64>() - 1.0).abs() < 1e-5);
    }
}

#[test]
fn what_an_opset_cannot_say_is_refused_by_name() {
    let feeds = named([("x", Tensor::f32s(&[1, 1, 2, 2], vec![0.0; 4])), ("axes", Tensor::i64s(&[1], vec![0]))]);
    let refusal = |node: Node, target| {
        let mut model = model_of(vec![node], &feeds, Tensors::new(), 20);
        opset::convert(&mut model, target).unwrap_err().to_string()
    };
    let einsum = Node::new("Einsum", &["x"], &["y"]).with("equation", "abcd->dcba");
    assert_eq!(refusal(einsum, 11), "Einsum (node \"y\"): it needs opset 12 or later");
    let pool = Node::new("AveragePool", &["x"], &["y"]).with("kernel_shape", vec![1, 1]).with("dilations", vec![2, 2]);
    assert!(refusal(pool, 18).ends_with("its attribute \"dilations\" needs opset 19 or later"));
    assert!(refusal(Node::new("Relu", &["axes"], &["y"]), 13).ends_with("running on i64 needs opset 14 or later"));
    assert!(refusal(Node::new("ReduceMean", &["x", "axes"], &["y"]), 17).contains("a computed second input"));
}
