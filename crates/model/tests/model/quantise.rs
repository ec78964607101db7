//! Which weights each quantised build rounds, and which it spares.

use contract::settings::{BuildOptions, KeepAs, Optimize, Precision};
use tensor::{DType, Tensor};
use workbench_model::export::{self, Evaluation, ExportError, Guidance};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::modules::Kept;
use workbench_model::rewrite::PassLog;

use crate::support::*;

fn build(source: &Model, dtype: Precision, keep: Option<&str>, keep_as: KeepAs) -> Result<Model, ExportError> {
    let mut model = source.clone();
    let mut log = PassLog::default();
    let export = BuildOptions { optimize: Optimize::None, dtype, keep_as, ..BuildOptions::default() };
    let guidance = Guidance { kept: Kept::of(source, keep).unwrap(), ranges: None, ..Guidance::default() };
    export::prepare(&mut model, &export, Evaluation::Constants, &mut log)?.narrow(&mut model, &guidance, &mut log)?;
    Ok(model)
}

/// The elements of the weights of that type that are no vectors, in every branch.
fn in_matrices(model: &Model, dtype: DType) -> usize {
    let weights = model.graph.all_graphs().into_iter().flat_map(|graph| graph.weights.values());
    let is_matrix = |weight: &&Tensor| weight.shape.iter().filter(|&&size| size > 1).count() > 1;
    weights.filter(is_matrix).filter(|weight| weight.dtype == dtype).map(Tensor::len).sum()
}

#[test]
fn tables_tied_heads_convolutions_and_branches_are_stored_in_8_bits_and_once() {
    for name in ["bert", "gpt2", "resnet", "wav2vec2", "whisper-decoder-merged"] {
        let source = fixture(&format!("zoo/{name}")).model;
        let before = in_matrices(&source, DType::F32);
        for dtype in [Precision::Int8, Precision::Int8Weights] {
            let built = build(&source, dtype, None, KeepAs::Source).unwrap();
            let [floats, codes] = [DType::F32, DType::I8].map(|dtype| in_matrices(&built, dtype));
            assert!(
                floats < before / 4 && floats + codes <= before * 101 / 100,
                "{name} {dtype}: {floats} + {codes} of {before}"
            );
        }
    }
}

#[test]
fn what_is_kept_is_exact_or_in_8_bits_and_keeping_all_is_refused() {
    let source = fixture("zoo/bert").model;
    let products = |model: &Model| model.graph.all_nodes().filter(|node| node.op.ends_with("MatMulNBits")).count();
    let [whole, exact, in_bytes] = [
        (None, KeepAs::Source),
        (Some("encoder.layer.1"), KeepAs::Source),
        (Some("encoder.layer.1"), KeepAs::Int8Weights),
    ]
    .map(|(keep, keep_as)| build(&source, Precision::Q4, keep, keep_as).unwrap());
    assert_eq!([&whole, &exact, &in_bytes].map(products), [18, 12, 12]);
    let layer = 4 * 32 * 32 + 2 * 32 * 64;
    assert_eq!(in_matrices(&exact, DType::F32), in_matrices(&whole, DType::F32) + layer);
    assert_eq!(in_matrices(&in_bytes, DType::I8), in_matrices(&whole, DType::I8) + layer);
    assert_eq!(
        build(&source, Precision::Q4, Some("**"), KeepAs::Source).err(),
        Some(ExportError::AllKept(Precision::Q4))
    );
}

#[test]
fn masks_rotary_tables_and_anchors_stay_exact() {
    const SIDE: usize = 80;
    let matrix = |value: fn(usize) -> f32| Tensor::f32s(&[SIDE, SIDE], (0..SIDE * SIDE).map(value).collect());
    let learnt = matrix(|at| (at as f32).sin());
    let weights = [
        ("first", learnt.clone()),
        ("mask", matrix(|at| if at % SIDE > at / SIDE { -10_000.0 } else { 0.0 })),
        ("cosines", matrix(|at| (at as f32).cos())),
        ("last", matrix(|at| (at as f32 * 0.7).sin())),
        ("anchors", matrix(|at| at as f32 * 0.013)),
    ];
    let steps = [
        ("MatMul", "x", "first", "a"),
        ("Add", "a", "mask", "b"),
        ("Mul", "b", "cosines", "c"),
        ("MatMul", "c", "last", "d"),
        ("Add", "d", "anchors", "y"),
    ];
    let [x, y] = ["x", "y"].map(|name| vec![ValueInfo::fixed(name, DType::F32, &[SIDE, SIDE])]);
    let graph = Graph {
        nodes: steps.map(|(op, a, b, output)| Node::new(op, &[a, b], &[output])).into(),
        weights: weights.map(|(name, weight)| (name.to_string(), weight)).into(),
        inputs: x,
        outputs: y,
        ..Graph::default()
    };
    let built = build(&Model::new(graph, 17), Precision::Int8, None, KeepAs::Source).unwrap();
    let is_exact = |name: &str| built.graph.weights.get(name).is_some_and(|weight| weight.dtype == DType::F32);
    assert_eq!(["first", "mask", "cosines", "last", "anchors"].map(is_exact), [false, true, true, false, true]);
}
