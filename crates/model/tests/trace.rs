mod support;

use support::*;
use tensor::{DType, Tensor};
use workbench_model::graph::Node;
use workbench_model::trace::{TraceOptions, trace};
use workbench_model::{cost, file, npz};

#[test]
fn a_written_model_reads_back_the_same_and_gives_the_reference_outputs() {
    for name in ["zoo/bert", "zoo/bert-fp16", "zoo/llama-q4", "zoo/whisper-decoder-merged", "odd-files/local-function"]
    {
        let fixture = fixture(name);
        let copy = file::read(file::encode(&fixture.model).into()).unwrap();
        assert_eq!(copy.graph, fixture.model.graph, "{name}");
        let outputs = traced(&copy, &fixture.inputs).outputs;
        assert_close(&outputs, &fixture.outputs, fixture.tolerance, name);
        assert_eq!(npz::read(&npz::write(&outputs).unwrap()).unwrap(), outputs);
    }
}

#[test]
fn only_what_follows_from_shapes_is_constant() {
    let feeds = named([("mask", Tensor::i64s(&[1, 3], vec![1, 1, 0]))]);
    let nodes = vec![
        Node::new("Shape", &["mask"], &["shape"]),
        Node::new("Cast", &["mask"], &["flags"]).with("to", DType::Bool),
        Node::new("NonZero", &["flags"], &["where"]),
        Node::new("Shape", &["where"], &["count"]),
    ];
    let trace = traced(&model_of(nodes, &feeds, named([]), 17), &feeds);
    assert_eq!(trace.facts["shape"].constant.as_ref().unwrap().to_i64s(), [1, 3]);
    assert_eq!((trace.facts["flags"].dtype, &trace.facts["flags"].constant), (DType::Bool, &None));
    assert_eq!(trace.facts["count"].constant, None);
    assert_eq!(trace.inputs_that_decide_work(), ["mask"]);
}

#[test]
fn a_huge_inner_value_is_refused_before_it_is_allocated() {
    let feeds = named([("x", Tensor::f32s(&[1], vec![1.0]))]);
    let weights = named([("shape", Tensor::i64s(&[2], vec![100_000, 100_000]))]);
    let model = model_of(vec![Node::new("Expand", &["x", "shape"], &["y"])], &feeds, weights, 17);
    let obstacle = trace(&model, &feeds, &TraceOptions::default()).unwrap_err();
    assert!(obstacle.to_string().contains("limit on tensor size: 40.0 GB"), "{obstacle}");
}

#[test]
fn flops_count_a_multiply_add_as_two() {
    let fixture = fixture("odd-files/minus-one-axes");
    assert_eq!(cost::total_flops(&traced(&fixture.model, &fixture.inputs)), Some(2 * (4 * 6 * 6) * (3 * 3 * 3)));
}
