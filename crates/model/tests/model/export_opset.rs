//! Opset conversion on rten. `tests/onnx` holds each operator's rule to ONNX Runtime and the checker.

use rand::SeedableRng;
use rand_pcg::Pcg64;
use tensor::{DType, Tensor, Tensors};
use workbench_model::export::{bring_down, opset};
use workbench_model::file;
use workbench_model::graph::{Model, Node};
use workbench_model::rewrite::PassLog;

use crate::support::*;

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

fn relu_at(opset: i64) -> Model {
    let feeds = named([("x", Tensor::f32s(&[1], vec![0.0]))]);
    Model { ir_version: 14, ..model_of(vec![Node::new("Relu", &["x"], &["y"])], &feeds, Tensors::new(), opset) }
}

#[test]
fn a_file_has_the_lowest_ir_version_that_its_content_needs() {
    let written = |opset, change: fn(&mut Model)| {
        let mut model = relu_at(opset);
        change(&mut model);
        file::read(file::encode(&model).into()).unwrap().ir_version
    };
    assert_eq!([7, 17, 26, 29].map(|opset| written(opset, |_| ())), [4, 8, 13, 14]);
    assert_eq!(written(13, |model| _ = model.opsets.insert("ai.onnx.ml".into(), 5)), 10);
    assert_eq!(written(17, |model| model.graph.inputs[0].dtype = DType::I4), 10);
    assert_eq!(written(17, |model| model.graph.nodes[0].metadata.push(("scope".into(), "a".into()))), 10);
}

#[test]
fn only_an_opset_that_is_too_new_is_brought_down() {
    let brought_down = |mut model: Model| {
        let mut log = PassLog::default();
        let refusal = bring_down(&mut model, 26, &mut log).err().map(|obstacle| obstacle.to_string());
        (model.opset(), model.graph.nodes.len(), log.0.len(), refusal)
    };
    assert_eq!(brought_down(relu_at(17)), (17, 1, 0, None));
    assert_eq!(brought_down(relu_at(29)), (26, 1, 1, None));
    let mut model = relu_at(29);
    model.graph.nodes[0].op = "LogCumSumExp".into();
    let refusal = "LogCumSumExp (node \"y\"): it needs opset 29 or later";
    assert_eq!(brought_down(model), (29, 1, 0, Some(refusal.into())));
}
