//! The host's budgets decide how long a job measures, and nothing of what it finds.

use contract::reports::CheckStatus;
use workbench_lab::Budgets;
use workbench_lab::host::Host;

use crate::fake::*;

fn busy(budgets: Budgets) -> Fake {
    Fake::new(Setup { budgets, busy_seed: Some(1), compiles_slowly: true, ..Setup::default() })
}

#[test]
fn every_job_that_waits_ends_sooner_on_minimal_budgets() {
    let jobs = [
        "warmup=auto&iterations=2",
        "warmup=auto&iterations=2&runtime=onnxruntime",
        "operators=1",
        "model=blocked/bert-base",
        "job=compare",
        "job=sweep&vary.dtype=source,fp16",
        "job=best&vary.optimize=O1,O3",
    ];
    for query in jobs {
        let [usual_ms, minimal_ms] = [Budgets::USUAL, Budgets::MINIMAL].map(|budgets| {
            let fake = busy(budgets);
            fake.run(&format!("device=cpu&{query}")).unwrap();
            fake.now()
        });
        assert!(minimal_ms < usual_ms, "{query}: {minimal_ms} and {usual_ms}");
    }
}

#[test]
fn a_comparison_on_minimal_budgets_still_has_three_fresh_loads_and_finds_twice_the_work() {
    let found = busy(Budgets::MINIMAL).sweep("job=compare&against=batch%3D2").comparison().unwrap();
    assert_eq!((found.loads, found.pairs, found.verdict), (3, 15, stats::Verdict::Slower));
}

#[test]
fn minimal_budgets_skip_no_check_and_say_that_the_engine_was_cold() {
    let engine_fault = |at: &Moment| (at.runs > 3).then_some(Fault::WrongOutputs);
    let faulty = Fake::new(Setup { budgets: Budgets::MINIMAL, engine_fault, ..Setup::default() });
    assert_eq!(faulty.report("device=cpu&warmup=auto").check.status, CheckStatus::Failed);
    let hurried = busy(Budgets::MINIMAL).report("device=cpu&warmup=auto&runtime=onnxruntime");
    assert!(kinds(&hurried.warnings).contains(&"cold-engine"));
}
