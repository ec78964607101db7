//! Streaming sound through a model with state, whose right probabilities are Python's.

use contract::reports::{CheckStatus, Data, Report, WarningKind};
use workbench_lab::Finished;

use crate::fixtures::*;

const DETECTOR: &str = "workloads/detector";

fn farthest_from_python(finished: &Finished) -> f64 {
    let right: Vec<f64> = serde_json::from_slice(&read("workloads/detector.json")).unwrap();
    let got = outputs(finished)["output"].to_f64s();
    assert_eq!(got.len(), right.len());
    got.iter().zip(right).map(|(got, right)| (got - right).abs()).fold(0.0, f64::max)
}

#[test]
fn a_stream_carries_its_state_and_the_pairs_can_be_corrected() {
    let detector = dropped(&[DETECTOR, SOUND]);
    let as_guessed = detector.run("job=stream");
    assert_eq!(report_of(&as_guessed).check.status, CheckStatus::Passed);
    assert!(farthest_from_python(&as_guessed) < 1e-4);
    let crossed = detector.run("job=stream&state.h=cn");
    let states = &report_of(&crossed).stream.as_ref().unwrap().states;
    assert_eq!((states["h"].as_str(), states["c"].as_str()), ("cn", "hn"));
    assert!(farthest_from_python(&crossed) > 0.01);
}

#[test]
fn its_agreement_is_over_all_of_it() {
    let report = dropped(&[DETECTOR]).report("job=stream&dtype=int8-weights");
    assert_eq!((report.timed_on(), report.stream.unwrap().chunks), (Data::Synthetic, 313));
    let quality = report.quality.unwrap();
    assert!(!quality.real && quality.agreement.is_some_and(|share| share > 0.9 && share < 1.0), "{quality:?}");
}

#[test]
fn a_model_with_no_state_is_told_how_to_name_one() {
    dropped(&["zoo/wav2vec2/model.onnx"]).assert_refuses("job=stream", "state.INPUT=OUTPUT");
}

#[test]
fn one_inference_of_a_sound_has_its_real_time_factor() {
    let sound = |path: &str, query: &str| {
        let report = dropped(&[path]).report(query);
        assert_eq!(report.real_time_factor, report.sound.map(|sound| report.latency_ms.mean / 1000.0 / sound.seconds));
        report.sound.map(|sound| (sound.seconds, sound.is_made, sound.is_guessed))
    };
    assert_eq!(sound(DETECTOR, ""), Some((0.032, false, false)));
    assert_eq!(sound("zoo/wav2vec2/model.onnx", "batch=2"), Some((2.0, false, true)));
    assert_eq!(sound(BERT, ""), None);
}

fn states(report: &Report) -> String {
    let states = report.stream.as_ref().unwrap().states.iter();
    Vec::from_iter(states.map(|(input, output)| format!("{input}<{output}"))).join(" ")
}

#[test]
fn renamed_states_are_paired_by_the_graph() {
    let report = dropped(&["jobs/renamed-states.onnx", SOUND]).report("job=stream");
    assert_eq!((states(&report).as_str(), report.check.status), ("c<31 h<30 step<9 tail<17", CheckStatus::Passed));
    assert!(report.warning(WarningKind::UnpairedInput).is_none());
}

#[test]
fn an_input_that_stays_noise_beside_an_output_of_its_shape_is_named() {
    let canceller = dropped(&["jobs/second-signal.onnx"]);
    let report = canceller.report("job=stream");
    assert_eq!(states(&report), "state<new_state");
    assert!(report.warning(WarningKind::UnpairedInput).unwrap().message().contains("\"far\""));
    assert!(canceller.report("job=stream&state.far=none").warning(WarningKind::UnpairedInput).is_none());
}

#[test]
fn each_cache_starts_at_its_own_size_or_the_axis_is_named() {
    let query = "job=stream&chunk-ms=1000&dim.frames=4";
    let report = dropped(&["jobs/caches.onnx"]).report(query);
    assert_eq!(
        states(&report),
        "cache_attention<cache_attention_next cache_conv<cache_conv_next cache_len<cache_next_len"
    );
    let shapes = Vec::from_iter(report.inputs.inputs[2..4].iter().map(|input| input.shape.clone()));
    assert_eq!((shapes, report.check.status), (vec![vec![1, 6, 80], vec![1, 80, 2]], CheckStatus::Passed));
    let unsized_cache = dropped(&["jobs/unsized-cache.onnx"]);
    unsized_cache.assert_refuses(query, "what size these axes have: left.");
    assert_eq!(unsized_cache.report(&format!("{query}&dim.left=6")).check.status, CheckStatus::Passed);
}
