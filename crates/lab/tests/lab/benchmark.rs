use contract::reports::{CheckStatus, Outcome};
use workbench_lab::Event;

use crate::fake::*;

#[test]
fn it_loads_and_feeds_once_and_checks_before_and_after_the_timing() {
    let fake = Fake::usual();
    let report = fake.report("device=cpu&iterations=5&batch=2");
    assert_eq!((report.samples_ms, report.phases_ms.first_run), (vec![120.0; 5], 360.0));
    assert_eq!(
        (report.check.status, report.threads, report.memory.measured_bytes),
        (CheckStatus::Passed, 2, Some(1000))
    );
    assert_eq!((report.warnings, fake.workers.get(), fake.ended_busy.get()), (vec![], 0, 0));
    let mut steps = fake.requests.take();
    steps.retain(|step| ["Load", "Feed", "Run", "CheckOutputs"].contains(&step.as_str()));
    steps.dedup();
    let (timed, first_answer) = steps.split_at(6);
    assert_eq!(timed, ["Load", "Feed", "Run", "CheckOutputs", "Run", "CheckOutputs"]);
    assert_eq!(first_answer, ["Load", "Feed", "Run"]);
}

#[test]
fn with_no_warm_up_the_cold_run_is_the_first_sample() {
    let samples = |query: &str| Fake::usual().report(&format!("device=cpu&{query}")).samples_ms;
    assert_eq!(samples("warmup=0&iterations=3"), [180.0, 60.0, 60.0]);
    assert_eq!(samples("warmup=0&iterations=1"), [180.0]);
    assert_eq!(samples("warmup=1&iterations=2"), [60.0, 60.0]);
}

#[test]
fn auto_warms_up_until_runs_have_stopped_gaining() {
    let report = |query: &str| Fake::usual().report(&format!("device=cpu&iterations=2&{query}"));
    assert_eq!(["", "warmup=3", "warmup=0"].map(|query| report(query).warmups), [Some(7), Some(3), Some(0)]);
}

#[test]
fn an_engine_that_the_browser_may_be_compiling_is_waited_for_or_warned_of() {
    let report = |query: &str| Fake::new(Setup { compiles_slowly: true, ..Setup::default() }).report(query);
    let [waited, hurried, other] = ["runtime=onnxruntime", "runtime=onnxruntime&warmup=3", "warmup=3"]
        .map(|query| report(&format!("device=cpu&{query}")));
    assert!(waited.warmups.unwrap() as f64 * INFERENCE_MS > 3000.0);
    assert_eq!([&waited, &hurried, &other].map(|report| kinds(&report.warnings).join("")), ["", "cold-engine", ""]);
}

#[test]
fn a_simulation_waits_for_such_an_engine_too() {
    let fake = Fake::new(Setup { compiles_slowly: true, ..Setup::default() });
    let report = fake.report("device=cpu&runtime=onnxruntime&model=blocked/bert-base");
    assert!(report.simulation.unwrap().elapsed_ms > 5000.0);
}

#[test]
fn compiled_code_lasts_only_while_a_worker_runs_it() {
    let fake = Fake::new(Setup { compiles_slowly: true, ..Setup::default() });
    let has_waited = |warmups: Option<usize>| warmups.unwrap() as f64 * INFERENCE_MS > 3000.0;
    for _ in 0..2 {
        assert!(has_waited(fake.report("device=cpu&runtime=onnxruntime").warmups));
    }
    let elapsed_ms =
        |against: &str| fake.sweep(&format!("job=compare&device=cpu&ort=transformers-2&against={against}")).elapsed_ms;
    assert!(elapsed_ms("ort%3Dtransformers-4") > elapsed_ms("") + 3000.0);
}

#[test]
fn each_worker_of_a_jsep_build_has_its_own_code_and_is_waited_for_longer() {
    let queries = ["runtime=onnxruntime", "ort=default", "ort=default&threads=2&against=threads%3D1"];
    let [plain, together, apart] = queries.map(|query| {
        let fake = Fake::new(Setup { compiles_slowly: true, ..Setup::default() });
        let sweep = fake.sweep(&format!("job=compare&device=cpu&{query}"));
        (fake.cold_workers.get(), (sweep.elapsed_ms / 12_000.0) as usize)
    });
    // Each side has a worker and a wait. Then the second joins the first, or else each gets another for three loads.
    assert_eq!([together, apart].map(|(workers, _)| workers - plain.0), [2, 8]);
    assert!(plain.1 <= 1 && together.1 == 3 && apart.1 >= 5, "{plain:?} {together:?} {apart:?}");
}

#[test]
fn a_duration_adds_samples_until_it_has_passed() {
    let samples = |query: &str| Fake::usual().report(&format!("device=cpu&iterations=5&{query}")).samples_ms.len();
    assert_eq!(["duration=3", "duration=0.1s"].map(samples), [50, 5]);
}

#[test]
fn runs_that_are_too_short_for_the_clock_are_batched_at_any_number_of_warm_ups() {
    for warmup in ["0", "1", "3", "auto"] {
        // Only the cold run spans 20 steps.
        let fake = Fake::new(Setup { clock_step_ms: 8.0, ..Setup::default() });
        let report = fake.report(&format!("device=cpu&iterations=4&warmup={warmup}"));
        assert_eq!((report.runs_per_sample, report.samples_ms), (3, vec![60.0; 4]), "{warmup}");
    }
}

#[test]
fn the_report_names_the_optimizer_that_ran_and_a_level_that_the_engine_lacks() {
    let ran = |query: &str| {
        let report = Fake::usual().report(&format!("device=cpu&{query}"));
        format!("{} {:?}", report.optimized_as(), kinds(&report.warnings))
    };
    assert_eq!(ran("runtime=onnxruntime"), "O1 []");
    assert_eq!(ran("runtime=onnxruntime&engine-optimize=match"), "O1, engine's optimizer basic []");
    assert_eq!(ran("engine-optimize=basic"), "O1 [\"no-such-level\"]");
}

#[test]
fn the_gpus_floor_counts_once_for_each_read_back() {
    let warned = |model: &str| kinds(&Fake::usual().report(&format!("model={model}")).warnings).join("");
    assert_eq!(["a/model", "many/outputs"].map(warned), ["", "gpu-floor"]);
}

#[test]
fn samples_are_sent_as_they_arrive() {
    let fake = Fake::usual();
    fake.report("device=cpu&iterations=40");
    let count = |event| if let Event::Samples(report) = event { Some(report.samples_ms.len()) } else { None };
    assert_eq!(fake.events.take().into_iter().filter_map(count).collect::<Vec<_>>(), [0, 16, 32, 40]);
}

#[test]
fn until_stable_stops_when_it_is_or_says_that_time_ran_out() {
    let quiet = Fake::usual().report("device=cpu&iterations=4&until-stable=60");
    assert_eq!((quiet.samples_ms.len(), kinds(&quiet.warnings)), (32, vec![]));

    let busy =
        Fake::new(Setup { busy_seed: Some(1), ..Setup::default() }).report("device=cpu&iterations=4&until-stable=10");
    assert!(kinds(&busy.warnings).contains(&"not-stable"));
    assert!((8000.0..11_000.0).contains(&busy.samples_ms.iter().sum::<f64>()), "{:?}", busy.latency_ms);
}

#[test]
fn outputs_that_go_wrong_during_the_timing_fail_the_check() {
    let engine_fault = |moment: &Moment| (moment.runs > 10).then_some(Fault::WrongOutputs);
    assert_eq!(
        Fake::new(Setup { engine_fault, ..Setup::default() }).report("device=cpu").check.status,
        CheckStatus::Failed
    );
}

#[test]
fn every_job_warns_of_a_hidden_tab_and_reopens_from_its_json() {
    let jobs = [
        ("", "benchmark"),
        ("module=*", "benchmark"),
        ("model=blocked/bert-base", "benchmark"),
        ("job=compare", "compare"),
        ("job=sweep&vary.batch=1,2", "sweep"),
        ("job=best", "best"),
    ];
    for (query, name) in jobs {
        for (hidden_at_ms, count) in [(1000.0, 1), (-1.0, 0)] {
            let outcome = Fake::new(Setup { hidden_at_ms, ..Setup::default() }).run(query).unwrap().outcome;
            let json: serde_json::Value = serde_json::from_str(&outcome.to_json()).unwrap();
            let hidden = json["warnings"].as_array().unwrap().iter().filter(|warning| warning["kind"] == "hidden-tab");
            assert_eq!((json["job"].as_str(), hidden.count()), (Some(name), count), "{query}");
            assert_eq!(Outcome::from_json(&outcome.to_json()).unwrap(), outcome, "{query}");
        }
    }
}
