//! Our own kernels on the CPU: which layers they take, and that they change no answer.

use contract::settings::Kernels;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use runner::plan::Kind;
use runner::{Engine, LoadOptions};
use tensor::{DType, Tensor, Tensors};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::lower::cpu as for_cpu;
use workbench_model::lower::segments::Segmented;
use workbench_model::rewrite::PassLog;

use crate::support::{Fixture, assert_close, fixture, fixtures_in, model_of, named, noise, traced};

/// With the words for the layers that are ours.
fn matched(model: &Model, feeds: &Tensors, kernels: Kernels) -> (Segmented, String) {
    let trace = for_cpu::needs_shapes(model).then(|| traced(model, feeds));
    let mut log = PassLog::default();
    let segmented = for_cpu::segmented(model, trace.as_ref(), kernels, &mut log).unwrap();
    (segmented, log.0.pop().and_then(|pass| pass.note).unwrap_or_default())
}

fn lowered(model: &Model, feeds: &Tensors, kernels: Kernels) -> Segmented {
    matched(model, feeds, kernels).0
}

fn run(segmented: &Segmented, feeds: &Tensors) -> Result<Tensors, runner::EngineError> {
    let mut engine = cpu::load(segmented.encode().concat(), &LoadOptions::default(), || 0.0)?;
    feeds.iter().try_for_each(|(name, feed)| engine.feed(name, feed))?;
    pollster::block_on(engine.run())?;
    engine.outputs().into_iter().map(|name| Ok((name.clone(), pollster::block_on(engine.read(&name))?))).collect()
}

#[test]
fn our_kernels_take_every_layer_that_is_theirs_and_change_no_answer() {
    let mut tuned = Vec::new();
    for name in ["zoo", "architectures", "operators", "odd-files"].into_iter().flat_map(fixtures_in) {
        let Fixture { model, inputs, outputs, tolerance } = fixture(&name);
        let segmented = lowered(&model, &inputs, Kernels::Tuned);
        assert_close(&run(&segmented, &inputs).unwrap(), &outputs, tolerance, &name);
        assert_eq!(lowered(&model, &inputs, Kernels::Stock).segments.len(), 1);
        let is_theirs = |node: &&Node| {
            let filters = model.graph.weights.get(node.input(1)).map(|filters| &filters.shape[..]);
            let groups = node.int("group").filter(|&groups| groups > 1 && node.op == "Conv");
            node.op == "MatMulInteger"
                || groups.zip(filters).is_some_and(|(groups, shape)| shape[..2] == [groups as usize, 1])
        };
        assert!(segmented.count(Kind::Tuned) >= model.graph.nodes.iter().filter(is_theirs).count(), "{name}");
        tuned.extend((segmented.count(Kind::Tuned) > 0).then_some(name));
    }
    assert!(
        ["zoo/bert-int8", "zoo/mobilenetv2-opset13"].iter().all(|name| tuned.contains(&name.to_string())),
        "{tuned:?}"
    );
}

#[test]
fn a_layer_leaves_out_what_another_node_needs_and_refuses_an_input_that_does_not_fit() {
    let mut rng = Pcg64::seed_from_u64(0);
    let feeds = named([("x", noise(&mut rng, &[1, 3, 6]))]);
    let conv =
        |input, output| Node::new("Conv", &[input, "w"], &[output]).with("group", 3).with("kernel_shape", vec![2]);
    let nodes = vec![
        Node::new("Relu", &["x"], &["shared"]),
        conv("shared", "shown"),
        Node::new("Relu", &["shown"], &["between"]),
        conv("between", "a"),
        Node::new("Relu", &["a"], &["b"]),
        conv("b", "c"),
        Node::new("Add", &["c", "along"], &["d"]),
        Node::new("Concat", &["d", "shared"], &["y"]).with("axis", 2),
    ];
    let mut model =
        model_of(nodes, &feeds, named([("w", noise(&mut rng, &[3, 1, 2])), ("along", noise(&mut rng, &[3]))]), 17);
    model
        .graph
        .outputs
        .extend(["shown", "x", "along"].map(|name| ValueInfo { name: name.into(), ..ValueInfo::default() }));
    model.graph.inputs[0].shape = None;
    let segmented = lowered(&model, &feeds, Kernels::Tuned);
    assert_eq!(segmented.count(Kind::Tuned), 3);
    assert_close(&run(&segmented, &feeds).unwrap(), &traced(&model, &feeds).outputs, 1e-6, "tuned");
    for shape in [&[1, 4, 6][..], &[1, 3, 1], &[3]] {
        let error = run(&segmented, &named([("x", noise(&mut rng, shape))])).unwrap_err();
        assert_eq!(error.to_string(), format!("a convolution of 3 channels cannot take a tensor of shape {shape:?}"));
    }
}

/// Each line is an operator, its inputs, and after `>` its outputs. `key=number` is an attribute.
fn nodes(lines: &str) -> Vec<Node> {
    let node = |line: &str| {
        let (op, rest) = line.trim().split_once(' ').unwrap();
        let (inputs, outputs) = rest.split_once('>').unwrap();
        let (attributes, outputs): (Vec<_>, Vec<_>) = outputs.split_whitespace().partition(|word| word.contains('='));
        let node = Node::new(op, &Vec::from_iter(inputs.split_whitespace()), &outputs);
        attributes.iter().filter_map(|own| own.split_once('=')).fold(node, |node, (key, value)| {
            match value.parse::<i64>() {
                Ok(number) => node.with(key, number),
                Err(_) => node.with(key, Vec::from_iter(value.split(',').map(|number| number.parse::<i64>().unwrap()))),
            }
        })
    };
    lines.split(';').map(node).collect()
}

fn assert_matches(model: &Model, feeds: &Tensors, words: &str, tolerance: f64) -> Segmented {
    let (segmented, found) = matched(model, feeds, Kernels::Tuned);
    assert_eq!(found, words);
    assert_close(&run(&segmented, feeds).unwrap(), &traced(model, feeds).outputs, tolerance, words);
    segmented
}

const IMAGES: &str = "Conv x w > a kernel_shape=2,2; Split a > b c axis=1; MaxPool b > d kernel_shape=3,3 pads=1,1,1,1; Add c d > e; \
    Concat e b c > f axis=1; GlobalAveragePool f > g; Mul f g > y";

#[test]
fn an_image_stays_with_our_kernels_through_the_light_layers() {
    let mut rng = Pcg64::seed_from_u64(1);
    let feeds = named([("x", noise(&mut rng, &[2, 3, 9, 7]))]);
    let nodes = nodes(IMAGES);
    let model = model_of(nodes, &feeds, named([("w", noise(&mut rng, &[10, 3, 2, 2]))]), 17);
    let segmented = assert_matches(&model, &feeds, "1 convolution, 5 elementwise layers, 1 pool", 1e-5);
    assert_eq!(segmented.count(Kind::Rten), 0);
}

#[test]
fn a_quantised_image_stays_in_eight_bits() {
    let mut rng = Pcg64::seed_from_u64(2);
    let feeds = named([("x", noise(&mut rng, &[1, 3, 9, 7]))]);
    let rounded = |node: Node| {
        let floats = Node { outputs: node.outputs.iter().map(|name| format!("{name}.")).collect(), ..node.clone() };
        let pair = |name: &String| {
            nodes(&format!(
                "QuantizeLinear {name}. scale zero > {name}.q; DequantizeLinear {name}.q scale zero > {name}"
            ))
        };
        [floats].into_iter().chain(node.outputs.iter().flat_map(pair)).collect::<Vec<_>>()
    };
    let lines = format!(
        "Identity x > z; {}",
        IMAGES.replace("x w > a kernel_shape=2,2;", "z w > h; Sigmoid h > s; Mul h s > a;")
    );
    let all = nodes("DequantizeLinear codes step > w").into_iter().chain(nodes(&lines).into_iter().flat_map(rounded));
    let codes = Tensor::from_f64s(DType::I8, &[10, 3, 2, 2], (0..120).map(|at| f64::from(at * 37 % 255 - 127)));
    let numbers = [("scale", DType::F32, 0.0213), ("step", DType::F32, 0.007), ("zero", DType::I8, -3.0)];
    let mut weights = named(numbers.map(|(name, dtype, value)| (name, Tensor::scalar(dtype, value))));
    weights.insert("codes".into(), codes);
    let model = model_of(all.collect(), &feeds, weights, 17);
    let segmented = assert_matches(&model, &feeds, "7 elementwise layers, 1 int8 convolution, 1 pool", 1e-6);
    assert_eq!((segmented.count(Kind::Rten), segmented.gives_kernels_codes()), (2, true));
}

#[test]
fn our_kernels_run_inside_a_loop_and_a_branch_on_one_copy_of_a_matrix() {
    let mut rng = Pcg64::seed_from_u64(3);
    let port = |name: &str| ValueInfo { name: name.into(), ..ValueInfo::default() };
    let graph = |inputs: &str, lines: &str, outputs: &str| {
        let [inputs, outputs] = [inputs, outputs].map(|names| names.split_whitespace().map(port).collect());
        Graph { nodes: nodes(lines), inputs, outputs, ..Graph::default() }
    };
    let body = graph(
        "turn going state",
        "Identity going > on; MatMul state w > p; Add p x > next; Neg next > seen",
        "on next seen",
    );
    let looping = Node::new("Loop", &["turns", "", "x"], &["last", "all"]).with("body", body);
    let branching = Node::new("If", &["flag"], &["y"])
        .with("then_branch", graph("", "MatMul all w > one", "one"))
        .with("else_branch", graph("", "MatMul last w > q; Relu q > other", "other"));
    let weights = named([("w", noise(&mut rng, &[40, 40])), ("turns", Tensor::scalar(DType::I64, 3.0))]);
    for flag in [0.0, 1.0] {
        let feeds = named([("x", noise(&mut rng, &[2, 40])), ("flag", Tensor::scalar(DType::Bool, flag))]);
        let model = model_of(vec![looping.clone(), branching.clone()], &feeds, weights.clone(), 17);
        let file = assert_matches(&model, &feeds, "3 products", 1e-5).encode().concat();
        assert!(file.len() < 2 * weights["w"].data.len());
    }
}

#[test]
fn a_decoder_is_left_with_no_arithmetic_on_shapes_in_its_layers() {
    let Fixture { model, inputs, .. } = fixture("zoo/llama");
    let (segmented, words) = matched(&model, &inputs, Kernels::Tuned);
    assert!(words.starts_with("3 attentions"), "{words}");
    let first =
        segmented.segments.iter().position(|segment| segment.writes.len() == 3 && segment.kind == Kind::Tuned).unwrap();
    let later = segmented.segments[first..].iter().flat_map(|segment| &segment.model.graph.nodes);
    assert_eq!(
        Vec::from_iter(later.map(|node| node.op.as_str()).filter(|op| ["Concat", "Expand", "Shape"].contains(op))),
        [""; 0]
    );
}

#[test]
fn the_engines_file_holds_each_weight_once_and_as_the_model_stores_it() {
    let mut rng = Pcg64::seed_from_u64(4);
    let feeds = named([("ids", Tensor::i64s(&[3], vec![5, 0, 99]))]);
    let table = noise(&mut rng, &[300, 100]);
    let codes = Tensor::from_f64s(DType::I8, &table.shape, table.to_f64s().into_iter().map(|own| own * 127.0));
    for stored in [table.cast(DType::F16), codes, table] {
        let lines = "Gather table ids > rows; Cast rows > x to=1; Transpose table > turned; Cast turned > wide to=1; \
            Mul wide scales > w; MatMul x w > y";
        let bytes = stored.data.len();
        let model = model_of(nodes(lines), &feeds, named([("table", stored), ("scales", noise(&mut rng, &[300]))]), 17);
        assert!(assert_matches(&model, &feeds, "1 product", 1e-5).encode().concat().len() < bytes + 5000);
    }
}
