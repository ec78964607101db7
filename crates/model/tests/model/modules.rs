//! Module trees of exported models, and the modules cut out of them.

use contract::reports::{ModuleTree, Naming};
use tensor::{DType, Tensor, Tensors};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::modules::{Cut, CutError, Cutter, tree};
use workbench_model::trace::{TraceOptions, trace};
use workbench_model::{cost, file};

use crate::support::*;

fn traced_tree(name: &str) -> ModuleTree {
    let Fixture { model, inputs, .. } = fixture(&format!("zoo/{name}"));
    tree(&model, Some(&traced(&model, &inputs)))
}

fn paths(tree: &ModuleTree) -> Vec<String> {
    tree.parts().iter().map(|module| module.path.clone()).collect()
}

/// The children of `path`, without the part of their paths that they share with it.
fn children(tree: &ModuleTree, path: &str) -> String {
    let inside = tree.modules.iter().filter(|module| module.parent == tree.index_of(path));
    inside.map(|module| module.path.strip_prefix(path).unwrap().trim_start_matches('.')).collect::<Vec<_>>().join(" ")
}

fn keeping(model: &Model, feeds: &Tensors, keep: &[String]) -> Tensors {
    trace(model, feeds, &TraceOptions { fixed: &["use_cache_branch".into()], keep, ..TraceOptions::default() })
        .unwrap()
        .kept
}

fn cut(model: &Model, feeds: &Tensors, path: &str) -> Result<Cut, CutError> {
    let trace = traced(model, feeds);
    let cutter = Cutter::new(model, &trace);
    cutter.cut(path, &keeping(model, feeds, &cutter.boundary(&[path.into()])))
}

fn node(name: &str, op: &str, inputs: &[&str], output: &str) -> Node {
    Node { name: name.into(), ..Node::new(op, inputs, &[output]) }
}

fn x() -> Tensors {
    named([("x", Tensor::f32s(&[2], vec![1.0, -2.0]))])
}

/// One `Neg` after another, under these names.
fn chain(names: &[&str]) -> Model {
    let value = |at: usize| if at == 0 { "x".into() } else { format!("v{at}") };
    let nodes = names.iter().enumerate().map(|(at, name)| node(name, "Neg", &[&value(at)], &value(at + 1)));
    model_of(nodes.collect(), &x(), Tensors::new(), 17)
}

#[test]
fn torchscript_exports_give_pytorchs_paths() {
    let bert = traced_tree("bert");
    assert_eq!(children(&bert, ""), "embeddings (own) encoder");
    assert_eq!(children(&bert, "encoder"), "layer.0 layer.1 layer.2");
    assert_eq!(children(&bert, "encoder.layer.1"), "attention intermediate output");
    assert_eq!(children(&bert, "encoder.layer.1.attention.self"), "query key value (own)");

    let resnet = traced_tree("resnet");
    assert_eq!(children(&resnet, "resnet"), "embedder encoder pooler");
    assert_eq!(children(&resnet, "resnet.encoder.stages.1.layers.0"), "layer shortcut (own) activation");
    assert_eq!(children(&resnet, "resnet.encoder.stages.1.layers.0.layer"), "0 1 2");
    assert_eq!(children(&traced_tree("mobilenetv2-opset13"), "blocks.1"), "0 1");
}

#[test]
fn dynamo_exports_give_paths_and_classes() {
    let tree = traced_tree("convnext-dynamo");
    assert_eq!(tree.naming, Naming::NodeMetadata);
    assert_eq!(children(&tree, "stages.1.blocks.0"), "conv_dw norm mlp (own)");
    assert_eq!(tree.select("ConvNeXtBlock").unwrap(), tree.select("stages.*.blocks.*").unwrap());
    assert_eq!(tree.select("ConvNeXtBlock").unwrap()[0], "stages.0.blocks.0");
}

#[test]
fn a_merged_decoder_is_read_inside_the_branch_taken() {
    let tree = traced_tree("whisper-decoder-merged");
    assert_eq!(children(&tree, ""), "model proj_out");
    let layer = "self_attn_layer_norm self_attn encoder_attn_layer_norm encoder_attn final_layer_norm fc1";
    assert_eq!(children(&tree, "model.decoder.layers.1"), format!("{layer} activation_fn fc2 (own)"));
    let module = |path| &tree.modules[tree.index_of(path).unwrap()];
    assert_eq!(module("model.decoder.layers.1.fc1").nodes, 2);
    // The tied weight's `Transpose` has no scope.
    assert!(module("proj_out").operators.keys().eq(["MatMul", "Transpose"]));
}

#[test]
fn tensorflow_scopes_and_repeated_calls_are_read() {
    let keras = ["StatefulPartitionedCall/net/dense/MatMul", "Cast__12", "net/dense_1/Relu;net/dense_1/BiasAdd"];
    let tree = tree(&chain(&keras), None);
    assert_eq!(paths(&tree), ["net", "net.dense", "net.dense_1"]);
    assert_eq!(tree.modules[3].nodes, 2);

    let torch = chain(&["/relu/Neg", "/body/body.0/Neg", "/relu_1/Neg", "/body.0/Neg", "output_cast"]);
    assert_eq!(paths(&self::tree(&torch, None)), ["relu", "body", "body.0", "relu_1", "body.0@5"]);
}

#[test]
fn a_quantized_layer_holds_its_own_quantization() {
    let tree = traced_tree("bert-int8");
    let quantizes = |path| tree.modules[tree.index_of(path).unwrap()].operators.contains_key("DynamicQuantizeLinear");
    assert!(quantizes("encoder.layer.0.intermediate.dense") && !quantizes("embeddings"));
}

#[test]
fn a_model_with_no_names_is_split_at_its_narrow_points() {
    let blocks_with = |name: &str, op: &str| {
        let Fixture { mut model, .. } = fixture(name);
        model.graph.for_each_graph(&mut |graph| graph.nodes.iter_mut().for_each(|node| node.name.clear()));
        let tree = tree(&model, None);
        assert_eq!(tree.naming, Naming::NarrowPoints);
        tree.parts().iter().map(|block| block.operators.get(op).map_or(0, |op| op.nodes)).collect::<Vec<_>>()
    };
    // The stem, four bottlenecks and the head.
    assert_eq!(blocks_with("zoo/resnet", "Conv"), [1, 4, 3, 4, 3, 0]);
    // The embeddings, then attention and feed-forward in turn, though the mask reaches every layer.
    assert_eq!(blocks_with("zoo/bert", "MatMul").into_iter().filter(|&n| n > 0).collect::<Vec<_>>(), [6, 2].repeat(3));
    assert_eq!(paths(&tree(&chain(&["", ""]), None)), ["block.0", "block.1"]);
}

#[test]
fn children_account_for_everything_in_their_parent() {
    for name in fixtures_in("zoo") {
        let Fixture { model, inputs, .. } = fixture(&name);
        let trace = traced(&model, &inputs);
        let with_trace = tree(&model, Some(&trace));
        assert_eq!(paths(&with_trace), paths(&tree(&model, None)), "{name}");
        assert_eq!(with_trace.modules[0].flops, cost::total_flops(&trace), "{name}");
        let figures = |at: &usize| {
            let module = &with_trace.modules[*at];
            [module.nodes as u64, module.parameters, module.flops.unwrap()]
        };
        for (parent, children) in with_trace.children().iter().enumerate().filter(|(_, inner)| !inner.is_empty()) {
            let sum = [0, 1, 2].map(|figure| children.iter().map(|at| figures(at)[figure]).sum::<u64>());
            assert_eq!(sum, figures(&parent), "{name}: {}", with_trace.modules[parent].path);
        }
    }
}

#[test]
fn every_module_computes_alone_what_it_did_in_the_model() {
    for name in fixtures_in("zoo") {
        let Fixture { model, inputs, tolerance, .. } = fixture(&name);
        let trace = traced(&model, &inputs);
        let tree = tree(&model, Some(&trace));
        let cutter = Cutter::new(&model, &trace);
        let kept = keeping(&model, &inputs, &cutter.boundary(&paths(&tree)));
        let everything = keeping(&model, &inputs, &trace.facts.keys().cloned().collect::<Vec<_>>());
        for module in tree.parts() {
            let what = format!("{name}: {}", module.path);
            let cut = cutter.cut(&module.path, &kept);
            assert_eq!(cut.as_ref().err(), module.idle.then_some(&CutError::NothingToTime), "{what}");
            let Ok(Cut { model, feeds }) = cut else { continue };
            let reread = file::read(file::encode(&model).into()).unwrap();
            let alone = traced(&reread, &feeds);
            let names = alone.outputs.keys();
            let expected = names.map(|name| (name.clone(), everything[name].clone())).collect();
            assert_close(&alone.outputs, &expected, tolerance, &what);
            assert_eq!(cost::total_flops(&alone), module.flops, "{what}");
        }
    }
}

#[test]
fn a_layer_is_fed_its_mask_and_shares_its_weights() {
    let Fixture { model, inputs, .. } = fixture("zoo/bert");
    let Cut { model: layer, feeds } = cut(&model, &inputs, "encoder.layer.1").unwrap();
    let mut ranks: Vec<_> = feeds.values().map(|feed| (feed.shape.len(), feed.dtype)).collect();
    ranks.sort_by_key(|&(rank, _)| rank);
    assert_eq!(ranks, [(3, DType::F32), (4, DType::F32)]);
    assert_eq!(layer.graph.outputs.len(), 1);
    let bias = |model: &Model| model.graph.weights["encoder.layer.1.intermediate.dense.bias"].data.as_ptr();
    assert_eq!(bias(&layer), bias(&model));
}

#[test]
fn a_branch_that_values_choose_is_never_built_in() {
    let with_branches_in = |scope: &str| {
        let branch = |op: &str| Graph {
            nodes: vec![node(&format!("{scope}/{op}"), op, &["x"], op)],
            outputs: vec![ValueInfo::fixed(op, DType::F32, &[2])],
            ..Graph::default()
        };
        let nodes = vec![
            node("/gate/ReduceMax", "ReduceMax", &["x"], "top"),
            node("/gate/Cast", "Cast", &["top"], "any").with("to", DType::Bool),
            node("/gate/If", "If", &["any"], "y").with("then_branch", branch("Neg")).with("else_branch", branch("Abs")),
            node("/head/Relu", "Relu", &["y"], "z"),
        ];
        model_of(nodes, &x(), Tensors::new(), 17)
    };
    let whole = cut(&with_branches_in("/gate"), &x(), "gate").unwrap();
    assert_eq!(whole.model.graph.nodes.last().unwrap().op, "If");

    let opened = with_branches_in("/gate/expert");
    assert_eq!(cut(&opened, &x(), "gate").err(), Some(CutError::SpansAChoice("/gate/If".into())));
    assert_eq!(cut(&opened, &x(), "tail").err(), Some(CutError::NoSuchModule("tail".into())));
    assert_eq!(cut(&opened, &x(), "gate.expert").unwrap().model.graph.nodes[0].op, "Neg");
    assert_eq!(cut(&opened, &x(), "head").unwrap().feeds["Neg"].to_f32s(), [-1.0, 2.0]);
}

#[test]
fn a_sequence_at_the_boundary_is_refused_by_name() {
    let nodes = vec![
        node("/split/SplitToSequence", "SplitToSequence", &["x"], "pieces"),
        node("/join/ConcatFromSequence", "ConcatFromSequence", &["pieces"], "y").with("axis", 0),
    ];
    let model = model_of(nodes, &x(), Tensors::new(), 17);
    for path in ["split", "join"] {
        assert!(
            cut(&model, &x(), path).err().unwrap().to_string().starts_with("pieces crosses its boundary"),
            "{path}"
        );
    }
}
