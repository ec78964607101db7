//! A profile for a model that cannot be fetched: stand-ins are timed as any model is, and scaled up.

use std::ops::RangeInclusive;

use contract::protocol::Failure;
use contract::reports::simulate::StandIn;
use contract::reports::{CheckStatus, Report};
use contract::settings::{Config, Device, Warmup};
use predict::{Budget, Piece, Subject, Workload};
use stats::schedule::Rounds;

use crate::host::{Builder, Lab, Runners, compile_ms};
use crate::parts::{ModelSet, RunPurpose, Session};
use crate::source::Unfetched;
use crate::trial::{Trial, TrialLoader, gpu_spoiled, sample, warm_up};

const ROUNDS: RangeInclusive<usize> = 3..=25;

pub(crate) async fn run(lab: &Lab, model: &Unfetched, config: &Config) -> Result<Report, Failure> {
    let subject = Subject {
        name: model.name.clone(),
        hub: model.repo.as_ref().map(|repo| repo.identity.clone()),
        reason: model.reason(),
        guess: model.corrected(config).map_err(Failure::refused)?,
        hints: model.hints.clone(),
    };
    let work = Workload::of(&subject.inputs(config).map_err(Failure::refused)?);
    let is_slow = config.device.uses_gpu() && lab.host.adapter().await.is_ok_and(|adapter| adapter.software);
    let builder = lab.spawn_builder()?;
    let runners = Runners::default();
    let mut stand_ins = StandIns { lab, builder, runners, subject: &subject, config, fallback: None };

    // A model runs on one device, so when one stand-in falls back, all start again on the CPU.
    let (pieces, trials, taken) = loop {
        let budget = if is_slow && stand_ins.fallback.is_none() { Budget::SLOW_DEVICE } else { Budget::USUAL };
        let pieces = predict::plan(&subject.guess.architecture, work, budget).map_err(Failure::refused)?;
        let Some(mut trials) = stand_ins.prepare_all(&pieces).await? else { continue };
        if let Some(taken) = stand_ins.time(&mut trials).await? {
            break (pieces, trials, taken);
        }
    };

    let floor_ms = taken.get(pieces.len()).map_or(0.0, |empty| stats::median(empty));
    let typical = pieces.iter().position(|piece| piece.stand_in.has_matrix()).unwrap_or(0);
    let ran = trials[typical].report(Vec::new()).await?;
    let timed: Vec<_> = pieces.into_iter().zip(taken).collect();
    let mut report =
        subject.report(config, ran, &timed, floor_ms).expect("the inputs were planned, and each piece was timed");
    if let Some(wrong) = trials.iter().find(|trial| trial.check.status == CheckStatus::Failed) {
        let reason = wrong.check.failure().unwrap_or_default();
        report.check.reason =
            Some(format!("The stand-in for the {} gave wrong outputs. {reason}", wrong.parts[0].model.identity.name));
        report.check.status = CheckStatus::Failed;
    }
    report.simulation.iter_mut().for_each(|simulation| simulation.elapsed_ms = lab.now() - lab.began_ms);
    Ok(report)
}

/// The workers that one simulation's stand-ins share. Its steps give `None` when they have just fallen back.
struct StandIns<'a> {
    lab: &'a Lab,
    builder: Builder,
    runners: Runners,
    subject: &'a Subject,
    config: &'a Config,
    /// Why a stand-in could not run on WebGPU.
    fallback: Option<String>,
}

impl StandIns<'_> {
    /// A trial for each piece, and on a GPU one more that does nothing.
    async fn prepare_all(&mut self, pieces: &[Piece]) -> Result<Option<Vec<Trial>>, Failure> {
        let mut trials: Vec<Trial> = Vec::new();
        let wanted = pieces.iter().map(|piece| (piece.name.as_str(), &piece.stand_in));
        for (name, stand_in) in wanted.chain([("an empty run", &StandIn::EMPTY)]) {
            if trials.len() == pieces.len() && trials.iter().all(|trial| trial.device() == Device::Cpu) {
                break;
            }
            let trial = self.prepare(name, stand_in).await?;
            if self.fallback.is_none() && trial.fallback.is_some() {
                self.fallback.clone_from(&trial.fallback);
                return Ok(None);
            }
            trials.push(trial);
        }
        Ok(Some(trials))
    }

    async fn prepare(&mut self, name: &str, stand_in: &StandIn) -> Result<Trial, Failure> {
        self.lab.step(format!("Making a stand-in for {name}"));
        let mut models = ModelSet::of_stand_in(Session::of_stand_in(self.lab, &self.builder, name, stand_in).await?);
        let config = Config {
            warmup: Warmup::Auto,
            work: Default::default(),
            ..self.subject.stand_in_config(self.config, stand_in)
        };
        let mut loader = TrialLoader::new(&mut models, &self.runners, RunPurpose::Auxiliary);
        let trial = match self.fallback.clone() {
            None => loader.load(&config).await?,
            Some(reason) => loader.fall_back(&config, reason).await?,
        };
        self.builder = models.subject().builder.clone();
        Ok(trial)
    }

    async fn time(&mut self, trials: &mut [Trial]) -> Result<Option<Vec<Vec<f64>>>, Failure> {
        let lab = self.lab;
        let mut taken = Vec::new();
        let budgets = lab.budgets();
        let waits = trials.first().filter(|trial| trial.is_cold() && budgets.waits_for_engine);
        let allowed_ms = budgets.simulation_ms + waits.map_or(0.0, |trial| compile_ms(&*lab.host, trial.placement()));
        let mut rounds = Rounds::within(ROUNDS, lab.began_ms + allowed_ms);
        let show = async |_: &Rounds, taken: &[Vec<f64>]| {
            if taken.first().map(Vec::len) == taken.last().map(Vec::len) {
                let spent = (lab.now() - lab.began_ms) / allowed_ms;
                lab.progress("Timing the stand-ins", Some(spent.min(1.0)));
            }
        };
        let timing = async {
            let mut trials: Vec<&mut Trial> = trials.iter_mut().collect();
            warm_up(lab, &mut trials, budgets.simulation_warm_up_ms).await?;
            sample(lab, &mut trials, &mut rounds, &mut taken, show).await
        };
        let failure = timing.await.err().map(|lost| lost.failure);
        if let Some(reason) = trials.iter().find_map(|trial| gpu_spoiled(trial, failure.as_ref())) {
            self.fallback = Some(reason);
            return Ok(None);
        }
        failure.map_or(Ok(Some(taken)), Err)
    }
}
