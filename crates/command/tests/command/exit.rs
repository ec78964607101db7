use command::{Answer, Printed};
use contract::protocol::command::{JobOutput, JobResult};
use contract::protocol::{Failure, review};
use contract::reports::{
    Accuracy, Cell, CheckStatus, Data, Margin, Matches, Outcome, Purpose, Quality, Remedy, Reply, Report, State, Sweep,
    WRONG_OUTPUTS, Warning,
};
use contract::settings::{Device, Runtime};
use stats::{Comparison, Latency, Verdict};

use crate::read;

fn report(agreement: f64) -> Report {
    let quality =
        Quality { real: true, data: Data::Text, examples: 9, agreement: Some(agreement), ..Quality::default() };
    let samples_ms = vec![10.0; 4];
    Report { schema: 1, latency_ms: Latency::of(&samples_ms), samples_ms, quality: Some(quality), ..Report::default() }
}

fn comparison(ratio: f64, agreement: f64) -> Sweep {
    let comparison =
        Comparison { ratio, interval: (ratio - 0.02, ratio + 0.02), pairs: 9, loads: 3, verdict: Verdict::Unclear };
    let cell = |agreement, against| Cell {
        state: State::Measured,
        report: Some(report(agreement)),
        against,
        ..Cell::default()
    };
    let cells = vec![cell(1.0, None), cell(agreement, Some(Margin { cell: 0, comparison }))];
    Sweep { schema: 1, purpose: Purpose::Compare, cells, ..Sweep::default() }
}

fn answer(outcome: impl Into<Outcome>) -> Answer {
    done(JobOutput { outcome: outcome.into().to_json(), ..JobOutput::default() })
}

fn done(output: JobOutput) -> Answer {
    of_result(JobResult::Done(output.into()))
}

fn of_result(result: JobResult) -> Answer {
    Answer { from: None, result, partial: None, write_error: None }
}

fn conclude(line: &str, outcome: impl Into<Outcome>) -> Printed {
    read(line).unwrap().conclude(vec![answer(outcome)])
}

const GATED: &str = "compare a b --max-slowdown 5% --min-agreement 0.99";

#[test]
fn each_gate_decides_by_its_own_figure() {
    let cases = [(1.0, 0.995), (1.04, 0.99), (1.06, 1.0), (0.5, 0.98999)];
    let [within, near, slow, lossy] = cases.map(|(ratio, agreement)| conclude(GATED, comparison(ratio, agreement)));
    assert_eq!([&within, &near, &slow, &lossy].map(|printed| printed.code), [0, 0, 1, 1]);
    assert!(near.stdout.contains("another run may decide otherwise") && !within.stdout.contains("another run"));
    assert!(near.stdout.contains("Passed: B takes 4.00% more time than A"), "{}", near.stdout);
    assert!(slow.stdout.contains("Failed: B takes 6.00% more time than A"), "{}", slow.stdout);
    assert!(
        lossy.stdout.contains("Failed: The agreement is 0.98999 on 9 texts, which is under 0.99."),
        "{}",
        lossy.stdout
    );
    assert_eq!(conclude("compare a b", comparison(2.0, 0.5)).code, 0);
}

#[test]
fn the_json_lists_each_gate_and_the_terminal_shows_the_evidence() {
    let mut run = report(0.995);
    let quality = run.quality.as_mut().unwrap();
    quality.worst = Some(0.4);
    quality.details.boxes = Some(Matches { matched: 3, lost: 1, gained: 4 });
    quality.details.kl_divergence = Some(0.02);
    quality.accuracy = Some(Accuracy { source: 0.8, build: 0.7, ..Accuracy::default() });
    quality.preprocessing = Some("Stretched (a guess)".into());
    quality.is_guessed = true;
    let line = "perf a --min-agreement 0.99 --min-worst 0.5 --max-lost 0 --max-kl 0.05 --max-accuracy-drop 10%";
    let printed = conclude(&format!("{line} -f json"), run.clone());
    let gates = Outcome::from_json(&printed.stdout).unwrap().gates_mut().clone();
    let listed = Vec::from_iter(
        gates.iter().map(|own| format!("{} {} {:.3} {}", own.name, own.limit, own.value.unwrap(), own.passed)),
    );
    let wanted = [
        "min-agreement 0.99 0.995 true",
        "min-worst 0.5 0.400 false",
        "max-lost 0 0.250 false",
        "max-kl 0.05 0.020 true",
        "max-accuracy-drop 0.1 0.100 true",
    ];
    assert_eq!((printed.code, listed), (1, wanted.map(String::from).into()));
    let reported = conclude("report run.json", Outcome::from_json(&printed.stdout).unwrap());
    assert!(reported.code == 0 && reported.stdout.contains("Failed: The build loses 1"), "{}", reported.stdout);

    let answers = ["cat", "do\x1bg"].map(|line| review::Answer { lines: vec![line.into()], ..Default::default() });
    let worst = review::Entry { name: "a.png".into(), agreement: Some(0.4), answers, ..Default::default() };
    for format in ["text", "markdown"] {
        let result = JobResult::Done(
            JobOutput {
                outcome: Outcome::from(run.clone()).to_json(),
                worst_examples: vec![worst.clone()],
                ..JobOutput::default()
            }
            .into(),
        );
        let shown = read(&format!("{line} -f {format}")).unwrap().conclude(vec![of_result(result)]).stdout;
        let wanted =
            ["1 lost, 4 gained", "Stretched", "Worst examples", "png", "cat", "u{1b}", "loses 1 of the source"];
        assert!(wanted.iter().all(|words| shown.contains(words)), "{shown}");
    }
}

#[test]
fn what_was_not_measured_as_asked_passes_no_gate() {
    let faults: [fn(&mut Report); 6] = [
        |report| report.simulated = true,
        |report| report.quality = None,
        |report| report.quality.as_mut().unwrap().agreement = None,
        |report| report.warnings.push(Warning::NotJudged(String::new()).into()),
        |report| (report.config.device, report.device) = (Device::Webgpu, Device::Cpu),
        |report| report.config.runtime = Runtime::Onnxruntime,
    ];
    for fault in faults {
        let mut run = report(1.0);
        fault(&mut run);
        assert_eq!(["perf a --min-agreement 0.5", "perf a"].map(|line| conclude(line, run.clone()).code), [1, 0]);
    }
}

#[test]
fn the_exit_code_says_whose_fault_it_is() {
    let mut wrong = report(1.0);
    wrong.check.status = CheckStatus::Failed;
    let refused = conclude("perf a --save b.onnx", wrong.clone());
    assert_eq!((refused.code, refused.saves, conclude("report a.json", wrong).code), (1, false, 0));
    let with_failure = |reason: &str| {
        let mut sweep = comparison(1.0, 1.0);
        sweep.cells[1].state = State::Failed(reason.into());
        conclude(GATED, sweep).code
    };
    assert_eq!([WRONG_OUTPUTS, "It crashed."].map(with_failure), [1, 3]);
    let ended = |result| read("perf a").unwrap().conclude(vec![of_result(result)]).code;
    assert_eq!([JobResult::Refused("No.".into(), None), JobResult::Failed("No.".into(), None)].map(ended), [2, 3]);
}

#[test]
fn a_name_is_inert_in_every_format() {
    let mut run = report(1.0);
    run.model.name = "=a\x1b[2J\u{9b}\u{202e}<b>|".into();
    run.fallback = Some(run.model.name.clone());
    for format in ["text", "csv", "markdown"] {
        let Printed { stdout, stderr, .. } = conclude(&format!("perf a -f {format}"), run.clone());
        assert!(stdout.contains("u{1b}") && !(stdout + &stderr).contains(['\x1b', '\u{9b}', '\u{202e}']), "{format}");
    }
    assert_eq!(Outcome::from_json(&conclude("perf a -f json", run.clone()).stdout).unwrap(), run.into());
}

#[test]
fn a_file_has_the_format_of_its_ending_and_a_lost_device_leaves_the_others() {
    let invocation = read("perf a --webdriver x --webdriver y -o a.json -o a.CSV -o a.md -o a").unwrap();
    let printed = invocation.conclude(vec![
        Answer { from: Some("x".into()), ..of_result(JobResult::Failed("Gone.".into(), None)) },
        answer(report(1.0)),
    ]);
    assert_eq!((printed.code, printed.stderr.as_str()), (3, "Error: x: Gone.\n"));
    let [json, csv, markdown, other] = &Vec::from_iter(printed.files.into_iter().map(|(_, text)| text))[..] else {
        panic!()
    };
    assert_eq!(
        (Outcome::all_from_json(json).unwrap(), json.starts_with('['), json),
        (vec![report(1.0).into()], true, other)
    );
    assert!(csv.starts_with("\u{feff}model,") && markdown.contains("| device | cores | adapter | browser |"));
}

#[test]
fn a_remedy_is_worded_for_a_terminal() {
    let failure = Failure::Refused("The repo was not found.".into(), Some(Remedy::IdOrToken));
    assert!(failure.to_string().ends_with("or enter an access token."));
    let printed = read("perf a").unwrap().conclude(vec![of_result(failure.into())]);
    assert_eq!(
        (printed.code, printed.stderr.as_str()),
        (
            2,
            "Error: The repo was not found. Check the id's spelling. For a private repo, run hf auth login or set HF_TOKEN.\n"
        )
    );
}

#[test]
fn an_artifact_that_cannot_be_made_is_an_error_beside_the_outcome() {
    let result = JobResult::Done(
        JobOutput {
            outcome: Outcome::from(report(1.0)).to_json(),
            not_saved: Some("It needs a config.".into()),
            ..JobOutput::default()
        }
        .into(),
    );
    let printed = read("perf a --save out/").unwrap().conclude(vec![of_result(result)]);
    assert!(printed.code == 2 && !printed.saves && !printed.stdout.is_empty());
    assert!(printed.stderr.contains("out/ was not written. It needs a config."));
}

#[test]
fn a_failed_write_still_prints_the_result() {
    let answer = Answer { write_error: Some("ENOSPC".into()), ..answer(report(1.0)) };
    let printed = read("perf a --save a.onnx").unwrap().conclude(vec![answer]);
    assert!(printed.code == 3 && !printed.saves && printed.stdout.contains("Time (p50)"));
    assert!(printed.stderr.contains("a.onnx was not written (ENOSPC)") && !printed.stderr.contains("Saved"));
}

#[test]
fn a_search_that_runs_out_of_time_gives_what_it_had() {
    let purpose = Purpose::FindBest { error_limit: 0.01, min_agreement: None, goal: Default::default(), max_mb: None };
    let mut sweep = Sweep { purpose, ..comparison(0.5, 1.0) };
    sweep.cells.push(Cell::default());
    sweep.cancel();
    let answer = Answer {
        partial: Some(Outcome::from(sweep).to_json()),
        ..of_result(JobResult::Failed("Too slow.".into(), None))
    };
    let printed = read("best a -o out.json --save b.onnx").unwrap().conclude(vec![answer]);
    assert!(printed.code == 3 && !printed.saves && printed.files[0].1.contains("\"partial\": true"));
    assert!(
        printed.stdout.contains("stopped after 2 of 3 builds") && !printed.stdout.contains("No build meets"),
        "{}",
        printed.stdout
    );
}

#[test]
fn the_terminal_quotes_the_examples_and_a_file_does_so_only_when_asked() {
    let mut run = report(0.9);
    run.generation = Some(Default::default());
    let output = JobOutput {
        outcome: Outcome::from(run).to_json(),
        worst_examples: vec![review::Entry { name: "secret.wav".into(), ..Default::default() }],
        left_out: vec!["broken.wav: It is no sound.".into()],
        withheld: Some(Reply { token_ids: vec![1], text: "my secret".into(), source_text: None }),
        ..JobOutput::default()
    };
    let printed = read("generate a -o a.md -o a.json -o a.csv").unwrap().conclude(vec![done(output.clone())]);
    assert!(printed.stdout.contains("my secret") && printed.stdout.contains("secret.wav"));
    assert!(printed.stderr.contains("Left out: broken.wav: It is no sound."));
    assert!(printed.files.iter().all(|(_, text)| !text.contains("secret") && !text.contains("broken")));
    assert!(
        read("generate a -o a.md --report-text").unwrap().conclude(vec![done(output)]).files[0]
            .1
            .contains("secret.wav")
    );
}

#[test]
fn a_machine_with_no_gpu_is_mentioned_once() {
    let run = Report { warnings: vec![Warning::AutoCpu("there is none".into()).into()], ..report(1.0) };
    let printed = conclude("perf a -f markdown", run);
    assert_eq!((printed.stdout.matches("chose the CPU").count(), printed.stderr.as_str()), (1, ""));
}
