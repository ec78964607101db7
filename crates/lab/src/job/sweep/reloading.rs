//! One of a comparison's fresh loads.

use contract::settings::Device;
use stats::schedule::are_alike;

use crate::host::{Lab, Runners};
use crate::trial::{FailedTrial, Trial, warm_up};

/// The most that two models may take together, if they are to share a worker.
const SHARED_BYTES: u64 = 2_000_000_000;

/// Loads both sides again, `first` first, and warms them up. Returns about how long a sample of each takes.
///
/// Sides with one placement share a worker. On a busy machine two workers differ by a fifth for as long as they live,
/// as their threads happen to be scheduled, and one worker's luck falls on both sides alike.
pub(super) async fn reload(lab: &Lab, trials: &mut [&mut Trial; 2], first: usize) -> Result<[f64; 2], FailedTrial> {
    let lost = |side| move |failure| FailedTrial { side, failure };
    let mut bytes = 0;
    for (side, trial) in trials.iter().enumerate() {
        bytes += trial.memory().await.map_err(lost(side))?.wasm_bytes;
    }
    let both_fit = bytes <= SHARED_BYTES;
    let placement = trials[0].placement();
    let runner = &trials[0].parts[0].runner;
    // A new worker with code of its own would have to be waited for at every load.
    let stays = runner.is_cold && placement.device == Device::Cpu && both_fit && trials[1].placement() == placement;
    let shared = if stays { Runners::with(placement, runner.clone()) } else { Runners::default() };
    let own = Runners::default();
    for side in [first, 1 - first] {
        let runners = if side == first || both_fit { &shared } else { &own };
        trials[side].reload(runners).await.map_err(lost(side))?;
    }
    warm_up(lab, trials, lab.budgets().warm_up_ms).await?;
    Ok(match_samples(trials))
}

/// Gives sides that are alike as many runs in a sample. Returns about how long a sample of each takes.
pub(super) fn match_samples(trials: &mut [&mut Trial; 2]) -> [f64; 2] {
    if are_alike(trials.each_ref().map(|trial| trial.fastest_ms)) {
        let runs = trials[0].runs_per_sample.max(trials[1].runs_per_sample);
        trials.iter_mut().for_each(|trial| trial.runs_per_sample = runs);
    }
    trials.each_ref().map(|trial| trial.fastest_ms * trial.runs_per_sample as f64)
}
