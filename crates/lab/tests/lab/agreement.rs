//! Agreement in each task's terms, on real models and examples.

use contract::reports::{Cell, Data, Matches, State, Sweep};
use contract::settings::Task;

use crate::fake::kinds;
use crate::fixtures::*;

#[test]
fn a_text_model_is_judged_on_the_built_in_sentences_and_timed_at_its_usual_sizes() {
    let bert = dropped(&[BERT, TOKENIZER]);
    let report = bert.report("dtype=int8");
    let quality = report.quality.as_ref().unwrap();
    assert_eq!(
        (quality.task, quality.real, quality.data, quality.examples),
        (Task::Embedding, true, Data::BuiltIn, 40)
    );
    let agreement = quality.agreement.unwrap();
    assert!(quality.worst.unwrap() < agreement && agreement < 1.0 && quality.interval.unwrap().0 > 0.99, "{quality:?}");
    assert_eq!((report.timed_on(), &report.inputs.inputs[0].shape[..]), (Data::Synthetic, &[1, 128][..]));
    let on_noise = bert.quality("dtype=int8&judge=timed");
    assert_eq!((on_noise.real, on_noise.examples), (false, 1));
}

#[test]
fn a_language_model_agrees_token_by_token_even_where_a_decode_step_is_timed_and_the_task_can_be_set() {
    let gpt2 = dropped(&["zoo/gpt2/model.onnx", TOKENIZER]);
    let quality = gpt2.quality("dtype=int8&phase=decode");
    assert_eq!((quality.task, quality.real), (Task::Tokens, true));
    let agreement = quality.agreement.unwrap();
    assert!(agreement > 0.8 && agreement < 1.0 && quality.details.kl_divergence.unwrap() > 0.0, "{quality:?}");
    assert_eq!(gpt2.quality("dtype=int8&phase=decode&task=tensor").task, Task::Tensor);
    gpt2.assert_refuses("dtype=int8&phase=decode&task=detection", "do not fit the task detection");
}

#[test]
fn a_random_model_is_judged_with_the_same_draws_on_both_sides() {
    let noisy = dropped(&["field/noisy/model.onnx"]);
    let finished = noisy.with([npz("inputs.npz", &inputs(&noisy.run("dtype=fp16")))]).run("dtype=fp16");
    let quality = report_of(&finished).quality.as_ref().unwrap();
    assert!(quality.real && quality.agreement.unwrap() > 0.999, "{quality:?}");
    assert_eq!(finished.review(None).unwrap().review.entries.len(), quality.examples);
}

#[test]
fn modules_are_timed_on_the_timed_example_after_the_others_were_judged() {
    let report = dropped(&[BERT, TOKENIZER]).report("dtype=int8&module=encoder.layer.*&dim.sequence_length=16");
    assert_eq!((report.modules.len(), report.quality.unwrap().examples), (3, 40));
    assert!(!kinds(&report.warnings).contains(&"modules-failed"));
}

fn search_among_detectors(examples: &[&str]) -> Sweep {
    dropped(&["examples/detector"]).with(files(examples)).sweep("job=best&vary.dtype=source&vary.runtime=rust")
}

fn of_each_cell<T>(sweep: &Sweep, read: impl Fn(&Cell) -> T) -> Vec<(bool, T)> {
    sweep.cells.iter().map(|cell| (cell.state == State::Measured, read(cell))).collect()
}

#[test]
fn a_detector_whose_scores_were_zeroed_agrees_in_nothing_and_is_not_recommended() {
    let sweep = search_among_detectors(&[COLOURS]);
    let found = of_each_cell(&sweep, |cell| (cell.quality().unwrap().task, cell.quality().unwrap().agreement));
    assert_eq!(found, [(true, (Task::Detection, Some(1.0))), (false, (Task::Detection, Some(0.0)))]);
    let [whole, zeroed] = [0, 1].map(|cell| sweep.cells[cell].quality().unwrap().details.boxes.unwrap());
    assert_eq!(zeroed, Matches { matched: 0, lost: whole.matched, gained: 0 });
    assert_eq!((sweep.recommendation.unwrap().cell, sweep.cells[1].file.as_str()), (0, "detector/zeroed.onnx"));
}

#[test]
fn a_zeroed_detector_is_not_recommended_where_there_is_nothing_to_find_either() {
    let on_blank = search_among_detectors(&["examples/images/blank.png"]);
    assert_eq!(of_each_cell(&on_blank, |cell| cell.quality().unwrap().agreement), [(true, None), (false, None)]);
    let on_noise = search_among_detectors(&[]);
    assert_eq!(of_each_cell(&on_noise, |cell| cell.quality().unwrap().real), [(true, false), (false, false)]);
}
