//! Times the operators and the modules of each inference that a workload makes. What fails here becomes a warning.

use contract::protocol::Failure;
use contract::reports::{Peaks, Report, Warning, WarningKind};
use contract::settings::{Config, Phase, USUAL_ITERATIONS, WorkloadSettings};
use stats::schedule::Rounds;

use super::{modules, operators};
use crate::host::{Placement, Runners};
use crate::parts::{LoadRequest, ModelSet, Part, RunPurpose, Session};
use crate::trial::{Trial, sample, warm_up};
use crate::workload::Step;

const FEWEST_RUNS: usize = 3;

/// Those of a step that the workload's own report repeats.
const OF_A_PROFILE: [WarningKind; 4] =
    [WarningKind::OperatorsFailed, WarningKind::ProfilerOverhead, WarningKind::NotLocated, WarningKind::ModulesFailed];

/// Adds to `report`, which is `trial`'s, what its config asks for.
pub(crate) async fn add_to(report: &mut Report, models: &mut ModelSet, runners: &Runners, trial: Trial) {
    let is_asked = trial.config.operators || trial.config.module.is_some();
    let steps = if is_asked { trial.workload.steps(&trial.parts, None, 1).await } else { Ok(Vec::new()) };
    // An inference is its own only step, and is loaded and timed already.
    if matches!(steps.as_deref(), Ok([Step { feeds: None, .. }])) {
        return of_inference(report, models.subject_mut(), runners, trial, None).await;
    }
    operators::add_placement(report, &trial).await;
    let placement = trial.placement();
    let configs = Vec::from_iter(trial.parts.iter().map(|part| part.config.clone()));
    drop(trial);
    let failed = |failure: Failure| Warning::StepFailed(failure.cause()).into();
    for step in steps.map_err(|failure| report.warnings.push(failed(failure))).unwrap_or_default() {
        let session = &mut models.parts[step.part].1;
        match Box::pin(of_step(&step, report, session, runners, placement, &configs[step.part])).await {
            Ok(own) => {
                let is_new = |&kind: &WarningKind| report.warning(kind).is_none();
                let new = Vec::from_iter(
                    OF_A_PROFILE.into_iter().filter(is_new).filter_map(|kind| own.warning(kind).cloned()),
                );
                report.warnings.extend(new);
                let wrong = own.check.failure().map(|reason| format!("{}: Its outputs are wrong. {reason}", step.name));
                match wrong {
                    Some(wrong) => report.warnings.push(Warning::StepFailed(wrong).into()),
                    None => report.add_step(step.name, step.calls, own),
                }
            }
            Err(failure) => report.warnings.push(failed(failure.about(&step.name))),
        }
    }
}

/// Loads the step's part by itself, on the inputs that the workload gave it.
async fn of_step(
    step: &Step,
    whole: &Report,
    session: &mut Session,
    runners: &Runners,
    placement: Placement,
    config: &Config,
) -> Result<Report, Failure> {
    let lab = session.lab.clone();
    lab.step(format!("Profiling the step {}", step.name));
    let mut config = Config { work: WorkloadSettings::default(), ..config.clone() };
    if step.feeds.is_some() {
        config.inputs = Default::default();
    }
    session.bind(&config.inputs, step.feeds.clone()).await?;
    let request = LoadRequest::new(placement, &config, RunPurpose::Auxiliary, runners);
    let mut trial = Trial::of_inference(Part::load(session, request, None).await?).await?;
    let mut taken = Vec::new();
    warm_up(&lab, &mut [&mut trial], lab.budgets().warm_up_ms).await?;
    let mut rounds = Rounds::within(FEWEST_RUNS..=USUAL_ITERATIONS, lab.now() + lab.budgets().shortest_profile_ms);
    sample(&lab, &mut [&mut trial], &mut rounds, &mut taken, async |_, _| {}).await?;
    trial.ask_second_reference().await;
    let mut report = Report { gpu_floor_ms: whole.gpu_floor_ms, ..trial.report_so_far(taken.concat()) };
    if step.feeds.is_some() {
        report.timed_on = whole.timed_on;
        // So that the config gives the same sizes again.
        report.config.inputs.shapes =
            report.inputs.inputs.iter().map(|input| (input.name.clone(), input.shape.clone())).collect();
        report.config.inputs.phase = if step.name == "decode" { Phase::Decode } else { Phase::Prefill };
    }
    let peaks = whole.steps.iter().find_map(|earlier| earlier.report.operator_profile.as_ref()?.peaks);
    of_inference(&mut report, session, runners, trial, peaks).await;
    Ok(report)
}

async fn of_inference(
    report: &mut Report,
    session: &mut Session,
    runners: &Runners,
    mut trial: Trial,
    peaks: Option<Peaks>,
) {
    operators::add_to(report, runners, &mut trial, peaks).await;
    modules::add_to(report, session, runners, trial).await;
}
