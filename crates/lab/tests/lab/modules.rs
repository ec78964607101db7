use contract::building::BuilderRequest;
use contract::cache::CacheState;
use contract::report::Report;

use crate::fake::*;

fn shares(report: &Report) -> Vec<Option<f64>> {
    report.modules.iter().map(|module| module.share()).collect()
}

fn is_b(moment: &Moment) -> bool {
    moment.target.module.as_deref() == Some("b")
}

#[test]
fn modules_take_turns_with_the_whole_model_on_its_device() {
    for (device, floor_ms) in [("cpu", None), ("webgpu", Some(15.0))] {
        let fake = Fake::usual();
        let report = fake.report(&format!("device={device}&module=*&iterations=4"));
        assert_eq!((shares(&report), report.gpu_floor_ms), (vec![Some(0.25); 3], floor_ms));
        assert!(report.modules.iter().all(|module| module.samples_ms.len() == 4) && fake.most_workers.get() == 2);
    }
}

#[test]
fn a_module_that_fails_at_any_step_ends_only_itself() {
    let faulty = |engine_fault| Setup { engine_fault, ..Setup::default() };
    let builder_crashes = |request: &BuilderRequest, _| matches!(request, BuilderRequest::Build(build) if build.target.module.as_deref() == Some("b"));
    let setups = [
        faulty(|at| is_b(at).then_some(Fault::Error)),
        faulty(|at| is_b(at).then_some(Fault::Crash)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::Error)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::Crash)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::WrongOutputs)),
        Setup { builder_crashes, ..Setup::default() },
    ];
    for (case, setup) in setups.into_iter().enumerate() {
        let report = Fake::new(setup).report("device=cpu&module=*");
        assert_eq!(
            (shares(&report), kinds(&report.warnings)),
            (vec![Some(0.25), None, Some(0.25)], vec!["modules-failed"]),
            "{case}"
        );
        assert_eq!(
            (report.modules[0].cache.state, report.modules[0].samples_ms.len()),
            (CacheState::Miss, 20),
            "{case}"
        );
    }
}

#[test]
fn no_share_is_taken_of_a_whole_that_has_gone_wrong() {
    let engine_fault = |at: &Moment| (at.target.module.is_none() && at.runs > 30).then_some(Fault::WrongOutputs);
    let report = Fake::new(Setup { engine_fault, ..Setup::default() }).report("module=a");
    assert!(report.modules[0].problem().unwrap().starts_with("The whole model's outputs went wrong"));
}
