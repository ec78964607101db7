//! Calibrated rounding, and the search that spends a size budget with it.

use contract::reports::{CheckStatus, Quality, Report, State};
use contract::settings::Rounding;
use results::decision::{candidates, first_pick, frontier, sizes_near_budget};
use workbench_lab::Event;

use crate::fake::kinds;
use crate::fixtures::*;
use crate::generation::GENERATE;
use crate::workload_builds::{loops_with_examples, prompts};

const BERT_Q4: &str = "dtype=q4&dim.sequence_length=16";
const CALIBRATED: &str = "rounding=calibrated";

fn loss(quality: &Quality) -> f64 {
    quality.details.kl_divergence.unwrap_or(1.0 - quality.agreement.unwrap())
}

fn note(report: &Report) -> &str {
    report.build.passes.iter().filter_map(|pass| pass.note.as_deref()).find(|note| note.contains("weights")).unwrap()
}

fn progress(drop: &Dropped, words: &str) -> usize {
    let events = drop.fake.events.borrow();
    events.iter().filter(|event| matches!(event, Event::Progress(text, Some(_)) if text.starts_with(words))).count()
}

#[test]
fn with_no_examples_a_text_model_comes_nearer_at_the_same_size_and_is_judged_on_text_that_did_not_calibrate_it() {
    let cases: [(&[&str], &str); 5] = [
        (&[BERT, TOKENIZER], BERT_Q4),
        (&[BERT, TOKENIZER], "dtype=int8-weights&optimize=O2&dim.sequence_length=16"),
        (&["workloads/chat"], "workload=inference&dtype=q4f16&dim.sequence_length=8"),
        (&["workloads/chat"], "job=generate&max-new-tokens=16&dtype=q4"),
        (&["workloads/t5"], "job=generate&max-new-tokens=16&dtype=q4"),
    ];
    for (paths, query) in cases {
        let drop = Dropped::briefly(files(paths));
        let [nearest, calibrated] =
            ["nearest", "calibrated"].map(|rounding| drop.report(&format!("{query}&rounding={rounding}")));
        let [before, after] = [&nearest, &calibrated].map(|report| report.quality.clone().unwrap());
        assert_eq!(
            (calibrated.build.file_bytes, calibrated.check.status),
            (nearest.build.file_bytes, CheckStatus::Passed)
        );
        assert_eq!((after.examples, after.set_aside), (before.examples, 0), "{query}");
        assert!(loss(&after) < 0.9 * loss(&before), "{paths:?} {query}: {} to {}", loss(&before), loss(&after));
        assert_eq!(progress(&drop, "Writing text") > 0, paths == ["workloads/chat"]);
    }
}

#[test]
fn the_examples_that_calibrate_do_not_judge() {
    for (path, examples, job, half) in loops_with_examples() {
        let report = Dropped::briefly(files(&[path])).with(examples).report(&format!("{job}&dtype=int8&{CALIBRATED}"));
        let quality = report.quality.as_ref().unwrap();
        assert_eq!(
            (quality.set_aside, quality.examples, report.check.status),
            (half, half, CheckStatus::Passed),
            "{path}"
        );
        assert!(!note(&report).ends_with("calibrated: 0."), "{path}: {}", note(&report));
    }
    let lone = Dropped::briefly(files(&[BERT, TOKENIZER])).with([file("one.txt", "The sun is up.")]);
    let quality = lone.quality(&format!("dtype=q4&{CALIBRATED}"));
    assert_eq!((quality.set_aside, quality.examples), (0, 1));
}

#[test]
fn it_gives_the_same_file_each_time_on_either_runtime_and_is_cached() {
    for (path, job) in [("workloads/chat", GENERATE), ("workloads/t5", GENERATE)] {
        let drop = Dropped::briefly(files(&[path]));
        let query = format!("{job}&dtype=q4&judge=timed&{CALIBRATED}");
        let first = built_model(&drop.run(&query));
        assert!(built_model(&drop.run(&format!("{query}&ignore-cache=1&runtime=onnxruntime"))) == first, "{path}");
        drop.fake.events.take();
        assert!(built_model(&drop.run(&query)) == first && progress(&drop, "Rounding") == 0, "{path}");
        assert!(built_model(&drop.with([prompts()]).run(&query)) != first, "{path}");
    }
}

#[test]
fn it_can_be_cancelled_between_layers_and_stores_nothing_then() {
    let drop = Dropped::briefly(files(&[BERT, TOKENIZER]));
    assert!(drop.run_until(&format!("{BERT_Q4}&{CALIBRATED}"), || progress(&drop, "Rounding") == 3).is_none());
    assert_eq!((drop.fake.workers.get(), drop.fake.stored.borrow().len()), (0, 0));
}

#[test]
fn a_picture_model_needs_examples_and_a_setting_with_no_effect_is_named() {
    let resnet = Dropped::briefly(files(&["zoo/resnet/model.onnx"]));
    let query = format!("image-size=32x32&dtype=int8-static&{CALIBRATED}");
    resnet.assert_refuses(&format!("dtype=int8-weights&{CALIBRATED}"), "needs examples for this model");
    assert!(note(&resnet.with(files(&[COLOURS])).report(&query)).contains("rounding is calibrated: 1"));
    let report = resnet.report(&format!("dtype=fp16&block-64=**&{CALIBRATED}"));
    assert!(kinds(&report.warnings).contains(&"idle-rounding"));
    Dropped::briefly(files(&[BERT, TOKENIZER]))
        .assert_refuses(&format!("{BERT_Q4}&{CALIBRATED}&block-64=decoder"), "block-64");
}

#[test]
fn a_low_agreement_offers_it_and_a_search_tries_it() {
    let bert = Dropped::briefly(files(&[BERT, TOKENIZER]));
    let nearest = bert.report(BERT_Q4);
    let least = 1.0 - 0.9 * loss(nearest.quality.as_ref().unwrap());
    let sweep =
        bert.sweep(&format!("job=best&vary.dtype=q4&vary.runtime=rust&dim.sequence_length=16&min-agreement={least}"));
    assert_eq!(sweep.winner().unwrap().1.label(), "rust, q4, calibrated rounding");
    assert_eq!((sweep.cells.len(), sweep.rankings.len()), (2, 0));
    let chat = Dropped::briefly(files(&["workloads/chat"]));
    let offers = |query: &str| chat.report(query).warnings.iter().any(|warning| warning.message().contains(CALIBRATED));
    assert_eq!(
        ["nearest", "calibrated"].map(|rounding| offers(&format!("{GENERATE}&dtype=q4&rounding={rounding}"))),
        [true, false]
    );
}

#[test]
fn a_size_budget_buys_a_curve_of_builds_that_fit_it_across_all_parts() {
    for (path, parts) in [("workloads/chat", 1), ("workloads/t5", 2)] {
        let drop = Dropped::briefly(files(&[path]));
        let job = "workload=generate&max-new-tokens=16";
        let [small, large] = ["q4", "int8-weights"]
            .map(|dtype| drop.report(&format!("{job}&dtype={dtype}&judge=timed")).build.file_bytes);
        let most = (small + 2 * large) / 3;
        let sweep = drop.sweep(&format!(
            "job=best&{job}&vary.dtype=q4&vary.runtime=rust&min-agreement=1&max-mb={}",
            most as f64 / 1e6
        ));
        let spent = Vec::from_iter(sweep.cells.iter().filter(|cell| cell.mixed_from == Some(0)));
        let sizes =
            Vec::from_iter(spent.iter().map(|cell| {
                cell.report.as_ref().unwrap_or_else(|| panic!("{path}: {:?}", cell.state)).build.file_bytes
            }));
        assert!(
            sizes.len() == 3 && sizes.is_sorted() && sizes[2] <= most,
            "{path}: {sizes:?} of {most}, {:?}",
            sweep.warnings
        );
        assert!(
            sweep.rankings.len() >= parts
                && sweep.rankings.iter().flat_map(|own| &own.layers).all(|layer| layer.choices.is_empty())
        );
        let [plain, last] = [&sweep.cells[1], spent[2]];
        assert_eq!(
            (plain.config.export.rounding, matches!(plain.state, State::Dropped(_))),
            (Rounding::Calibrated, true)
        );
        assert!(loss(last.quality().unwrap()) < 0.7 * loss(plain.quality().unwrap()), "{path}");
        let builds = candidates(&sweep);
        assert!(sizes_near_budget(&sweep, &builds).unwrap().contains(&(sizes[2] as f64 / 1e6)));
        assert_eq!(sweep.cells[first_pick(&sweep, &builds).unwrap()].mixed_from, Some(0));
        assert!(frontier(&builds).is_sorted_by(|a, b| a.megabytes < b.megabytes && a.agreement < b.agreement));

        // The settings of a point make its file again.
        let settings = contract::settings::to_query(last.settings_to_adopt(true));
        let again = drop.report(&format!("{job}&{settings}"));
        assert_eq!(
            (&again.cache.key, &again.quality),
            (&last.report.as_ref().unwrap().cache.key, &last.quality().cloned()),
            "{path}"
        );
    }
}
