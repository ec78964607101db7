//! Each preprocessor against what Python's `transformers` gave: see tests/fixtures/make_examples.py.

use contract::reports::Data;
use serde_json::Value;
use tensor::{DType, Tensor};
use workbench_evaluator::{Content, Pixels};

use crate::support::*;

fn largest_difference(got: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(got.shape, expected.shape);
    got.to_f32s().into_iter().zip(expected.to_f32s()).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

fn of_text(family: &str, query: &'static str, lines: String) -> DatasetSpec {
    let companions =
        ["tokenizer.json", "tokenizer_config.json"].map(|name| (name, fixture(&format!("{family}/{name}"))));
    let outputs = vec![port("logits", DType::F32, "batch 2")];
    let texts = vec![("a.jsonl", lines.into())];
    DatasetSpec {
        data: Data::Text,
        inputs: bert(),
        outputs,
        query,
        companions: companions.into(),
        texts,
        ..DatasetSpec::default()
    }
}

#[test]
fn token_ids_are_equal() {
    for family in ["wordpiece", "bpe", "unigram"] {
        let cases: Vec<Value> = serde_json::from_slice(&fixture(&format!("{family}/expected.json"))).unwrap();
        let mut dataset = of_text(family, "", cases.iter().map(|case| format!("{}\n", case["texts"])).collect())
            .load_dataset()
            .unwrap();
        for (example, case) in cases.iter().enumerate() {
            for (name, feed) in dataset.feeds(example, Vec::new()).unwrap() {
                assert_eq!(Value::from(feed.to_i64s()), case[&name], "{family} {name} {}", case["texts"]);
            }
        }
    }
}

#[test]
fn the_timed_text_is_the_median_one_at_the_sizes_that_are_set() {
    let lines = || "\"a a a a a a a\"\n\"a\"\n\"a a a\"".into();
    assert_eq!(of_text("wordpiece", "", lines()).load_dataset().unwrap().timed()["input_ids"].shape, [1, 5]);
    let mut dataset = of_text("wordpiece", "batch=2&dim.sequence=6", lines()).load_dataset().unwrap();
    assert_eq!(dataset.timed()["attention_mask"].to_i64s(), [[1, 1, 1, 1, 1, 0]; 2].concat());
    assert_eq!(dataset.feeds(0, Vec::new()).unwrap()["attention_mask"].to_i64s(), [1; 6]);
}

#[test]
fn a_tokenizer_of_another_model_or_none_is_named() {
    let mut spec = of_text("bpe", "", "\"the train\"".into());
    spec.inputs[0].table_rows = Some(100);
    assert!(spec.load_dataset().unwrap().feeds(0, Vec::new()).unwrap_err().to_string().contains("table of 100 rows"));
    let refusal = |companions| {
        DatasetSpec { companions, ..of_text("bpe", "", "\"a\"".into()) }.load_dataset().err().unwrap().to_string()
    };
    assert!(refusal(Vec::new()).contains("needs the model's tokenizer.json"));
    assert!(refusal(vec![("tokenizer.json", "{\"model\"".into())]).starts_with("tokenizer.json cannot be read"));
}

fn image(sides: [usize; 2], rgba: Vec<u8>) -> Vec<Content> {
    vec![Content::Image(Pixels { sides, rgba, orientation: Default::default() })]
}

fn of_images(shape: &str, query: &'static str) -> DatasetSpec {
    let inputs = vec![port("pixel_values", DType::F32, shape)];
    let outputs = vec![port("logits", DType::F32, "1 10")];
    DatasetSpec { data: Data::Images, inputs, outputs, query, labels: vec![None], ..DatasetSpec::default() }
}

#[test]
fn pixels_are_within_two_levels_of_255() {
    let expected = model::npz::read(&fixture("images/expected.npz")).unwrap();
    for name in ["convnext", "vit", "clip", "dinov2", "deit", "mobilevit", "detr", "detr-limited"] {
        let companions =
            vec![("preprocessor_config.json", fixture(&format!("images/{name}/preprocessor_config.json")))];
        let mut dataset = DatasetSpec { companions, ..of_images("batch 3 height width", "") }.load_dataset().unwrap();
        let feeds = dataset.feeds(0, image([61, 97], expected["rgba"].data.to_vec())).unwrap();
        // The smallest deviation that any of them divides by is 0.224.
        let difference = largest_difference(&feeds["pixel_values"], &expected[name]);
        assert!(difference <= 2.01 / 255.0 / 0.224 && !dataset.dataset_info.is_guessed, "{name}: {difference}");
    }
}

#[test]
fn a_key_that_a_config_lacks_has_its_classes_default_in_either_file() {
    let rgba = model::npz::read(&fixture("images/expected.npz")).unwrap()["rgba"].data.to_vec();
    let expected = model::npz::read(&fixture("images/bare-configs.npz")).unwrap();
    let configs: serde_json::Map<String, Value> = serde_json::from_slice(&fixture("images/bare-configs.json")).unwrap();
    for (name, config) in configs {
        let nested = serde_json::json!({ "image_processor": config });
        for (file, json) in [("preprocessor_config.json", config), ("processor_config.json", nested)] {
            let companions =
                vec![(file, json.to_string().into()), ("preprocessor_config.json", r#"{"size": 8}"#.into())];
            let mut dataset =
                DatasetSpec { companions, ..of_images("batch 3 height width", "") }.load_dataset().unwrap();
            let feeds = dataset.feeds(0, image([61, 97], rgba.clone())).unwrap();
            let difference =
                largest_difference(&feeds["pixel_values"], &expected[&name]) / expected[&name].max_abs() as f32;
            // Values about zero span twice the largest.
            assert!(difference <= 2.0 * 2.5 / 255.0, "{name}: {difference}");
            assert!(dataset.dataset_info.preprocessing.ends_with(&format!("(from {file})")), "{name}");
        }
    }
}

#[test]
fn an_rt_detr_is_stretched_and_a_size_that_nothing_bears_out_is_a_guess() {
    let metadata = [("stride", "32"), ("names", "{0: 'a'}"), ("head", "RTDETRDecoder")].into();
    let info = DatasetSpec { metadata, ..of_images("1 3 64 64", "") }.load_dataset().unwrap().dataset_info;
    assert!(info.preprocessing.starts_with("Stretched") && !info.is_size_guessed);
    let is_guessed = |query| of_images("1 3 height width", query).load_dataset().unwrap().dataset_info.is_size_guessed;
    assert_eq!(["", "image-size=32"].map(is_guessed), [true, false]);
}

#[test]
fn a_recipe_is_marked_as_a_guess_until_it_is_set() {
    assert!(of_images("1 3 8 8", "").load_dataset().unwrap().dataset_info.is_guessed);
    let set = "image-fit=letterbox&image-channels=bgr&image-scale=1&image-mean=0&image-std=1";
    let mut dataset = of_images("1 6 6 3", set).load_dataset().unwrap();
    let pixels = dataset.feeds(0, image([2, 6], [10, 20, 30, 255].repeat(12))).unwrap()["pixel_values"].to_f32s();
    assert_eq!(pixels, [[114.0; 3].repeat(12), [30.0, 20.0, 10.0].repeat(12), [114.0; 3].repeat(12)].concat());
    assert!(!dataset.dataset_info.is_guessed);
    assert!(of_images("1 3 8 8", "image-size=16").load_dataset().err().unwrap().to_string().contains("1 × 3 × 8 × 8"));
}

#[test]
fn a_detector_laid_out_as_yolox_is_guessed_to_take_raw_bgr() {
    let guess = |shape: &str| {
        let spec = DatasetSpec { outputs: vec![port("output", DType::F32, shape)], ..of_images("1 3 64 64", "") };
        spec.load_dataset().unwrap().dataset_info.preprocessing
    };
    assert_eq!(guess("1 84 6"), "Letterboxed to 64x64, BGR, × 1, mean 0, std 1 (a guess)");
    assert!(guess("1 252 6").contains("RGB, × 1/255") && guess("1 6 84").contains("RGB, × 1/255"));
}

#[test]
fn an_image_of_any_shape_fills_the_input_or_is_refused() {
    for query in ["image-fit=crop", "image-fit=letterbox", "image-fit=stretch", "image-fit=keep"] {
        for sides in [[1, 1], [1, 500], [333, 2], [17, 19]] {
            let feeds = of_images("1 1 12 20", query)
                .load_dataset()
                .unwrap()
                .feeds(0, image(sides, vec![9; 4 * sides[0] * sides[1]]));
            assert_eq!(feeds.unwrap()["pixel_values"].shape, [1, 1, 12, 20]);
        }
    }
    let strip = of_images("1 3 224 224", "").load_dataset().unwrap().feeds(0, image([1, 9000], vec![0; 36_000]));
    assert!(strip.unwrap_err().to_string().contains("50,000,000 pixels"));
}

#[test]
fn sound_features_are_within_a_ten_thousandth() {
    let expected = model::npz::read(&fixture("sounds/expected.npz")).unwrap();
    for (name, input) in [
        ("whisper", port("input_features", DType::F32, "batch 80 100")),
        ("wav2vec2", port("input_values", DType::F32, "batch length")),
    ] {
        let companions =
            vec![("preprocessor_config.json", fixture(&format!("sounds/{name}/preprocessor_config.json")))];
        let mut dataset = DatasetSpec {
            data: Data::Sound,
            inputs: vec![input],
            companions,
            labels: vec![None],
            ..DatasetSpec::default()
        }
        .load_dataset()
        .unwrap();
        let feeds = dataset.feeds(0, vec![Content::Bytes(expected["samples"].data.clone())]).unwrap();
        let difference = largest_difference(&feeds[0], &expected[name]);
        assert!(difference < 1e-4 && !dataset.dataset_info.is_guessed, "{name}: {difference}");
    }
}

#[test]
fn features_that_are_not_whispers_are_refused() {
    let companions = vec![("preprocessor_config.json", r#"{"feature_extractor_type": "ASTFeatureExtractor"}"#.into())];
    let spec = DatasetSpec {
        data: Data::Sound,
        inputs: vec![port("input_values", DType::F32, "1 1024 128")],
        companions,
        ..DatasetSpec::default()
    };
    assert!(spec.load_dataset().err().unwrap().to_string().contains("ASTFeatureExtractor"));
}
