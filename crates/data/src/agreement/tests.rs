use contract::reports::Matches;
use contract::settings::{Modality, Task};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use tensor::Tensor;

use super::*;

fn noise(count: usize, seed: u64) -> Vec<f32> {
    rand_pcg::Pcg64::seed_from_u64(seed).sample_iter(StandardNormal).take(count).collect()
}

fn one(name: &str, shape: &[usize], values: Vec<f32>) -> Tensors {
    Tensors::from([(name.into(), Tensor::f32s(shape, values))])
}

fn plain(batch: usize) -> Case {
    Case { batch, rows: vec![Unpadded::ALL; batch], frame: Some([64, 64]), query: 0 }
}

fn judged(set: Task, case: &Case, source: &Tensors, build: &Tensors) -> Quality {
    of_run(&TaskClues { set, modality: Modality::Vision, ..TaskClues::default() }, case, source, build).unwrap()
}

fn near(figure: Option<f64>, expected: f64) -> bool {
    (figure.unwrap() - expected).abs() < 1e-3
}

/// YOLOv8 at 64 × 64, with three classes. Each find is an anchor, a class, a centre and a score.
fn yolo(finds: &[(usize, usize, f32, f32)]) -> Tensors {
    let mut values: Vec<f32> = noise(7 * 84, 1)
        .iter()
        .enumerate()
        .map(|(at, n)| if at < 4 * 84 { 30.0 + n } else { 0.002 + n.abs() / 1000.0 })
        .collect();
    for &(anchor, class, centre, score) in finds {
        for (row, value) in [(0, centre), (1, centre), (2, 10.0), (3, 10.0), (4 + class, score)] {
            values[row * 84 + anchor] = value;
        }
    }
    one("output0", &[1, 7, 84], values)
}

fn changed(outputs: &Tensors, change: impl Fn(usize, f32) -> f32) -> Tensors {
    let of = |output: &Tensor| {
        Tensor::f32s(&output.shape, output.to_f32s().into_iter().enumerate().map(|(at, v)| change(at, v)).collect())
    };
    outputs.iter().map(|(name, output)| (name.clone(), of(output))).collect()
}

#[test]
fn padding_counts_in_no_task() {
    let case = Case { rows: vec![Unpadded::Mask(vec![true, true, true, false, false])], ..plain(1) };
    for (name, set) in [("last_hidden_state", Task::Auto), ("logits", Task::Auto), ("y", Task::Tensor)] {
        let source = one(name, &[1, 5, 8], noise(40, 1));
        let in_padding = changed(&source, |at, value| if at >= 24 { -9.0 * value } else { value });
        let in_text = changed(&source, |at, value| if at < 24 { -9.0 * value } else { value });
        assert_eq!(judged(set, &case, &source, &in_padding).agreement, Some(1.0), "{name}");
        assert!(judged(set, &case, &source, &in_text).agreement.unwrap() < 0.01, "{name}");
    }
}

#[test]
fn embeddings_agree_by_their_mean_cosine_and_keep_their_neighbours() {
    let source = one("sentence_embedding", &[3, 2], vec![1.0, 0.0, 1.0, 0.1, 0.0, 1.0]);
    let build = one("sentence_embedding", &[3, 2], vec![3.0, 4.0, 2.0, 0.2, 0.0, 1.0]);
    let quality = judged(Task::Auto, &plain(3), &source, &build);
    assert_eq!((quality.task, quality.examples), (Task::Embedding, 3));
    assert!(
        near(quality.agreement, 2.6 / 3.0)
            && near(quality.worst, 0.6)
            && near(quality.details.neighbours_kept, 1.0 / 3.0)
    );
}

#[test]
fn classifiers_agree_by_their_top_class() {
    let source = one("probabilities", &[2, 6], vec![0.5, 0.3, 0.1, 0.05, 0.04, 0.01, 0.01, 0.04, 0.05, 0.1, 0.3, 0.5]);
    let build = one("probabilities", &[2, 6], vec![0.3, 0.5, 0.1, 0.05, 0.01, 0.04, 0.01, 0.04, 0.05, 0.1, 0.3, 0.5]);
    let Quality { task, agreement, details, .. } = judged(Task::Auto, &plain(2), &source, &build);
    assert_eq!((task, agreement), (Task::Classification, Some(0.5)));
    assert!(near(details.top5_overlap, 0.9) && near(details.largest_probability_change, 0.2));
}

#[test]
fn tokens_agree_position_by_position() {
    let [source, build] =
        [[0.9, 0.1, 0.2, 0.8], [0.9, 0.1, 0.6, 0.4]].map(|shares| one("y", &[1, 2, 2], shares.into()));
    let quality = judged(Task::Auto, &plain(1), &source, &build);
    assert_eq!((quality.task, quality.agreement), (Task::Tokens, Some(0.5)));
    assert!(near(quality.details.kl_divergence, (0.2 * (0.2f64 / 0.6).ln() + 0.8 * 2f64.ln()) / 2.0));
}

#[test]
fn boxes_are_matched_by_class_and_overlap_after_suppression() {
    let source = yolo(&[(0, 0, 10.0, 0.9), (1, 0, 10.5, 0.8), (2, 1, 30.0, 0.7), (3, 2, 50.0, 0.6)]);
    let build = yolo(&[(5, 0, 11.0, 0.5), (2, 2, 30.0, 0.7)]);
    let quality = judged(Task::Auto, &plain(1), &source, &build);
    assert_eq!((quality.task, quality.agreement), (Task::Detection, Some(0.4)));
    assert_eq!(quality.details.boxes, Some(Matches { matched: 1, lost: 2, gained: 1 }));
}

#[test]
fn zeroed_scores_fool_no_measure_and_a_little_noise_upsets_none() {
    let source = yolo(&[(0, 0, 10.0, 0.9), (2, 1, 30.0, 0.7)]);
    let wobble = noise(7 * 84, 2);
    let zeroed = changed(&source, |at, value| if at < 4 * 84 { value } else { 0.0 });
    let rounded = changed(&source, |at, value| value * (1.0 + 0.03 * wobble[at]));
    for task in [Task::Detection, Task::Tensor] {
        assert!(judged(task, &plain(1), &source, &zeroed).agreement.unwrap() < 0.06, "{task}");
        assert!(judged(task, &plain(1), &source, &rounded).agreement.unwrap() > 0.99, "{task}");
    }
}

#[test]
fn a_source_that_finds_nothing_is_not_agreed_with() {
    for source in [yolo(&[]), one("mask", &[1, 1, 4, 4], vec![0.1; 16]), one("y", &[1, 3], vec![0.0; 3])] {
        let quality = judged(Task::Auto, &plain(1), &source, &source);
        assert!(quality.agreement.is_none() && quality.notes[0].contains("finds nothing"), "{quality:?}");
    }
    let zeroed = changed(&yolo(&[]), |at, value| if at < 4 * 84 { value } else { 0.0 });
    assert!(judged(Task::Auto, &plain(1), &yolo(&[]), &zeroed).details.tensor_agreement.unwrap() < 0.06);
}

#[test]
fn one_decision_or_one_token_throughout_is_judged_by_its_scores() {
    for shape in [&[1, 6][..], &[1, 3, 2]] {
        let source = one("logits", shape, vec![5.0, 0.0, 4.0, 1.0, 3.0, 2.0]);
        let quality = judged(Task::Auto, &plain(1), &source, &changed(&source, |_, value| value * value));
        assert!(
            quality.agreement.unwrap() < 0.9 && quality.measures.first().is_some_and(|own| own.agreement == Some(1.0)),
            "{quality:?}"
        );
    }
}

#[test]
fn words_are_compared_without_case_or_punctuation_and_by_characters_where_there_are_no_spaces() {
    assert_eq!(word_errors("Don’t go — now!", "don't go now"), (0, 3));
    assert_eq!(word_errors("明日は雨。", "明日は雪"), (1, 4));
}

#[test]
fn each_layout_of_boxes_gives_the_same_find() {
    let with = |mut first: Tensors, second: Tensors| {
        first.extend(second);
        first
    };
    let row_of_table = |rows: usize, at: usize, row: &[f32]| {
        let mut values = vec![0.0; rows * row.len()];
        values[at * row.len()..][..row.len()].copy_from_slice(row);
        one("output", &[1, rows, row.len()], values)
    };
    let layouts = [
        with(
            one("logits", &[1, 1, 3], vec![0.0, 9.0, 0.0]),
            one("pred_boxes", &[1, 1, 4], vec![0.25, 0.375, 0.25, 0.25]),
        ),
        row_of_table(252, 7, &[16.0, 24.0, 16.0, 16.0, 0.9, 0.1, 0.9]),
        row_of_table(84, 17, &[1.0, 1.0, 2f32.ln(), 2f32.ln(), 0.9, 0.1, 0.9]),
        row_of_table(300, 0, &[8.0, 16.0, 24.0, 32.0, 0.9, 1.0]),
        with(one("boxes", &[1, 1, 4], vec![0.125, 0.25, 0.375, 0.5]), one("scores", &[1, 1, 2], vec![0.1, 0.9])),
    ];
    for outputs in layouts {
        let mut judge = Judge::new(&TaskClues::default(), &plain(1), &outputs).unwrap();
        judge.add_run(&plain(1), &outputs, &outputs);
        let Prediction::Boxes(found) = judge.judgement().scores[0].predictions[0].clone() else {
            panic!("{outputs:?}")
        };
        assert_eq!(
            (found.len(), found[0].class, found[0].edges.map(f32::round)),
            (1, 1, [8.0, 16.0, 24.0, 32.0]),
            "{outputs:?}"
        );
    }
}

#[test]
fn masks_agree_by_the_overlap_of_what_they_find() {
    let map = |cells: usize| one("mask", &[1, 1, 10, 10], (0..100).map(|at| f32::from(at < cells)).collect());
    let quality = judged(Task::Auto, &plain(1), &map(4), &map(1));
    assert_eq!((quality.task, quality.agreement), (Task::Segmentation, Some(0.25)));
    let classes = |classes: [usize; 4]| {
        one("logits", &[1, 3, 2, 2], (0..12).map(|at| f32::from(classes[at % 4] == at / 4)).collect())
    };
    assert!(near(judged(Task::Auto, &plain(1), &classes([0, 1, 2, 2]), &classes([0, 1, 1, 2])).agreement, 2.0 / 3.0));
}

#[test]
fn a_build_with_no_answer_agrees_in_nothing() {
    let sources = [
        ("last_hidden_state", vec![1, 4, 8]),
        ("logits", vec![1, 32]),
        ("logits", vec![1, 4, 8]),
        ("mask", vec![1, 2, 4, 4]),
        ("y", vec![1, 2, 16]),
    ];
    for source in
        sources.map(|(name, shape)| one(name, &shape, noise(32, 3))).into_iter().chain([yolo(&[(0, 0, 9.0, 0.9)])])
    {
        let name = source.keys().next().unwrap();
        for build in [Tensors::new(), changed(&source, |_, _| f32::NAN), one(name, &[1, 2], vec![0.0; 2])] {
            assert_eq!(judged(Task::Auto, &plain(1), &source, &build).agreement, Some(0.0), "{name} {build:?}");
        }
    }
}

#[test]
fn the_task_follows_the_words_where_the_outputs_allow() {
    let task = |word: &str, name: &str, shape: &[usize]| {
        let clues = TaskClues { words: vec![word.into()], modality: Modality::Text, ..TaskClues::default() };
        let outputs = one(name, shape, noise(shape.iter().product(), 1));
        of_run(&clues, &plain(1), &outputs, &outputs).unwrap().task
    };
    assert_eq!(task("automatic-speech-recognition", "last_hidden_state", &[1, 9, 16]), Task::Embedding);
    assert_eq!(task("BertForTokenClassification", "out", &[1, 9, 16]), Task::Tokens);
    assert_eq!(
        [task("text-classification", "out", &[1, 384]), task("", "out", &[1, 384])],
        [Task::Classification, Task::Embedding]
    );
    assert_eq!(task("", "out", &[1, 9, 16]), Task::Tensor);
    assert_eq!(
        [&[1, 1, 1, 9984][..], &[1, 9984], &[1, 20]].map(|shape| task("", "output", shape)),
        [Task::Tensor, Task::Tensor, Task::Classification]
    );
    let clues = TaskClues { set: Task::Detection, ..TaskClues::default() };
    let refusal = Judge::new(&clues, &plain(1), &one("y", &[1, 3], vec![0.0; 3])).err().unwrap().to_string();
    assert!(refusal.contains("task detection") && refusal.contains("y (1 × 3)"), "{refusal}");
}

#[test]
fn no_outputs_make_a_measure_panic() {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(7);
    let names = ["logits", "pred_boxes", "scores", "labels", "mask", "embeds", "y", "keypoints"];
    for seed in 0..3000 {
        let mut outputs = || {
            let output = |_| {
                let shape: Vec<usize> =
                    (0..rng.random_range(0..5)).map(|_| [0, 1, 1, 1, 2, 4, 5, 6, 7][rng.random_range(0..9)]).collect();
                let dtype = [tensor::DType::F32, tensor::DType::F32, tensor::DType::I64, tensor::DType::U8]
                    [rng.random_range(0..4)];
                (
                    names[rng.random_range(0..names.len())].to_string(),
                    Tensor::f32s(&shape, noise(shape.iter().product(), seed)).cast(dtype),
                )
            };
            (0..1 + seed % 3).map(output).collect::<Tensors>()
        };
        let source = outputs();
        let other = outputs();
        let case = plain(1 + seed as usize % 2);
        for (&set, build) in
            <Task as strum::VariantArray>::VARIANTS.iter().flat_map(|set| [(set, &source), (set, &other)])
        {
            let quality =
                of_run(&TaskClues { set, modality: Modality::Vision, ..TaskClues::default() }, &case, &source, build);
            assert!(quality.is_err() || quality.unwrap().agreement.is_none_or(|share| (0.0..=1.0).contains(&share)));
        }
    }
}
