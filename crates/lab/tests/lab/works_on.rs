//! The table of where a build works, its gate, and the folder that waits for it.

use contract::reports::{Report, State, Works};
use contract::settings::{Artifact, Precision, Runtime};
use runner::Optimizer;
use workbench_lab::export;

use crate::fake::{Fake, Fault, INFERENCE_MS, Moment, Setup, drive};
use crate::fixtures::*;

fn faulty(engine_fault: fn(&Moment) -> Option<Fault>) -> Fake {
    Fake::new(Setup { engine_fault, ..Setup::default() })
}

fn rows(report: &Report) -> Vec<String> {
    let row = |row: &contract::reports::WorksOn| {
        let fix = row.fix.as_ref().map(|(name, value)| format!(" {name}={value}")).unwrap_or_default();
        format!("{} {} {}{fix}", row.ort, row.device, row.status)
    };
    report.works_on.iter().map(row).collect()
}

#[test]
fn each_build_gets_its_own_verdict_and_a_fix_that_was_seen_to_work() {
    let fake = faulty(|moment| match moment.library {
        "ort/default/" if moment.webgpu => Some(Fault::WrongOutputs),
        "ort/transformers-4/" if !moment.webgpu && moment.optimizer == Optimizer::All => Some(Fault::Error),
        "ort/transformers-3/" if moment.runs > 2 => Some(Fault::WrongOutputs),
        "ort/transformers-2/" => Some(Fault::Crash),
        _ => None,
    });
    let report = fake.report("device=cpu&works-on=1");
    let expected = [
        "auto cpu right",
        "auto webgpu right",
        "default cpu right",
        "default webgpu wrong device=cpu",
        "transformers-4 cpu refused engine-optimize=basic",
        "transformers-4 webgpu right",
        "transformers-3 cpu wrong",
        "transformers-3 webgpu wrong",
        "transformers-2 cpu refused",
        "transformers-2 webgpu refused device=cpu",
    ];
    assert_eq!(rows(&report), expected);
    for row in &report.works_on {
        assert_eq!(row.p50_ms.map(f64::round), (row.status == Works::Right).then_some(INFERENCE_MS));
    }
    assert_eq!((fake.builds_made.get(), report.gates.len(), fake.workers.get()), (1, 0, 0));
}

#[test]
fn the_gate_tries_only_what_it_names_and_fails_for_what_could_not_be_tried() {
    let gated = |fake: &Fake, targets: &str| {
        let report = fake.report(&format!("device=cpu&must-work-on={targets}"));
        (report.works_on.len(), report.gates[0].passed)
    };
    let fake = faulty(|moment| (moment.webgpu && moment.library == "ort/default/").then_some(Fault::WrongOutputs));
    let cases = ["default:cpu", "default", "transformers-2", "transformers-2:webgpu", "all"];
    assert_eq!(cases.map(|targets| gated(&fake, targets)), [(1, true), (2, false), (1, true), (1, false), (9, false)]);
    let no_gpu = Fake::new(Setup { adapter: None, ..Setup::default() });
    assert_eq!(["default", "default:webgpu"].map(|targets| gated(&no_gpu, targets)), [(1, true), (0, false)]);
    let unreachable = Fake::new(Setup { missing_role: "onnxruntime", ..Setup::default() });
    let report = unreachable.report("device=cpu&must-work-on=default:cpu");
    assert_eq!((rows(&report), report.gates[0].passed), (vec!["default cpu unchecked".into()], false));
}

#[test]
fn a_search_drops_a_build_that_does_not_work_where_it_must() {
    let fake = faulty(|moment| {
        (moment.target.export.dtype == Precision::Int8 && moment.library == "ort/default/").then_some(Fault::Error)
    });
    let search = |query: &str| fake.sweep(&format!("job=best&runtime=onnxruntime&vary.dtype=source,int8&{query}"));
    assert_eq!(search("min-agreement=0.9").winner().unwrap().0, 1);
    let sweep = search("min-agreement=0.9&must-work-on=default:cpu&works-on=1");
    assert!(matches!(&sweep.cells[1].state, State::Dropped(why) if why.contains("on the CPU: refused")));
    let tables = Vec::from_iter(sweep.cells.iter().map(|cell| cell.report.as_ref().unwrap().works_on.len()));
    assert_eq!((sweep.winner().unwrap().0, tables), (0, vec![10, 1]));
}

#[test]
fn a_whole_generation_is_tried_there() {
    let report = Dropped::briefly(files(&["workloads/t5"]))
        .report("job=generate&prompt=A cat.&max-new-tokens=3&must-work-on=transformers-3:cpu");
    assert_eq!(rows(&report), ["transformers-3 cpu right"]);
    assert!(report.works_on[0].p50_ms.unwrap() > 0.9 * report.latency_ms.mean);
}

#[test]
fn a_folder_and_its_code_wait_for_a_run_on_the_build_of_transformers_js() {
    let chat = Dropped::briefly(files(&["workloads/chat"]));
    let query = "workload=generate&prompt=A cat.&max-new-tokens=2";
    let tries = || chat.fake.requests.borrow().iter().filter(|name| *name == "AsDownloaded").count();
    let saved = |query: &str, runtime| {
        let folder = export(&chat.run(query), runtime, Artifact::Transformers).unwrap();
        let before = tries();
        let files = drive(chat.fake.lab().files_of(&folder), || false).unwrap().unwrap();
        (folder.snippet.map(|code| code.lines().next().unwrap().into()), tries() - before, files[0].0.clone())
    };
    let import = |package: &str, major: u8| {
        Some(format!(
            "import {{ AutoModelForCausalLM, env }} from \"@{package}/transformers\"; // Transformers.js {major}"
        ))
    };
    assert_eq!(saved(query, None), (None, 1, "onnx/model.onnx".into()));
    let search = format!("{query}&job=best&vary.dtype=source");
    assert_eq!(saved(&search, Some(Runtime::Onnxruntime)), (import("huggingface", 4), 0, "onnx/model.onnx".into()));
    assert_eq!(
        saved(&format!("{query}&ort=transformers-2&dtype=int8"), None),
        (import("xenova", 2), 0, "onnx/decoder_model_merged_quantized.onnx".into())
    );
}
