//! The shapes that a source declares for its inner values, through its builds.

use contract::reports::Dim;
use contract::settings::Config;
use workbench_model::export::{self, Evaluation};
use workbench_model::graph::{Model, Node, ValueInfo};
use workbench_model::rewrite::PassLog;
use workbench_model::{file, inner_shapes};

use crate::support::*;

#[test]
fn a_build_declares_only_what_is_true_of_it() {
    for folder in ["zoo/convnext-dynamo", "zoo/bert-fp16", "zoo/bert-int8"] {
        let Fixture { model, inputs, .. } = fixture(folder);
        assert!(inner_shapes::are_believable(&model, Some(&traced(&model, &inputs))), "{folder}");
        for query in ["", "optimize=O3&opset=21", "dtype=fp32", "dtype=fp16", "dtype=int8&optimize=O2", "dtype=q4f16"] {
            let mut built = model.clone();
            let options = Config::from_query(query).0.export;
            if export::apply(&mut built, &options, Evaluation::Constants, &mut PassLog::default()).is_ok() {
                let built =
                    file::read(file::encode_chunks(&built, &inner_shapes::of_build(&built)).concat().into()).unwrap();
                let trace = traced(&built, &inputs);
                let declared = &built.graph.inner_values;
                assert!(declared.len() > 20 && inner_shapes::are_believable(&built, Some(&trace)), "{folder} {query}");
                assert!(declared.iter().all(|value| trace.facts[&value.name].dtype == value.dtype), "{folder} {query}");
            }
        }
    }
}

#[test]
fn shapes_from_before_an_edit_are_not_believed() {
    let feeds = named([("x", tensor::Tensor::f32s(&[2], vec![1.0, 2.0]))]);
    let believes = |input: Dim, inner: Dim| {
        let nodes = vec![Node::new("Neg", &["x"], &["inner"]), Node::new("Neg", &["inner"], &["y"])];
        let mut model = model_of(nodes, &feeds, Default::default(), 17);
        model.graph.inputs[0].shape = Some(vec![input]);
        model.graph.inner_values =
            [ValueInfo { name: "inner".into(), shape: Some(vec![inner]), ..model.graph.inputs[0].clone() }].into();
        inner_shapes::are_believable(&model, Some(&traced(&model, &feeds)))
    };
    let free = || Dim::Named("batch".into());
    assert!(believes(free(), free()) && believes(Dim::Fixed(2), Dim::Fixed(2)));
    assert!(!believes(Dim::Fixed(2), Dim::Fixed(1)) && !believes(free(), Dim::Fixed(2)));
}

#[test]
fn a_branch_declares_its_own() {
    let mut model = fixture("zoo/whisper-decoder-merged").model;
    let branch = model.graph.nodes.iter_mut().flat_map(Node::subgraphs_mut).last().unwrap();
    branch.inner_values = [ValueInfo::fixed(branch.nodes[0].output(0), tensor::DType::F32, &[7])].into();
    let declared =
        |model: &Model| Vec::from_iter(model.graph.all_graphs().into_iter().map(|own| own.inner_values.len()));
    let written = file::read(file::encode_chunks(&model, &inner_shapes::of_build(&model)).concat().into()).unwrap();
    assert_eq!(declared(&written), declared(&model));
}
