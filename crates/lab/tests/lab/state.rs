//! What the next model inherits, and when a result is older than the page's settings.

use contract::reports::Cell;
use contract::settings::{JobKind, Workload};
use workbench_lab::state::{Inheritance, changes_since};
use workbench_lab::{Examples, Subject};

use crate::fake::{Fake, drive, job};
use crate::fixtures::file;

fn of_repo(fake: &Fake, query: &str) -> Subject {
    let model = drive(fake.lab().fetch(&job(query).config), || false).unwrap().unwrap().ok().unwrap();
    Subject::Model { model: model.into(), examples: Examples::default() }
}

#[test]
fn sizes_stay_for_another_file_of_the_repo_and_results_for_the_same_file() {
    let fake = Fake::usual();
    let first = of_repo(&fake, "model=a/one");
    let inherited = |query: &str| {
        let own = job("batch=4&keep=head&optimize=O2");
        let next = Inheritance::of(&own, Some(first.identity()), Some(&first), &of_repo(&fake, query), [false; 2]);
        (next.job.config.without(|name| name == "model" || name == "file").to_query(), next.has_results)
    };
    assert_eq!(inherited("model=a/one"), ("optimize=O2&keep=head&batch=4".into(), true));
    assert_eq!(inherited("model=a/one&file=onnx/model_q4.onnx"), ("optimize=O2&batch=4".into(), false));
    assert_eq!(inherited("model=a/two"), ("optimize=O2".into(), false));
}

#[test]
fn a_precision_that_needs_examples_does_not_stop_a_model_that_has_none() {
    let fake = Fake::usual();
    let next = of_repo(&fake, "model=a/two");
    let own = job("dtype=int8-static&threads=1");
    let dtype = |set_for: Option<&str>, examples: [bool; 2]| {
        let inherited = Inheritance::of(&own, set_for, None, &next, examples);
        (inherited.job.get("dtype"), inherited.remark.is_some())
    };
    assert_eq!(dtype(Some("another"), [false; 2]), ("source".into(), true));
    assert_eq!(
        [dtype(Some("another"), [false, true]), dtype(None, [false; 2])],
        [0; 2].map(|_| ("int8-static".into(), false))
    );
    assert_eq!(own.config.remembered().to_query(), "threads=1");
}

#[test]
fn a_result_is_older_than_what_would_change_its_figures() {
    let subject = Fake::usual().subject("a/model");
    let changes = |kind, then: &str, now: &str| changes_since(kind, (&subject, &job(then)), (&subject, &job(now)));
    assert_eq!(changes(JobKind::Benchmark, "batch=2", "dtype=int8&rebuild=1&module=a"), ["batch", "dtype"]);
    assert_eq!(changes(JobKind::Benchmark, "job=generate", ""), ["workload"]);
    assert_eq!(changes(JobKind::Benchmark, "", "job=best&goal=size"), [""; 0]);
    assert_eq!(changes(JobKind::Best, "", "job=best&goal=size"), ["goal"]);
    let with_examples =
        Subject::Model { model: subject.model().unwrap().clone(), examples: [file("a.txt", "a")].into() };
    assert_eq!(changes_since(JobKind::Benchmark, (&subject, &job("")), (&with_examples, &job(""))), ["the examples"]);
}

#[test]
fn another_models_run_gives_its_build_without_its_layers() {
    let cell = Cell {
        settings: vec![("dtype".into(), "int8".into())],
        config: job("dtype=int8&keep=head").config,
        ..Cell::default()
    };
    let names = |is_its_model| Vec::from_iter(cell.settings_to_adopt(is_its_model).into_iter().map(|(name, _)| name));
    assert_eq!(
        (names(true), names(false)),
        (
            "dtype keep keep-as rounding accuracy-level block-16 block-32 block-64 block-128"
                .split(' ')
                .map(String::from)
                .collect(),
            vec!["dtype".into()]
        )
    );
}

#[test]
fn a_workload_that_is_set_outranks_the_jobs_spelling() {
    assert_eq!(job("job=generate&workload=inference").config.work.workload, Workload::Inference);
    assert_eq!(job("job=generate&workload=auto").config.work.workload, Workload::Generate);
}
