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

/// Each example is a line of a table, with the source's one score and the build's.
fn of_scores(header: &str, examples: &[(&str, [f32; 2])]) -> EvaluationResult {
    let table = examples.iter().fold(format!("{header}\n"), |table, (line, _)| table + line + "\n");
    let spec = DatasetSpec {
        data: Data::Text,
        inputs: bert(),
        outputs: vec![port("output", DType::F32, "batch 1")],
        companions: vec![("tokenizer.json", fixture("wordpiece/tokenizer.json"))],
        texts: vec![("a.csv", table.into())],
        ..DatasetSpec::default()
    };
    let mut dataset = spec.load_dataset().unwrap();
    for (example, (_, scores)) in examples.iter().enumerate() {
        dataset.feeds(example, Vec::new()).unwrap();
        dataset.score(example, scores.map(|score| one("output", &[1, 1], vec![score])));
    }
    dataset.finish_evaluation()
}

fn task_and_accuracy(EvaluationResult { quality, .. }: EvaluationResult) -> (String, [f64; 2]) {
    let accuracy = quality.accuracy.unwrap();
    (quality.task.to_string(), [accuracy.source, accuracy.build].map(|share| (share * 100.0).round() / 100.0))
}

#[test]
fn one_score_with_two_labels_has_its_border_at_a_half_after_a_sigmoid_and_else_at_zero() {
    for [low, high] in [[0.2, 0.8], [-0.5, 0.3]] {
        let examples = [("a,no", [low, low]), ("b,no", [low, high]), ("c,yes", [high, high]), ("d,yes", [high, high])];
        assert_eq!(task_and_accuracy(of_scores("text,label", &examples)), ("classification".into(), [1.0, 0.75]));
    }
}

#[test]
fn labels_whose_alphabetical_order_the_source_contradicts_are_not_used() {
    let examples = [("a,good", [2.0, 2.0]), ("b,good", [3.0, 3.0]), ("c,poor", [-1.0, 2.0]), ("d,poor", [-2.0, 2.0])];
    let quality = of_scores("text,label", &examples).quality;
    assert!(
        quality.accuracy.is_none() && quality.notes.iter().any(|note| note.starts_with("The labels were not used"))
    );
}

#[test]
fn a_rating_is_held_to_its_labels_values_and_a_reranker_to_their_order() {
    let ratings = [("a,1", [1.0, 5.0]), ("b,3", [3.0, 3.0]), ("c,5", [5.0, 1.0])];
    assert_eq!(task_and_accuracy(of_scores("text,label", &ratings)), ("regression".into(), [1.0, 0.0]));
    let pairs = [("q,a,1", [2.0, 2.0]), ("r,a,0", [-8.0, -7.0]), ("q,b,0", [-9.0, -9.0]), ("r,b,1", [-7.0, -8.0])];
    let ranked = of_scores("query,passage,label", &pairs);
    let worst = Vec::from_iter(ranked.quality.worst_examples.iter().map(|own| (own.index, own.agreement)));
    assert_eq!((ranked.quality.agreement, worst), (Some(0.5), vec![(1, 0.0), (3, 0.0), (0, 1.0), (2, 1.0)]));
    let places = ranked.review.entries[0].answers.each_ref().map(|answer| answer.lines[0].as_str());
    assert_eq!(places, ["Number 2 for its query", "Number 1 for its query"]);
    assert_eq!(task_and_accuracy(ranked), ("ranking".into(), [1.0, 0.5]));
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
