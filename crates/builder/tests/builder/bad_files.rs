use std::cell::RefCell;
use std::panic;

use bytes::Bytes;
use contract::protocol::builder::*;
use contract::reports::Dim;
use contract::settings::EngineKind;
use model::graph::{Graph, Node, ValueInfo};
use rand::{Rng, SeedableRng};
use tensor::{DType, Tensor, Tensors};

use crate::support::*;

#[track_caller]
fn assert_refused(model: impl Into<Bytes>, data: Vec<Bytes>, words: &str) {
    let message = Page::open(model.into(), data).err().expect(words).to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let odd = |name: &str| fixture(&format!("odd-files/{name}/model.onnx")).to_vec();
    let cases: [(Vec<u8>, &str); 17] = [
        (
            odd("lfs-pointer"),
            "Git LFS pointer, not the model: the real file is 90.4 MB (90387606 bytes). Run `git lfs pull`",
        ),
        (b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\noid sha256:5\r\nsize 12\r\n".into(), "(12 bytes)"),
        (odd("web-page"), "a web page"),
        (b"\xef\xbb\xbf  <html>".into(), "/resolve/"),
        (odd("empty"), "empty"),
        (odd("cut-off"), "incomplete"),
        (odd("missing-data"), "model.onnx.data"),
        (odd("data-outside-folder"), "\"../w.bin\", which is outside its folder"),
        (b"\x08\0\0\0\0\0\0\0{\"a\":{}}".into(), "safetensors"),
        (b"GGUF\x03\0\0\0".into(), "GGUF"),
        (b"PK\x03\x04\0\0\x08\x08archive/data.pkl".into(), "PyTorch"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF".into(), "PyTorch"),
        (b"\x1c\0\0\0TFL3\0\0".into(), "TFLite"),
        (b"\x14\0\0\0ORTM\0\0".into(), ".ort"),
        (b"{\"error\": \"Entry not found\"}".into(), "JSON"),
        (b"Entry not found".into(), "nor a kind of file that this page knows. Choose"),
        (b"%PDF-1.7\n".into(), "a PDF, not an ONNX model. Choose"),
    ];
    for (file, words) in cases {
        assert_refused(file, vec![], words);
    }
    let too_large = |head: &[u8]| workbench_builder::admit(5_000_000_000, head).unwrap_err().to_string();
    assert!(too_large(b"GGUF").contains("GGUF") && too_large(b"\x08\x07").contains("limit on file size: 5.00 GB"));
}

#[test]
fn bad_external_data_is_named() {
    let model = fixture("zoo/convnext-dynamo/model.onnx");
    let data = fixture("zoo/convnext-dynamo/model.onnx.data");
    assert_refused(model.clone(), vec![data.slice(..50_000)], "\"model.onnx.data\" is incomplete");
    assert_refused(model.clone(), vec![data.slice(..50_000)], &format!("the model needs {}", data.len()));
    assert_refused(model, vec![fixture("odd-files/lfs-pointer/model.onnx")], "Git LFS pointer");
}

#[test]
fn a_model_cut_anywhere_is_refused() {
    let whole = fixture("odd-files/default-attributes/model.onnx");
    for length in 0..whole.len() {
        assert!(Page::open(whole.slice(..length), vec![]).is_err(), "cut at {length}");
    }
}

#[test]
fn each_limit_is_named() {
    let row = [Dim::Fixed(1)];
    let relus = (0..250_001).map(|_| Node::new("Relu", &[], &["y"])).collect();
    assert_refused(model_file(&row, relus, Tensors::new()), vec![], "limit on node count");

    let nest = |inner: Node, _| {
        let body =
            Graph { nodes: vec![inner], outputs: vec![ValueInfo::fixed("y", DType::F32, &[1])], ..Graph::default() };
        Node::new("If", &["x"], &["y"]).with("then_branch", body)
    };
    let nested = (0..40).fold(Node::new("Relu", &["x"], &["y"]), nest);
    assert_refused(model_file(&row, vec![nested], Tensors::new()), vec![], "limit on nesting");

    let add = || vec![Node::new("Add", &["x", "w"], &["y"])];
    let weight = |shape: &[usize]| Tensors::from([("w".into(), Tensor::f32s(shape, vec![0.0]))]);
    assert_refused(model_file(&row, add(), weight(&[100_000, 100_000])), vec![], "limit on tensor size");

    let mut free = Page::open(model_file(&[Dim::Unknown, Dim::Unknown], add(), weight(&[1])), vec![]).unwrap();
    assert!(free.bind("shape.x=100000x100000", None).unwrap_err().to_string().contains("limit on tensor size"));
}

#[test]
fn an_unknown_operator_can_be_inspected_and_is_named_by_a_run() {
    let mut page = Page::of("odd-files/unknown-operator");
    let summary = page.opened.summary.clone();
    assert_eq!(
        [&summary.operators[0].op, &summary.rten_obstacles[0].op, &summary.wonnx_obstacles[0].op],
        ["com.example.Sparkle"; 3]
    );
    assert!(page.run("").unwrap_err().to_string().contains("com.example.Sparkle (node \"head\")"));
}

/// Everything that the builder does with a file, whatever the outcome.
fn exercise(file: Bytes, query: &str) -> Option<()> {
    let mut page = Page::open(file.clone(), vec![]).ok()?;
    // A scale or a pad in this range is legal, and only slow.
    let is_slow = |weight: &Tensor| weight.to_f64s().iter().any(|value| (20.0..1e9).contains(&value.abs()));
    if model::file::read(file).is_ok_and(|model| model.graph.weights.values().any(is_slow)) {
        return None;
    }
    let mut settings = config("").inputs;
    for port in &page.opened.summary.inputs {
        let shape: Vec<usize> =
            port.shape.iter().flatten().map(|dim| if let Dim::Fixed(size) = dim { *size } else { 3 }).collect();
        // A large input is legal, and only slow.
        settings.shapes.insert(port.name.clone(), Some(shape).filter(|shape| tensor::element_count(shape) < 500)?);
    }
    let tree = page
        .call(Bind { settings, hints: Default::default(), is_unpacked: false, trace_crash: None }, vec![])
        .ok()?
        .0
        .tree;
    page.call(Cut(tree.select("*").unwrap_or_default()), vec![]).ok();
    for engine in [EngineKind::Rten, EngineKind::Wonnx, EngineKind::Onnxruntime] {
        let target = Target { module: None, export: config(query).export, engine, ..Target::default() };
        page.call(Build { target }, vec![]).map(|(built, _)| page.file(&built, BuildFile::Artifact)).ok();
    }
    Some(())
}

/// Models with few weights, so that a random byte is likely to be structure.
fn small_models() -> Vec<Bytes> {
    let odd =
        ["argmax-ties", "default-attributes", "local-function", "scalar-input", "three-row-table", "weights-as-inputs"];
    let mut models: Vec<Bytes> = odd.iter().map(|name| fixture(&format!("odd-files/{name}/model.onnx"))).collect();
    let weights = Tensors::from([
        ("w".into(), Tensor::f32s(&[4, 2], vec![0.5; 8])),
        ("shape".into(), Tensor::i64s(&[3], vec![1, -1, 4])),
        ("one".into(), Tensor::i64s(&[1], vec![1])),
        ("pads".into(), Tensor::i64s(&[6], vec![0, 1, 0, 0, 1, 0])),
        ("gain".into(), Tensor::f32s(&[2], vec![1.0; 2])),
        ("scales".into(), Tensor::f32s(&[3], vec![1.0, 1.0, 2.0])),
    ]);
    let nodes = vec![
        Node::new("Reshape", &["x", "shape"], &["a"]),
        Node::new("MatMul", &["a", "w"], &["b"]),
        Node::new("LayerNormalization", &["b", "gain"], &["c"]).with("axis", -1),
        Node::new("Pad", &["c", "pads"], &["d"]),
        Node::new("Transpose", &["d"], &["e"]).with("perm", vec![0_i64, 2, 1]),
        Node::new("Resize", &["e", "", "scales"], &["f"]).with("mode", "cubic"),
        Node::new("AveragePool", &["f"], &["g"]).with("kernel_shape", vec![2_i64]),
        Node::new("Concat", &["g", "f"], &["h"]).with("axis", 2),
        Node::new("ReduceSum", &["h", "one"], &["i"]),
        Node::new("Softmax", &["i"], &["y"]).with("axis", 2),
    ];
    models.extend(std::iter::repeat_n(model_file(&[Dim::Fixed(3), Dim::Fixed(4)], nodes, weights), 6));
    models
}

#[test]
fn mutated_models_never_panic_our_own_code() {
    thread_local!(static PLACE: RefCell<String> = RefCell::default());
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PLACE.set(info.location().map(ToString::to_string).unwrap_or_default());
        report(info);
    }));
    let models = small_models();
    let rounds = std::env::var("MUTATIONS").map_or(3000, |count| count.parse().unwrap());
    let mut built = 0;
    let mut ours = std::collections::BTreeSet::new();
    for seed in 0..rounds {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut file = models[rng.random_range(0..models.len())].to_vec();
        for _ in 0..rng.random_range(1..3) {
            let at = rng.random_range(0..file.len());
            file[at] = [rng.random(), rng.random_range(0..8), file[at].wrapping_add(1), 0][rng.random_range(0..4)];
        }
        let query = ["", "optimize=O4", "optimize=O2&dtype=int8&opset=21", "dtype=bf16&fix-axes=1", "opset=11"]
            [seed as usize % 5];
        match panic::catch_unwind(|| exercise(file.into(), query)) {
            Ok(outcome) => built += u64::from(outcome.is_some()),
            // A panic inside rten ends its worker, which the page explains.
            Err(_) => ours.extend(Some(PLACE.take()).filter(|place| !place.contains("/rten"))),
        }
    }
    assert_eq!(ours, Default::default());
    assert!(built > rounds / 10, "only {built} mutants got as far as a build");
}
