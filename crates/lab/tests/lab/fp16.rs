//! An fp16 build must be right in fp16's own arithmetic, on every example.

use contract::reports::{Dim, WarningKind};
use model::export::emulating_fp16;
use model::file;
use model::graph::{Graph, Model, Node, ValueInfo};
use tensor::{DType, Tensor, Tensors};
use workbench_lab::LocalFile;

use crate::fake::Setup;
use crate::fixtures::*;

fn input(scale: f32) -> Tensors {
    Tensors::from([("x".into(), Tensor::f32s(&[1, 2], vec![scale, -0.3 * scale + 1.0]))])
}

/// Its first product is a thousand times its input, and its second brings that back.
fn magnifier() -> LocalFile {
    let port = |name: &str| ValueInfo {
        shape: Some(vec![Dim::Fixed(1), Dim::Fixed(2)]),
        ..ValueInfo::fixed(name, DType::F32, &[])
    };
    let times = |gain: f32| Tensor::f32s(&[2, 2], vec![gain, 0.5 * gain, 0.0, gain]);
    let graph = Graph {
        nodes: vec![
            Node::new("MatMul", &["x", "up"], &["large"]),
            Node::new("MatMul", &["large", "down"], &["small"]),
            Node::new("MatMul", &["small", "same"], &["y"]),
        ],
        weights: [("up", 1000.0), ("down", 0.001), ("same", 1.0)].map(|(name, gain)| (name.into(), times(gain))).into(),
        inputs: vec![port("x")],
        outputs: vec![port("y")],
        ..Graph::default()
    };
    file("model.onnx", file::encode(&Model::new(graph, 17)))
}

fn with_examples(mut models: Vec<LocalFile>, scales: &[f32]) -> Vec<LocalFile> {
    models.extend(scales.iter().enumerate().map(|(at, &scale)| npz(&format!("{at}.npz"), &input(scale))));
    models
}

fn overflows(built: bytes::Bytes) -> bool {
    let emulated = emulating_fp16(&file::read(built).unwrap()).unwrap();
    let outputs = model::trace::trace(&emulated, &input(100.0), &Default::default()).unwrap().outputs;
    !outputs[0].to_f32s().into_iter().all(f32::is_finite)
}

#[test]
fn what_overflows_on_any_example_stays_in_fp32_and_the_rest_does_not() {
    for (missing_role, scales) in [("", &[1.0, 2.0, 100.0][..]), ("onnxruntime", &[1.0, 100.0]), ("", &[100.0])] {
        let finished =
            Dropped::on(Setup { missing_role, ..Setup::default() }, with_examples(vec![magnifier()], scales))
                .run("dtype=fp16");
        let report = report_of(&finished);
        let quality = report.quality.as_ref().unwrap();
        assert!(
            quality.emulates_fp16 && quality.worst.unwrap() > 0.999 && !overflows(built_model(&finished)),
            "{quality:?}"
        );
        let notes = Vec::from_iter(report.build.passes.iter().flat_map(|pass| &pass.note));
        assert!(notes.iter().any(|note| note.starts_with("2 of the nodes stay fp32")), "{notes:?}");
        assert_eq!(report.warning(WarningKind::Fp16Overflow), None);
    }
}

#[test]
fn a_build_from_easier_examples_is_not_reused_and_as_a_file_it_fails_on_the_hard_one() {
    let easy = Dropped::briefly(with_examples(vec![magnifier()], &[1.0, 2.0]));
    let built = built_model(&easy.run("dtype=fp16"));
    assert!(overflows(built.clone()));
    assert!(!overflows(built_model(&easy.with([npz("2.npz", &input(100.0))]).run("dtype=fp16"))));

    let both = with_examples(vec![magnifier(), file("half.onnx", built)], &[1.0, 2.0, 100.0]);
    let sweep = Dropped::briefly(both).sweep("job=compare&against=file%3Dhalf.onnx&min-agreement=0.99");
    let worst = sweep.cells[1].quality().unwrap().worst_examples[0];
    assert_eq!((worst.index, worst.agreement, sweep.gates[0].passed), (2, 0.0, false));
}

#[test]
fn synthetic_inputs_and_whole_workloads_are_judged_with_its_rounding_too() {
    let generation = "job=generate&max-new-tokens=4&prompt=A cat.&dtype=fp16";
    let cases = [
        (dropped(&[BERT]), "dtype=q4f16"),
        (dropped(&["workloads/t5"]), generation),
        (dropped(&["workloads/detector", SOUND]), "job=stream&dtype=fp16"),
    ];
    for (drop, query) in cases {
        let quality = drop.quality(query);
        assert!(quality.emulates_fp16 && quality.agreement.unwrap() > 0.7, "{query}: {quality:?}");
    }
}
