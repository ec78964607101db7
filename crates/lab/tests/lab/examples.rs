//! Each kind of example on its way to a report: which is timed, which are judged, and which are left out.

use contract::reports::{Data, Report};
use tensor::{Tensor, Tensors};
use workbench_lab::Event;

use crate::fake::kinds;
use crate::fixtures::*;

fn ids(rows: usize, length: usize) -> Tensors {
    Tensors::from([("input_ids".into(), Tensor::i64s(&[rows, length], vec![7; rows * length]))])
}

/// How many real examples were judged, and the shape that was timed.
fn judged_and_timed(report: &Report) -> (usize, &[usize]) {
    let quality = report.quality.as_ref().unwrap();
    assert!(quality.real);
    (quality.examples, &report.inputs.inputs[0].shape)
}

#[test]
fn tensors_come_as_several_npz_as_npy_and_as_onnx_test_data() {
    let bert = dropped(&[BERT]);
    let several = bert.with([npz("a.npz", &ids(1, 4)), npz("b.npz", &ids(2, 6))]).report("");
    assert_eq!(judged_and_timed(&several), (3, &[1, 4][..]));
    let (_, npy) = unzip(&model::npz::write(&ids(1, 7)).unwrap()).remove(0);
    assert_eq!(judged_and_timed(&bert.with([file("ids.npy", npy)]).report("")), (1, &[1, 7][..]));
    let test_data = bert.with(files(&["examples/test-data"])).run("");
    assert_eq!(judged_and_timed(report_of(&test_data)), (2, &[1, 5][..]));
    assert_eq!(inputs(&test_data)["input_ids"].to_i64s(), [3, 4, 5, 6, 7]);
    bert.with([file("input_0.pb", "some words")]).assert_refuses("", "input_0.pb is not a whole ONNX tensor");
}

#[test]
fn the_text_of_median_length_is_timed_and_no_text_reaches_the_outcome() {
    let lines = file("mine.txt", "zebra one two\n\nzebra\nzebra and a far longer line than the others");
    let finished = dropped(&[BERT, TOKENIZER]).with([lines]).run("dtype=int8");
    let report = report_of(&finished);
    assert_eq!((judged_and_timed(report).0, report.timed_on()), (3, Data::Text));
    let entries = &finished.review(None).unwrap().review.entries.clone();
    let median = entries.iter().find(|entry| entry.name == "mine.txt, line 1").unwrap();
    assert_eq!(report.inputs.inputs[0].shape, [1, median.fed.tokens.len()]);
    assert!(!["zebra", "mine.txt"].iter().any(|word| finished.outcome.to_json().contains(word)));
}

#[test]
fn a_bad_image_is_named_and_left_out_and_the_next_one_is_timed() {
    let images = [file("a.png", "not an image"), file("b.png", read("examples/images/scene.png"))];
    let finished = dropped(&["examples/classifier/model.onnx"]).with(images).run("");
    let quality = report_of(&finished).quality.as_ref().unwrap();
    assert_eq!((quality.data, quality.examples, quality.left_out), (Data::Images, 1, 1));
    assert_eq!(finished.review(None).unwrap().review.left_out, ["a.png: It is no PNG."]);
}

#[test]
fn a_setting_for_another_kind_of_example_is_named() {
    let report = dropped(&[BERT]).report("image-size=32x32&dim.sequence_length=8");
    assert_eq!(kinds(&report.warnings), ["idle-settings"]);
}

#[test]
fn judging_that_is_cancelled_leaves_no_worker_and_runs_again() {
    let bert = dropped(&[BERT, TOKENIZER]).with([file("lines.txt", "the night train leaves at nine\n".repeat(20))]);
    let is_judging = |event: &Event| matches!(event, Event::Progress(doing, _) if doing.starts_with("Judging: "));
    assert!(bert.run_until("dtype=int8", || bert.fake.events.borrow().iter().any(is_judging)).is_none());
    assert_eq!((bert.fake.workers.get(), bert.quality("dtype=int8").examples), (0, 20));
}
