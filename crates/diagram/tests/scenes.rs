use std::path::Path;

use contract::protocol::diagram::*;
use contract::reports::OperatorTime;
use model::graph::{Graph, Model, Node, ValueInfo};
use pollster::block_on;
use workbench_diagram::Diagram;

fn fixture(path: &str) -> Model {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path).join("model.onnx");
    model::file::read(std::fs::read(path).unwrap().into()).unwrap()
}

fn diagram(model: &Model) -> Diagram {
    let mut diagram = Diagram::default();
    let outline = model::outline::outline(model, None, None);
    block_on(diagram.take_outline(TakeOutline, vec![serde_json::to_vec(&outline).unwrap().into()])).unwrap();
    diagram
}

fn scene(diagram: &mut Diagram, open: Option<Vec<Key>>, reveal: Option<Key>) -> Scene {
    block_on(diagram.lay_out(LayOut { open, reveal }, vec![])).unwrap().value
}

fn all_open(diagram: &mut Diagram) -> Scene {
    let mut now = scene(diagram, None, None);
    while now.items.iter().any(|item| item.form == Form::Closed) {
        now = scene(diagram, Some(now.items.iter().map(|item| item.key.clone()).collect()), None);
    }
    now
}

fn titles(scene: &Scene, form: Form) -> Vec<&str> {
    scene.items.iter().filter(|item| item.form == form).map(|item| item.title.as_str()).collect()
}

/// With no names, and each node reading the last.
fn chain(length: usize) -> Model {
    let link = |at: usize| Node::new(["Conv", "Relu"][at % 2], &[&format!("v{at}")], &[&format!("v{}", at + 1)]);
    let port = |at: usize| vec![ValueInfo { name: format!("v{at}"), ..ValueInfo::default() }];
    let mut graph =
        Graph { nodes: (0..length).map(link).collect(), inputs: port(0), outputs: port(length), ..Graph::default() };
    model::provenance::mark_as_source(&mut graph);
    Model::new(graph, 17)
}

#[test]
fn it_starts_at_the_layers_with_the_models_inputs_and_outputs() {
    let first = scene(&mut diagram(&fixture("zoo/bert")), None, None);
    assert_eq!(titles(&first, Form::Open), ["encoder"]);
    let closed = titles(&first, Form::Closed);
    assert!(["embeddings", "layer.0", "layer.2"].iter().all(|name| closed.contains(name)), "{closed:?}");
    assert!(titles(&first, Form::Port).contains(&"input_ids  batch_size × sequence_length"));
}

#[test]
fn a_cache_is_one_port_and_the_logits_are_another() {
    let first = scene(&mut diagram(&fixture("zoo/gpt2")), None, None);
    let ports = titles(&first, Form::Port);
    assert!(ports.contains(&"4 × present") && ports.iter().any(|title| title.starts_with("logits  ")), "{ports:?}");
}

#[test]
fn layers_that_all_read_one_mask_stand_in_a_column() {
    let layer = |at: usize| {
        let node = |op: &str, inputs: &[&str], output: String| Node {
            name: format!("/layer.{at}/{op}"),
            ..Node::new(op, inputs, &[&output])
        };
        [
            node("Add", &[&format!("v{at}"), "mask"], format!("sum{at}")),
            node("Relu", &[&format!("sum{at}")], format!("v{}", at + 1)),
        ]
    };
    let mut model = chain(24);
    model.graph.nodes = (0..24).flat_map(layer).collect();
    model::provenance::mark_as_source(&mut model.graph);
    let Scene { width, edges, .. } = scene(&mut diagram(&model), None, None);
    assert!(width < 250.0 && edges.len() == 25 + 24, "{width}, {}", edges.len());
}

#[test]
fn every_node_can_be_reached_and_no_two_boxes_overlap() {
    for name in ["zoo/bert-int8", "zoo/resnet", "zoo/mobilenetv2-opset13", "field/scan", "odd-files/markup-names"] {
        let model = fixture(name);
        let Scene { items, width, height, .. } = all_open(&mut diagram(&model));
        assert_eq!(items.iter().filter(|item| item.form == Form::Node).count(), model.graph.size().nodes, "{name}");
        let corners = |rect: Rect| (rect.x, rect.y, rect.x + rect.width, rect.y + rect.height);
        for (at, item) in items.iter().enumerate() {
            let own = corners(item.rect);
            let outer = item.parent.map_or((0.0, 0.0, width, height), |at| corners(items[at].rect));
            assert!(own.0 >= outer.0 && own.1 >= outer.1 && own.2 <= outer.2 && own.3 <= outer.3, "{name}: {item:?}");
            let mut siblings =
                items[..at].iter().filter(|other| other.parent == item.parent).map(|other| corners(other.rect));
            assert!(siblings.all(|b| own.2 <= b.0 || b.2 <= own.0 || own.3 <= b.1 || b.3 <= own.1), "{name}: {item:?}");
        }
    }
}

#[test]
fn any_node_of_a_long_nameless_graph_shows_among_few_boxes_that_say_what_they_hold() {
    let mut diagram = diagram(&chain(5000));
    let found = block_on(diagram.find(Find("V4321".into()), vec![])).unwrap().value;
    assert_eq!(found, Found { first: vec![Key::Node("v4321".into())], count: 1 });
    let shown = scene(&mut diagram, None, found.first.first().cloned());
    assert!(shown.items.len() < 100 && shown.items.iter().any(|item| item.key == found.first[0]));
    assert!(shown.items.iter().any(|item| item.caption == "100 Conv, 100 Relu" && item.title == "block.0 … block.99"));
    assert_eq!(block_on(diagram.find(Find("relu".into()), vec![])).unwrap().value.count, 2500);
}

#[test]
fn a_fused_kernels_time_counts_once_and_each_of_its_nodes_leads_to_it() {
    let mut diagram = diagram(&fixture("zoo/bert"));
    let [product, bias] = ["MatMul", "Add"].map(|op| format!("/encoder/layer.1/output/dense/{op}"));
    let fused = OperatorTime {
        name: product.clone(),
        sources: vec![product, bias.clone()],
        ms: 3.0,
        ..OperatorTime::default()
    };
    block_on(diagram.overlay(Overlay { operators: vec![OperatorTime::default(), fused], errors: vec![] }, vec![]))
        .unwrap();
    let first = scene(&mut diagram, None, None);
    let timed = first.items.iter().filter_map(|item| Some((item.title.as_str(), item.figures.ms?)));
    assert_eq!(Vec::from_iter(timed), [("encoder", 3.0), ("layer.1", 3.0)]);
    let details = block_on(diagram.describe(Describe(Key::Node(bias)), vec![])).unwrap().value;
    assert_eq!(details.operators, [1]);
    assert!(details.facts.iter().any(|(_, fact)| fact.ends_with("32, a weight of 128 B")), "{details:?}");
}

#[test]
fn a_node_that_no_engine_has_is_marked() {
    let all = all_open(&mut diagram(&fixture("odd-files/unknown-operator")));
    let blocking = all.items.iter().filter(|item| item.form == Form::Node && item.figures.blocking > 0);
    assert!(matches!(&Vec::from_iter(blocking)[..], [one] if one.title.contains("Sparkle")));
}
