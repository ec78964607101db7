use crate::architectures;
use contract::reports::Outcome;
use contract::reports::simulate::*;
use contract::settings::Config;
use hub::ModelInfo;

use super::*;
use crate::scale::predict;
use crate::workload::summary;

fn from_config(name: &str) -> Guess {
    let path = format!("{}/../../tests/fixtures/configs/{name}.json", env!("CARGO_MANIFEST_DIR"));
    learn(&ModelInfo { config_json: std::fs::read_to_string(path).ok(), ..ModelInfo::default() }).unwrap()
}

fn from_name(name: &str) -> Option<Guess> {
    learn(&ModelInfo { name: name.into(), ..ModelInfo::default() })
}

fn planned_flops(model: &Architecture, work: Workload, budget: Budget) -> f64 {
    plan(model, work, budget).unwrap().iter().map(|piece| piece.times * piece.stand_in.flops()).sum()
}

#[track_caller]
fn assert_near(got: f64, expected: f64, tolerance: f64, what: &str) {
    assert!((got / expected - 1.0).abs() <= tolerance, "{what}: {got} is not {expected}");
}

/// The parameters are the published counts, and the FLOPs follow from the papers' formulas.
const MODELS: [(&str, f64, f64); 6] = [
    ("all-MiniLM-L6-v2", 22.7e6, 2.87e9),
    ("distilgpt2", 81.9e6, 21.1e9),
    ("resnet-50", 25.6e6, 8.18e9),
    ("dinov2-small", 22.1e6, 12.2e9),
    ("whisper-tiny", 7.63e6, 36.9e9),
    ("SmolLM2-135M-Instruct", 134.5e6, 35.6e9),
];

#[test]
fn a_config_gives_the_published_size_and_arithmetic() {
    for (name, parameters, flops) in MODELS {
        let Guess { architecture, basis, encoder_only, .. } = from_config(name);
        assert_eq!((basis, encoder_only), (Basis::Config, name == "whisper-tiny"));
        assert_near(architecture.parameters() as f64, parameters, 0.03, name);
        for budget in [Budget::USUAL, Budget::SLOW_DEVICE] {
            assert_near(planned_flops(&architecture, Workload::default(), budget), flops, 0.01, name);
        }
    }
}

#[test]
fn a_name_gives_about_the_same_with_a_wider_range() {
    for (name, _, flops) in MODELS {
        let guess = from_name(&format!("someone/{name}")).unwrap();
        assert_eq!(guess.basis, Basis::Name);
        assert!(guess.uncertainty > from_config(name).uncertainty);
        assert_near(planned_flops(&guess.architecture, Workload::default(), Budget::USUAL), flops, 0.1, name);
    }
    let sizes = [
        ("bert-base-uncased", 110e6),
        ("distilbert-base-uncased", 66e6),
        ("bert_uncased_L-4_H-256_A-4", 11.2e6),
        ("gpt2-medium", 355e6),
        ("Qwen2.5-1.5B-Instruct", 1.5e9),
        ("vit-base-patch32-224", 88e6),
        ("resnet18.a1_in1k", 11.7e6),
        ("e5-small-v2", 33e6),
    ];
    for (name, parameters) in sizes {
        assert_near(from_name(name).unwrap().architecture.parameters() as f64, parameters, 0.03, name);
    }
    assert_eq!(["bert-owner/thing", "thing-7b", "detr-resnet-50", "bert-L0"].map(from_name), [None, None, None, None]);
}

#[test]
fn file_sizes_outrank_a_name_that_they_contradict() {
    let learn = |name: &str, tag: &str, task: &str| {
        let tags = vec![tag.into()];
        let pipeline_tag = Some(task.into());
        let model_info =
            ModelInfo { name: name.into(), tags, pipeline_tag, parameters: Some(335_000_000), ..ModelInfo::default() };
        let Guess { architecture, basis, uncertainty, .. } = learn(&model_info).unwrap();
        assert_eq!(basis, Basis::Files);
        assert_near(architecture.parameters() as f64, 335e6, 0.03, name);
        (architecture.family, uncertainty)
    };
    assert_eq!(learn("bert-large", "bert", "feature-extraction"), (Family::TextEncoder, 1.6));
    assert_eq!(learn("bert-base", "bert", "feature-extraction"), (Family::TextEncoder, 2.0));
    assert_eq!(learn("thing", "onnx", "text-generation"), (Family::Decoder, 2.0));
    assert_eq!(learn("thing", "onnx", "object-detection"), (Family::OtherVision, 4.0));
}

#[test]
fn an_absurd_config_is_passed_over() {
    for sizes in [r#""hidden_size": 0"#, r#""hidden_size": 1e30"#, r#""hidden_size": 4, "num_attention_heads": 9"#] {
        let config_json = Some(format!(r#"{{"model_type": "bert", "num_hidden_layers": 2, {sizes}}}"#));
        let guess = learn(&ModelInfo { name: "bert-base".into(), config_json, ..ModelInfo::default() });
        assert_eq!(guess.unwrap().basis, Basis::Name);
    }
}

#[test]
fn large_work_is_sliced_to_the_budget_at_its_true_width() {
    let work = Workload { batch: 16, tokens: 2048, height: 1024, width: 1024, ..Workload::default() };
    for &family in <Family as strum::VariantArray>::VARIANTS {
        let model = architectures::sized(family, if family == Family::Decoder { 7_000_000_000 } else { 1_000_000_000 });
        for Piece { name, stand_in, .. } in plan(&model, work, Budget::USUAL).unwrap() {
            assert!(stand_in.flops() <= 2.0 * Budget::USUAL.flops, "{family} {name}: {stand_in:?}");
            assert!(stand_in.bytes() <= 3.0 * Budget::USUAL.bytes, "{family} {name}: {stand_in:?}");
            if let StandIn::Blocks { block, .. } = stand_in {
                assert_eq!(block.width, model.block.width);
            }
        }
    }
}

#[test]
fn a_decode_step_streams_more_weights_than_a_cache_holds() {
    let model = from_config("SmolLM2-135M-Instruct").architecture;
    let (config, _) = Config::from_query("phase=decode&context=64&batch=2");
    let inputs = data::inputs::plan(&summary(&model).inputs, &config.inputs, &Default::default(), None).unwrap();
    let layers = plan(&model, Workload::of(&inputs), Budget::USUAL).unwrap().remove(1);
    assert_eq!(layers.stand_in, StandIn::Blocks { batch: 2, tokens: 1, past: 64, block: model.block, copies: 4 });
    assert_eq!(layers.times, 7.5);
}

#[test]
fn every_family_binds_its_usual_inputs() {
    let items = |family| {
        let ports = summary(&architectures::sized(family, 50_000_000)).inputs;
        let inputs = data::inputs::plan(&ports, &Default::default(), &Default::default(), None).unwrap();
        format!("{} {}", inputs.items_per_run, inputs.unit)
    };
    let families = [Family::Decoder, Family::Resnet, Family::AudioEncoder, Family::OtherAudio, Family::Other];
    assert_eq!(families.map(items), ["128 tokens/s", "1 images/s", "3000 frames/s", "1 samples/s", "1 samples/s"]);
}

#[test]
fn the_cost_of_any_run_is_counted_once() {
    let piece = |times| Piece { name: String::new(), stand_in: StandIn::EMPTY, times };
    let timed = [(piece(1.0), vec![3.0]), (piece(10.0), vec![6.0, 90.0, 4.0, 5.0, 3.0])];
    let prediction = predict(&timed, 2.0, 2.0).unwrap();
    assert_eq!((prediction.latency_ms, prediction.range_ms), (33.0, [11.5, 86.0]));
    assert_eq!(predict(&[(piece(1.0), vec![])], 0.0, 1.0), None);
}

#[test]
fn a_simulated_picture_has_the_size_that_the_real_model_would_get() {
    let side = |config_json: Option<&str>, preprocessor_json: Option<&str>, query: &str| {
        let [config_json, preprocessor_json] = [config_json, preprocessor_json].map(|json| json.map(String::from));
        let hints = ModelInfo { config_json, preprocessor_json, ..ModelInfo::default() }.hints();
        let subject = Subject { guess: from_config("dinov2-small"), hints, ..Subject::default() };
        Workload::of(&subject.inputs(&Config::from_query(query).0).unwrap()).height
    };
    let config = Some(r#"{"image_size": 384}"#);
    let preprocessor = Some(r#"{"crop_size": 256}"#);
    assert_eq!(side(None, Some("<html>"), ""), 224);
    assert_eq!(side(config, None, ""), 384);
    assert_eq!(side(config, preprocessor, ""), 256);
    assert_eq!(side(config, preprocessor, "dim.height=98"), 98);
}

#[test]
fn a_simulated_report_keeps_nothing_that_was_measured_of_a_stand_in() {
    let hub = contract::reports::HubIdentity { file: Some("onnx/model_quantized.onnx".into()), ..Default::default() };
    let subject = Subject { hub: Some(hub), guess: from_config("all-MiniLM-L6-v2"), ..Subject::default() };
    let (config, _) = Config::from_query("batch=2&module=encoder");
    let stand_ins = [StandIn::EMPTY, StandIn::Embedding { batch: 1, tokens: 1, width: 1 }];
    let queries = stand_ins.map(|stand_in| subject.stand_in_config(&config, &stand_in).to_query());
    assert_eq!(queries, ["dtype=int8&ignore-cache=1", "ignore-cache=1"]);

    let mut ran = contract::reports::Report { samples_ms: vec![2.0], threads: 2, ..Default::default() };
    ran.check.status = contract::reports::CheckStatus::Passed;
    ran.memory.measured_bytes = Some(1);
    let timed = [(Piece { name: String::new(), stand_in: StandIn::EMPTY, times: 50.0 }, vec![2.0])];
    let report = subject.report(&config, ran, &timed, 0.0).unwrap();
    let json: serde_json::Value = serde_json::from_str(&Outcome::from(report.clone()).to_json()).unwrap();
    let fields =
        ["/simulated", "/samples_ms", "/latency_ms/mean", "/latency_ms/p50", "/latency_range_ms", "/check/status"];
    let shown = fields.map(|field| json.pointer(field).unwrap().to_string());
    assert_eq!(shown, ["true", "[]", "100.0", "null", "[80.0,125.0]", "\"unchecked\""]);
    assert_eq!((report.threads, report.throughput.value, report.memory.measured_bytes), (2, 2560.0, None));
    assert!(report.warnings.iter().any(|warning| warning.message().contains("account of: module.")));
    assert_eq!(Outcome::from_json(&Outcome::from(report.clone()).to_json()).ok(), Some(report.into()));
}

#[test]
fn a_mixture_of_experts_counts_every_expert_and_runs_only_some() {
    let config = r#"{"model_type": "mixtral", "architectures": ["MixtralForCausalLM"], "hidden_size": 4096, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "intermediate_size": 14336, "rms_norm_eps": 1e-5,
        "num_local_experts": 8, "num_experts_per_tok": 2, "vocab_size": 32000}"#;
    let model = learn(&ModelInfo { config_json: Some(config.into()), ..ModelInfo::default() }).unwrap().architecture;
    // Mixtral 8x7B has 46.7 billion.
    assert_eq!(((model.parameters() as f64 / 1e9).round(), model.block.ffn), (47.0, 2 * 14336));
}

#[test]
fn a_count_is_read_with_either_kind_of_comma_and_a_correction_survives_its_link() {
    assert_eq!(["1,5B", "1,500M", "1,500,000,000"].map(parse_count), [Some(1_500_000_000); 3]);
    let guess = from_config("all-MiniLM-L6-v2");
    for (text, family, layers) in [
        ("40x384", Family::TextEncoder, 40),
        ("decoder,135000000,3x128", Family::Decoder, 3),
        ("other,5000", Family::Other, 0),
    ] {
        let model = corrected(Some(&guess), Some(text)).unwrap().architecture;
        assert_eq!(
            (text.parse::<Correction>().unwrap().to_string().as_str(), model.family, model.layers),
            (text, family, layers)
        );
    }
    assert_eq!(corrected(Some(&guess), Some("0x0")), Err(PlanError::Unsound));
    assert_eq!(corrected(None, Some("big")), Err(PlanError::BadCorrection("big".into())));
}
