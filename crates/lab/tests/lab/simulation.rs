use contract::reports::CheckStatus;
use contract::settings::Device;

use crate::fake::*;

const BLOCKED: &str = "model=blocked/bert-base";

#[test]
fn a_model_that_cannot_be_fetched_is_predicted_from_warm_stand_ins() {
    let finished = Fake::usual().run(&format!("{BLOCKED}&device=cpu")).unwrap();
    let report = finished.outcome.report().unwrap();
    let parts = &report.simulation.as_ref().unwrap().parts;
    assert!(
        report.simulated
            && finished.chosen(None).unwrap().1.is_none()
            && parts.iter().all(|part| part.stand_in_ms == INFERENCE_MS)
    );
    assert_eq!(report.latency_ms.mean, parts.iter().map(|part| part.times * INFERENCE_MS).sum::<f64>());
}

#[test]
fn stand_ins_are_checked_after_their_timing_too() {
    let on_gpu = |at: &Moment| (at.webgpu && at.runs > 2).then_some(Fault::WrongOutputs);
    let report = Fake::new(Setup { engine_fault: on_gpu, ..Setup::default() }).report(BLOCKED);
    assert!(report.device == Device::Cpu && report.fallback.unwrap().contains("while it was timed"));

    let anywhere = |at: &Moment| (at.runs > 2).then_some(Fault::WrongOutputs);
    let report = Fake::new(Setup { engine_fault: anywhere, ..Setup::default() }).report(BLOCKED);
    assert_eq!(report.check.status, CheckStatus::Failed);
}

#[test]
fn what_a_simulation_cannot_do_is_refused() {
    assert!(Fake::usual().failure(&format!("{BLOCKED}&job=best")).cause().contains("job best needs the model itself"));
    assert!(Fake::usual().failure("model=blocked/thing").cause().contains("give its family and size"));
}
