use bytes::Bytes;
use contract::protocol::builder::Target;
use contract::reports::{Adapter, Cell, Recommendation, Sweep};
use contract::settings::{Device, Job, Precision};
use results::decision::decisions;
use results::sweep::{TradeOff, by_error, by_file_size, curves, fate, size_axes, speed};
use serde_json::{Value, json};
use workbench_lab::Budgets;

use crate::fake::*;

fn busy(seed: u64) -> Fake {
    Fake::new(Setup { busy_seed: Some(seed), ..Setup::default() })
}

fn fates(sweep: &Sweep) -> Vec<String> {
    (0..sweep.cells.len()).map(|index| fate(sweep, index).split([':', '"']).next().unwrap().into()).collect()
}

fn json_of(query: &str) -> Value {
    serde_json::from_str(&Fake::usual().run(query).unwrap().outcome.to_json()).unwrap()
}

#[test]
fn a_sweep_gives_curves_whose_ratios_hold_through_slow_spells() {
    let largest_error = |seed: u64| {
        let fake = busy(seed);
        let sweep = fake.sweep("job=sweep&vary.dtype=source,int8&vary.batch=1,4,2");
        // The builder, two engines, and the one that takes their place.
        assert_eq!((size_axes(&sweep), fake.most_workers.get()), (vec!["batch".to_string()], 4));
        let curves = curves(&sweep, "batch");
        assert_eq!(curves.iter().map(|curve| &curve.label).collect::<Vec<_>>(), ["dtype source", "int8"]);
        let mut largest: f64 = 0.0;
        for (curve, speed) in curves.iter().zip([1.0, 0.6]) {
            for (&(size, ms, throughput), batch) in curve.points.iter().zip([1.0, 2.0, 4.0]) {
                assert_eq!((size, throughput), (batch, batch * 128_000.0 / ms));
                largest = largest.max((ms / curves[0].points[0].1 / batch / speed - 1.0).abs());
            }
        }
        largest
    };
    let errors = Vec::from_iter((1..=15).map(largest_error));
    assert!(stats::median(&errors) < 0.1 && errors.iter().all(|&error| error < 0.25), "{errors:?}");
}

#[test]
fn threads_that_spin_after_one_sides_run_do_not_slow_the_other() {
    let ratio = |spin_ms: f64, budgets: Budgets| {
        let fake = Fake::new(Setup { spin_ms, budgets, ..Setup::default() });
        let sweep = fake.sweep("job=compare&threads=2&against=runtime%3Donnxruntime");
        sweep.cells[1].against.as_ref().unwrap().comparison.ratio
    };
    let truth = ratio(0.0, Budgets::USUAL);
    assert!((ratio(30.0, Budgets::USUAL) / truth - 1.0).abs() < 0.001);
    assert!(ratio(30.0, Budgets { spin_ms: 0.0, ..Budgets::USUAL }) / truth < 0.9);
}

#[test]
fn the_best_trade_offs_are_those_that_nothing_beats_at_the_same_work() {
    let sweep = Fake::usual().sweep("job=sweep&vary.batch=2,1&vary.dtype=source,fp16,int8");
    let best = |points: Vec<TradeOff>| points.into_iter().map(|point| point.is_best).collect::<Vec<_>>();
    assert_eq!(
        (best(by_error(&sweep)), best(by_file_size(&sweep))),
        (vec![true, false, true], vec![false, false, true])
    );
}

#[test]
fn a_failed_cell_ends_only_itself_whenever_it_fails_and_even_as_the_baseline() {
    type FaultAt = fn(&Moment) -> Option<Fault>;
    let faults: [(FaultAt, &str); 4] = [
        (|at| is_fp32(at.target).then_some(Fault::WrongOutputs), "Failed. Its outputs are wrong. Output "),
        (|at| is_being_compared(at).then_some(Fault::WrongOutputs), "Failed. Its outputs are wrong. Output "),
        (|at| is_being_compared(at).then_some(Fault::Error), "Failed. rten failed"),
        (|at| is_being_compared(at).then_some(Fault::Crash), "Failed. The worker of rten crashed"),
    ];
    for (engine_fault, failed) in faults {
        let sweep = |dtypes: &str| {
            Fake::new(Setup { engine_fault, ..Setup::default() }).sweep(&format!("job=sweep&vary.dtype={dtypes}"))
        };
        let first = sweep("bf16,fp32,source,int8");
        let later = sweep("source,fp32,int8");
        assert!(fates(&first)[1].starts_with(failed) && fates(&later)[1].starts_with(failed), "{:?}", fates(&first));
        assert_eq!(
            [&fates(&first)[0], &fates(&first)[2], &fates(&first)[3]],
            ["Failed. No bf16.", "baseline", "faster than #3"]
        );
        assert_eq!((speed(&first, 1), speed(&later, 1), speed(&later, 2).unwrap().0.round()), (None, None, 36.0));
    }
}

fn is_being_compared(at: &Moment) -> bool {
    is_fp32(at.target) && at.loads == 2 && at.runs > 5
}

fn is_fp32(target: &Target) -> bool {
    target.export.dtype == Precision::Fp32
}

#[test]
fn a_baseline_that_goes_wrong_late_leaves_the_earlier_cells_their_times() {
    let engine_fault = |at: &Moment| (is_fp32(at.target) && at.loads > 4 && at.runs > 5).then_some(Fault::WrongOutputs);
    let sweep = Fake::new(Setup { engine_fault, ..Setup::default() }).sweep("job=sweep&vary.dtype=fp32,int8,fp16");
    assert!(fates(&sweep)[0].starts_with("Failed. Its outputs are wrong"), "{:?}", fates(&sweep));
    assert_eq!([1, 2].map(|cell| speed(&sweep, cell).unwrap().0.round()), [36.0, 66.0]);
    assert_eq!(sweep.cells[0].report.as_ref().unwrap().latency_ms.min, Some(INFERENCE_MS));
}

#[test]
fn the_search_finds_the_fastest_build_within_the_limit_and_the_budget() {
    for (limit, expected) in
        [(0.0, "rust, O1, dtype source"), (0.01, "rust, O3, dtype source"), (0.2, "rust, O2, int8")]
    {
        let mut right = 0;
        for seed in 0..20 {
            let fake = busy(seed);
            let finished = fake.run(&format!("device=cpu&job=best&error-limit={limit}")).unwrap();
            let sweep = finished.outcome.sweep().unwrap();
            let (_, winner) = sweep.winner().unwrap();
            right += usize::from(winner.label() == expected);
            let margins = &sweep.recommendation.as_ref().unwrap().margins;
            assert!(winner.error.unwrap() <= limit && margins.is_empty() == (limit == 0.0));
            assert!(
                sweep.elapsed_ms < 1100.0 * INFERENCE_MS && fake.most_workers.get() <= 4,
                "{} {}",
                sweep.elapsed_ms,
                fake.most_workers.get()
            );
            let (file, _): (Target, f64) =
                serde_json::from_slice(finished.chosen(None).unwrap().1.unwrap().model.content::<Bytes>()).unwrap();
            assert_eq!(file.export, winner.config.export);
        }
        assert!(right >= 19, "{right} of 20 at {limit}");
    }
}

#[test]
fn each_runtime_gets_the_winner_that_the_goal_and_the_budget_call_for() {
    let titles = |limits: &str| {
        let sweep = Fake::usual().sweep(&format!("job=best&device=cpu&{limits}"));
        decisions(&sweep).into_iter().map(|decision| decision.card.title).collect::<Vec<_>>()
    };
    assert_eq!(titles("max-mb=30"), ["Ship O2, int8 on the Rust engines", "Ship O2, int8 on ONNX Runtime Web"]);
    assert_eq!(titles("goal=size&runtime=onnxruntime")[0], "Ship O2, int8-weights on ONNX Runtime Web");
    assert_eq!(titles("goal=size&min-agreement=0.9")[0], "Ship O2, q4 on the Rust engines");
    assert_eq!(titles("max-mb=30&min-agreement=0.998")[0], "Ship O2, int8-weights on the Rust engines");
}

#[test]
fn with_no_winner_the_nearest_miss_comes_first() {
    let sweep = Fake::usual().sweep("job=best&device=cpu&max-mb=20");
    let card = decisions(&sweep).remove(0).card;
    assert_eq!((card.title.as_str(), card.lines.len()), ("No build can be recommended on the Rust engines", 4));
    assert!(
        card.lines[1].contains("(O2, int8-weights)") && card.lines[1].ends_with("over the budget of 20 MB."),
        "{card:?}"
    );
}

#[test]
fn webgpu_is_raced_only_on_a_hardware_adapter() {
    let races_webgpu = |software: bool| {
        let adapter = Some(Adapter { software, ..Adapter::default() });
        let sweep = Fake::new(Setup { adapter, ..Setup::default() })
            .run("job=best&vary.dtype=source")
            .unwrap()
            .outcome
            .sweep()
            .unwrap()
            .clone();
        sweep.cells.iter().filter(|cell| cell.report.as_ref().unwrap().device == Device::Webgpu).count()
    };
    assert_eq!([true, false].map(races_webgpu), [0, 2]);
}

#[test]
fn a_lossy_build_whose_error_is_unknown_is_never_recommended() {
    let sweep =
        Fake::usual().sweep("job=best&vary.runtime=rust&error-limit=1&vary.file=,onnx/model_q4.onnx&vary.optimize=O1");
    assert_eq!(fates(&sweep), ["baseline", "Dropped. Its error cannot be measured on this model."]);
    assert_eq!(sweep.recommendation, Some(Recommendation { cell: 0, margins: Vec::new() }));
}

#[test]
fn a_cell_that_did_not_run_as_its_label_says_gets_no_time() {
    let fake = Fake::new(Setup { adapter: None, isolated: false, ..Setup::default() });
    assert_eq!(fates(&fake.sweep("job=sweep&vary.device=cpu,webgpu")), ["baseline", "Failed. WebGPU is not available"]);
    assert_eq!(fates(&fake.sweep("job=sweep&vary.threads=1,4")), ["baseline", "Failed. It cannot use 4 threads"]);
    let sweep = fake.sweep("job=compare&against=threads%3D1&threads=4");
    assert_eq!(sweep.comparison(), None);
}

#[test]
fn a_comparison_is_labelled_by_what_changes_and_names_what_it_leaves_out() {
    let sweep = Fake::usual().sweep("job=compare&against=dtype%3Dint8%26threads%3D2&module=a");
    assert_eq!(
        sweep.cells.iter().map(Cell::label).collect::<Vec<_>>(),
        ["dtype source, threads auto", "int8, threads 2"]
    );
    assert!(sweep.warnings[0].message().contains("account of: module."));
}

#[test]
fn each_load_is_fresh_and_shares_a_worker_where_both_sides_have_one_engine() {
    for (against, workers_per_load) in [("optimize%3DO3", 1), ("runtime%3Donnxruntime", 2)] {
        let fake = Fake::new(Setup::default().without_first_answer());
        let loads = fake.sweep(&format!("job=compare&against={against}")).comparison().unwrap().loads;
        let count = |request: &str| fake.requests.borrow().iter().filter(|made| *made == request).count();
        assert_eq!((loads, count("Load"), count("Start")), (3, 2 + 2 * 3, 2 + workers_per_load * 3));
    }
}

#[test]
fn the_card_of_a_comparison_says_which_side_failed() {
    let card = |query: &str| results::verdict::card(&Fake::usual().sweep(query)).unwrap();
    let of_b = card("job=compare&against=dtype%3Dbf16");
    let of_a = card("job=compare&dtype=bf16&against=dtype%3Dint8");
    assert_eq!(
        (of_b.title.as_str(), &of_b.lines[..]),
        ("No verdict: B failed", &["B (bf16): No bf16.".to_string()][..])
    );
    assert_eq!(of_a.title, "No verdict: A failed");
}

#[test]
fn a_race_of_the_engines_has_each_one_s_costs() {
    let race = Job::race_of_engines(job("module=a&dtype=int8").config, &[Device::Cpu, Device::Webgpu]);
    let sweep = Fake::usual().run(&race.to_query()).unwrap().outcome.sweep().unwrap().clone();
    let rows = results::engines::table(&sweep).unwrap();
    assert_eq!(rows[0], ["rten on the CPU, 2 threads", "0 ms", "108 ms", "36.0 ms", "4.00 MB"]);
    assert_eq!(
        (rows.len(), sweep.warnings.len(), results::engines::table(&Fake::usual().sweep("job=compare"))),
        (4, 0, None)
    );
}

#[test]
fn a_plan_that_cannot_run_says_why() {
    let sizes = "1,2,3,4,5,6";
    let too_many = format!("job=sweep&vary.batch={sizes}&vary.dim.a={sizes}&vary.dim.b={sizes}");
    for (query, words) in [("job=sweep&vary.batch=1,1", "at least two"), (&too_many, "200")] {
        assert!(Fake::usual().failure(query).cause().contains(words), "{query}");
    }
}

#[test]
fn the_json_says_the_verdict_and_the_winner_outright() {
    let compared = json_of("job=compare&against=batch%3D2");
    assert_eq!(
        [&compared["verdict"], &compared["ratio"], &compared["interval"]],
        [&json!("slower"), &json!(2.0), &json!([2.0, 2.0])]
    );
    assert_eq!(json_of("job=compare")["verdict"], "same");
    assert_eq!(json_of("job=compare&against=dtype%3Dbf16")["verdict"], Value::Null);

    let best = json_of("job=best&device=cpu&vary.dtype=source,int8&vary.optimize=O1,O3");
    assert_eq!(best["winners"], json!({ "onnxruntime": 5, "rust": 1 }));
    let cell = |at: usize| ["file", "file_bytes", "eligible"].map(|field| best["cells"][at][field].clone());
    assert_eq!(
        [cell(1), cell(3)],
        [
            [json!("onnx/model.onnx"), json!(100_000_000), json!(true)],
            [json!("onnx/model.onnx"), json!(26_000_000), json!(false)]
        ]
    );
    assert_eq!(
        (&best["cells"][3]["config"]["dtype"], job(best["query"].as_str().unwrap()).vary.len()),
        (&json!("int8"), 2)
    );
}
