//! The table of operators, and what is read from it.

use contract::settings::{Arithmetic, Storage};
use tensor::Tensor;
use workbench_model::export::opset;
use workbench_model::graph::{Graph, Model, Node};
use workbench_model::lower::gpu;
use workbench_model::precision;

use crate::lower_support::*;
use crate::support::*;

fn alone(node: Node) -> Model {
    model_of(vec![node], &named([("x", Tensor::f32s(&[3], vec![-2.0, 0.0, 1.5]))]), named([]), 18)
}

fn on_x(op: &str) -> Node {
    Node::new(op, &["x"], &["y"])
}

#[test]
fn precision_follows_the_operators() {
    use Arithmetic::*;
    let cases = [
        (on_x("MatMul"), Fp32, false),
        (on_x("DequantizeLinear"), Fp32, false),
        (on_x("QuantizeLinear"), Fp32, true),
        (on_x("com.microsoft.MatMulNBits"), Fp32, false),
        (on_x("com.microsoft.MatMulNBits").with("accuracy_level", 4), Fp32, true),
        (on_x("DynamicQuantizeLinear"), Int8, true),
        (on_x("MatMulInteger"), Int8, true),
        (on_x("com.microsoft.QLinearAdd"), Int8, true),
        (on_x("com.microsoft.DynamicQuantizeMatMul"), Int8, true),
        (on_x("com.microsoft.QGemm"), Int8, true),
        (on_x("com.example.IntegerSort"), Fp32, false),
    ];
    for (node, computed, rounds) in cases {
        let inside = Node::new("If", &["x"], &["z"])
            .with("then_branch", Graph { nodes: vec![node.clone()], ..Graph::default() });
        for model in [alone(node.clone()), alone(inside)] {
            assert_eq!(
                (precision::computed(&model), precision::rounds_activations(&model)),
                (computed, rounds),
                "{node:?}"
            );
        }
    }
}

#[test]
fn storage_is_what_holds_most_bytes() {
    let stored = |name: &str| precision::stored(&fixture(name).model);
    assert_eq!(
        ["zoo/bert", "zoo/bert-fp16", "zoo/bert-int8"].map(stored),
        [Storage::Fp32, Storage::Fp16, Storage::Int8]
    );
    assert_eq!(precision::stored(&alone(on_x("Relu"))), Storage::Fp32);
}

#[test]
fn an_operator_is_known_by_its_exact_name() {
    let reason = |op: &str| gpu::obstacles(&alone(on_x(op)), &[]).remove(0).reason;
    assert_eq!(reason("com.microsoft.MatMulBnb4"), "wonnx has no quantised arithmetic");
    assert_eq!(reason("RandomUniformLike"), "wonnx has no random numbers");
    assert_eq!(["com.example.QuantumWalk", "RandomForest"].map(reason), ["wonnx has no form of this operator"; 2]);
    let dropouts = [on_x("Dropout"), Node::new("Dropout", &["x", "", "training"], &["y"])];
    assert_eq!(dropouts.map(|node| node.is_random()), [false, true]);
}

#[test]
fn one_expansion_serves_an_older_opset_and_both_engines() {
    let mish: fn(f32) -> f32 = |x| x * x.exp().ln_1p().tanh();
    let celu: fn(f32) -> f32 = |x| x.max(0.0) + (2.0 * ((x / 2.0).exp() - 1.0)).min(0.0);
    for (node, formula) in [(on_x("Mish"), mish), (on_x("Celu").with("alpha", 2.0), celu)] {
        let op = node.op.clone();
        let model = alone(node);
        let x = [-2.0, 0.0, 1.5];
        let feeds = named([("x", Tensor::f32s(&[3], x.to_vec()))]);
        let expected = named([("y", Tensor::f32s(&[3], x.map(formula).to_vec()))]);
        let mut older = model.clone();
        let for_rten = for_cpu(&model, &feeds);
        opset::convert(&mut older, 11).unwrap();
        assert_eq!(older.graph.nodes[..2], for_rten.graph.nodes[..2]);
        assert_close(&traced(&older, &feeds).outputs, &expected, 1e-6, &op);
        assert_close(&run_on_rten(&for_rten, &feeds, true), &expected, 1e-6, &op);
        assert_close(&run_lowered(&for_gpu(&model, &feeds).unwrap(), &feeds), &expected, 1e-6, &op);
    }
}
