//! Calibrated and mixed builds of a generation, a stream and a pipeline.

use contract::reports::{CheckStatus, State};
use contract::settings::{Precision, Storage};
use workbench_lab::LocalFile;

use crate::fake::kinds;
use crate::fixtures::*;
use crate::generation::GENERATE;

fn sounds(count: usize) -> Vec<LocalFile> {
    (0..count).map(|at| file(&format!("{at}.wav"), read(SOUND))).collect()
}

pub fn prompts() -> LocalFile {
    file(
        "prompts.txt",
        "A dog.\nTwo birds sing.\nThe cat sat on the mat.\nIt rains.\nWe go home now.\nThe sun is up.\n",
    )
}

/// Each with its job, and how many examples are set aside.
pub fn loops_with_examples() -> [(&'static str, Vec<LocalFile>, &'static str, usize); 4] {
    [
        ("workloads/chat", vec![prompts()], GENERATE, 3),
        ("workloads/t5", vec![prompts()], GENERATE, 3),
        ("workloads/whisper", sounds(4), GENERATE, 2),
        ("workloads/detector", sounds(4), "job=stream", 2),
    ]
}

#[test]
fn each_part_is_calibrated_on_what_the_loop_feeds_it_and_judged_on_the_other_examples() {
    for (path, examples, job, half) in loops_with_examples() {
        let report = Dropped::briefly(files(&[path])).with(examples).report(&format!("{job}&dtype=int8-static"));
        let quality = report.quality.as_ref().unwrap();
        assert_eq!((report.build.stored, report.check.status), (Storage::Int8, CheckStatus::Passed), "{path}");
        assert_eq!((quality.set_aside, quality.examples), (half, half), "{path}");
        // The words of a Whisper with random weights turn on its least error, so its scores tell more.
        let divergence = quality.details.kl_divergence.unwrap_or(f64::MAX);
        assert!(quality.agreement.unwrap() > 0.5 || divergence < 0.1, "{path}: {quality:?}");
        assert!(report.parts.iter().all(|part| part.arithmetic != "fp32"), "{path}");
    }
}

#[test]
fn a_loop_that_was_calibrated_on_its_only_example_has_no_agreement() {
    let report = Dropped::briefly(files(&["workloads/detector", SOUND])).report("job=stream&dtype=int8-static");
    assert!(report.quality.is_none() && kinds(&report.warnings).contains(&"not-judged"));
}

#[test]
fn a_part_of_a_pipeline_that_gets_no_examples_is_named_and_built_as_int8() {
    let parts = vec![file("det.onnx", read("zoo/resnet/model.onnx")), file("rec.onnx", read(BERT))];
    let pipeline = Dropped::briefly(parts).with(files(&[COLOURS]));
    let query = "workload=pipeline&dtype=int8-static&image-size=32x32&part.rec.dim.sequence_length=8";
    let report = pipeline.report(query);
    let warning = report.warnings.iter().find(|warning| warning.kind() == "not-calibrated").unwrap();
    assert!(warning.message().ends_with(": rec.") && report.parts[1].arithmetic.starts_with("int8 matrix products"));
    pipeline.assert_refuses(&format!("{query}&part.rec.dtype=int8-static"), "there are none");
}

#[test]
fn a_search_of_a_stream_tries_int8_static_once_there_are_sounds() {
    let tries_it = |count| {
        let sweep = Dropped::briefly(files(&["workloads/detector"]))
            .with(sounds(count))
            .sweep("job=best&workload=stream&vary.runtime=rust");
        let cell = sweep.cells.iter().find(|cell| cell.config.export.dtype == Precision::Int8Static);
        cell.map(|cell| cell.quality().unwrap().set_aside)
    };
    assert_eq!([0, 2].map(tries_it), [None, Some(1)]);
}

#[test]
fn a_generation_that_misses_the_agreement_is_tried_with_each_parts_costliest_layers_kept() {
    for (path, parts) in [("workloads/chat", 1), ("workloads/t5", 3)] {
        let drop = Dropped::briefly(files(&[path])).with([prompts()]);
        let least = 1.0 - (1.0 - drop.quality(&format!("{GENERATE}&dtype=q4")).agreement.unwrap()) * 0.7;
        let sweep = drop.sweep(&format!(
            "job=best&workload=generate&max-new-tokens=12&vary.dtype=q4&vary.rounding=nearest&vary.runtime=rust&min-agreement={least}"
        ));

        assert!(matches!(sweep.cells[0].state, State::Dropped(_)), "{path}: {:?}", sweep.cells[0].state);
        assert_eq!(sweep.rankings.len(), parts, "{path}: {:?}", sweep.warnings);
        let [plain, mixed] = [&sweep.cells[0], sweep.cells.last().unwrap()];
        let kept = mixed.settings.iter().filter(|(name, _)| name.ends_with("keep")).count();
        assert_eq!(
            (mixed.mixed_from, kept, mixed.quality().unwrap().set_aside),
            (Some(0), parts, 3),
            "{path}: {:?}",
            sweep.rankings
        );
        let [before, after] = [plain, mixed].map(|cell| cell.quality().unwrap().agreement.unwrap());
        assert!(after > before, "{path}: {before} to {after}");
    }
}
