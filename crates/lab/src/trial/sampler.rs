//! The one loop that takes samples, for every job. It ends by checking each trial's last outputs, since an engine can
//! go wrong after a good first run.

use std::rc::Rc;

use contract::protocol::Failure;
use stats::schedule::{Schedule, Turn, Warmup};

use super::Trial;
use crate::host::Lab;

/// A trial that could not be timed or checked, by its place among those sampled.
pub(crate) struct FailedTrial {
    pub side: usize,
    pub failure: Failure,
}

impl From<FailedTrial> for Failure {
    fn from(failed: FailedTrial) -> Self {
        failed.failure
    }
}

/// Adds each side's samples to `taken`. `between` is called between turns, while the engines are idle.
pub(crate) async fn sample<S: Schedule>(
    lab: &Lab,
    trials: &mut [&mut Trial],
    schedule: &mut S,
    taken: &mut Vec<Vec<f64>>,
    mut between: impl AsyncFnMut(&S, &[Vec<f64>]),
) -> Result<(), FailedTrial> {
    taken.resize(trials.len(), Vec::new());
    let must_pause = have_rival_threads(trials);
    let mut last_side = None;
    while let Some(Turn { side, samples }) = schedule.next(taken, lab.now()) {
        if last_side.is_some() {
            between(schedule, taken).await;
        }
        if last_side.replace(side) != Some(side) && must_pause {
            lab.host.pause(lab.budgets().spin_ms).await;
        }
        taken[side].extend(trials[side].time(samples).await.map_err(|failure| FailedTrial { side, failure })?);
    }
    for (side, trial) in trials.iter_mut().enumerate() {
        trial.check().await.map_err(|failure| FailedTrial { side, failure })?;
    }
    Ok(())
}

/// Whether one's threads, which spin for a while after a run, could take cores from another's.
fn have_rival_threads(trials: &[&mut Trial]) -> bool {
    let runners = Vec::from_iter(trials.iter().map(|trial| &trial.parts[0].runner));
    runners.iter().any(|runner| runner.threads > 1) && runners.iter().any(|runner| !Rc::ptr_eq(runner, runners[0]))
}

/// Warms `trials` up in turn, until the browser's compiler has settled or `most_ms` have passed, and batches their short
/// runs. A number of warm-ups in their config is the fewest that they get.
pub(crate) async fn warm_up(lab: &Lab, trials: &mut [&mut Trial], most_ms: f64) -> Result<(), FailedTrial> {
    for (side, trial) in trials.iter_mut().enumerate() {
        // An engine that is being compiled is evenly slow, which looks like a steady time.
        while trial.is_cold() && lab.budgets().waits_for_engine {
            trial.time(1).await.map_err(|failure| FailedTrial { side, failure })?;
        }
    }
    let fewest = trials.iter().map(|trial| trial.warm_ups_left()).max().unwrap_or_default();
    let best_ms = trials.iter().map(|trial| trial.fastest_ms).sum();
    let mut warmup = Warmup::new(best_ms, fewest, lab.now(), lab.now() + most_ms);
    let mut taken = vec![Vec::new(); trials.len()];
    while let Some(Turn { side, samples }) = warmup.next(&taken, lab.now()) {
        taken[side].extend(trials[side].time(samples).await.map_err(|failure| FailedTrial { side, failure })?);
    }
    trials.iter_mut().for_each(|trial| trial.batch_short_runs());
    Ok(())
}

/// Why what was timed on WebGPU must be timed on the CPU instead. `failure` is what ended the timing, if anything did.
pub(crate) fn gpu_spoiled(trial: &Trial, failure: Option<&Failure>) -> Option<String> {
    let reason = failure.map(Failure::cause).or(trial.check.failure().map(String::from))?;
    let engine = trial.engine();
    trial.device().uses_gpu().then(|| format!("{engine} went wrong while it was timed. {reason}"))
}
