//! From outputs to the figures and the review.

use contract::protocol::evaluator::EvaluationResult;
use contract::reports::Data;
use tensor::{DType, Tensor, Tensors, wire};
use workbench_evaluator::Content;

use crate::support::*;

fn one(name: &str, shape: &[usize], values: Vec<f32>) -> Tensors {
    Tensors::from([(name.into(), Tensor::f32s(shape, values))])
}

/// Each example has a label, and the tokens or the class that each side chooses among three.
fn judged(
    companion: (&'static str, &'static str),
    shape: &str,
    examples: &[(&'static str, [&[usize]; 2])],
) -> EvaluationResult {
    let spec = DatasetSpec {
        data: Data::Tensors,
        inputs: vec![port("x", DType::F32, "batch 1")],
        outputs: vec![port("logits", DType::F32, shape)],
        companions: vec![(companion.0, companion.1.into())],
        labels: examples.iter().map(|(label, _)| Some(*label)).collect(),
        ..DatasetSpec::default()
    };
    let mut dataset = spec.load_dataset().unwrap();
    for (example, (_, sides)) in examples.iter().enumerate() {
        dataset.feeds(example, vec![Content::Bytes(wire::encode(&one("saved", &[1], vec![0.0])).into())]).unwrap();
        let logits = |chosen: &[usize]| {
            let shape = if shape == "1 3" { vec![1, 3] } else { vec![1, chosen.len(), 3] };
            one(
                "logits",
                &shape,
                chosen.iter().flat_map(|&top| [0, 1, 2].map(|at| if at == top { 5.0 } else { 0.0 })).collect(),
            )
        };
        dataset.score(example, sides.map(logits));
    }
    dataset.finish_evaluation()
}

const CLASSES: (&str, &str) =
    ("config.json", r#"{"id2label": {"0": "tabby, tabby cat", "1": "dog", "2": "Sea lion"}}"#);

#[test]
fn labels_are_matched_by_name_by_number_or_by_order() {
    for labels in [["Tabby_cat", "dog", "sea-lion"], ["0", "1", "2.0"], ["n01", "n02", "n03"]] {
        let examples = [
            (labels[0], [&[0][..], &[0]]),
            (labels[1], [&[1], &[2]]),
            (labels[2], [&[0], &[0]]),
            (labels[2], [&[2], &[2]]),
        ];
        let EvaluationResult { quality, review } = judged(CLASSES, "1 3", &examples);
        let accuracy = quality.accuracy.unwrap();
        assert_eq!((quality.agreement, accuracy.source, accuracy.build), (Some(0.75), 0.75, 0.5), "{labels:?}");
        let worst = &review.entries[0];
        assert_eq!(
            (worst.name.as_str(), worst.answers.each_ref().map(|answer| &answer.lines[0][..])),
            ("1.bin", ["98.7% dog", "98.7% Sea lion"])
        );
    }
    let quality = judged(CLASSES, "1 3", &[("secret", [&[0], &[0]])]).quality;
    assert!(quality.accuracy.is_none() && quality.notes[0].starts_with("The labels were not used"));
    assert!(!serde_json::to_string(&quality).unwrap().contains("secret"));
}

#[test]
fn a_ctc_model_spells_its_answer_and_is_held_to_its_transcript() {
    let letters = ("vocab.json", r#"{"<pad>": 0, "|": 1, "A": 2}"#);
    let EvaluationResult { quality, review } =
        judged(letters, "1 steps 3", &[("aa a.", [&[2, 2, 0, 2, 1, 2], &[2, 2, 2, 2, 1, 2]])]);
    assert_eq!(review.entries[0].answers.each_ref().map(|answer| &answer.lines[0][..]), ["AA A", "A A"]);
    assert_eq!(quality.accuracy.map(|accuracy| [accuracy.source, accuracy.build]), Some([1.0, 0.5]));
}

#[test]
fn the_built_in_sentences_come_in_pairs_for_a_reranker_and_only_where_they_fill_every_input() {
    let dataset_info = |inputs, output| {
        let companions = vec![("tokenizer.json", fixture("wordpiece/tokenizer.json"))];
        DatasetSpec { data: Data::BuiltIn, inputs, outputs: vec![output], companions, ..DatasetSpec::default() }
            .load_dataset()
            .unwrap()
            .dataset_info
    };
    let embedder = dataset_info(bert(), port("last_hidden_state", DType::F32, "batch sequence 8"));
    assert_eq!(
        (embedder.count, embedder.fills_every_input, embedder.preprocessing.contains("pairs")),
        (40, true, false)
    );
    assert!(dataset_info(bert(), port("logits", DType::F32, "batch 1")).preprocessing.contains("in pairs"));
    let decoder = vec![bert().remove(0), port("encoder_hidden_states", DType::F32, "batch frames 8")];
    assert!(!dataset_info(decoder, port("logits", DType::F32, "batch sequence 100")).fills_every_input);
}
