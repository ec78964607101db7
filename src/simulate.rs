//! A simulated profile, for a model that cannot be fetched: stand-ins go through the pipeline, and are scaled up.

mod panel;

use std::rc::Rc;

use contract::config::{Config, Device};
use contract::protocol::{BuilderRequest, Failure};
use contract::report::HubIdentity;
use contract::simulate::{Budget, Guess, Piece, StandIn, Subject, Workload, plan};
use contract::summary::ModelSummary;
use contract::{stats, warnings};
use leptos::prelude::*;

use crate::browser;
use crate::fetch::Asked;
use crate::pipeline::{Builder, Runners, Session, Trial};
use crate::workbench::{State, Workbench};
pub use panel::{Offer, SimulationPanel};

/// No further round of runs starts that would end later than this after the start.
const TIME_BUDGET_MS: f64 = 3500.0;
const ROUNDS: std::ops::RangeInclusive<usize> = 3..=25;

/// A model that could not be fetched.
#[derive(Clone, PartialEq)]
pub struct Unfetched {
    pub asked: Asked,
    pub name: String,
    pub hub: Option<HubIdentity>,
    pub reason: String,
    /// `None` until the user has given a family and a size.
    pub guess: Option<Guess>,
}

#[derive(Clone, Copy, Default)]
struct Simulating {
    current: RwSignal<Option<Unfetched>>,
    offer: RwSignal<Option<Unfetched>>,
}

// Jobs run outside the reactive tree, where no context can be reached.
thread_local!(static SIMULATING: Simulating = Simulating::default());

fn simulating() -> Simulating {
    SIMULATING.with(|simulating| *simulating)
}

/// Sets what one click beside the error would simulate.
pub fn offer(model: Option<Unfetched>) {
    simulating().offer.set(model);
}

/// Whether Run simulates. It is tracked.
pub fn is_active(workbench: Workbench) -> bool {
    workbench.model.read().is_none() && simulating().current.read().is_some()
}

/// Makes `model` the workbench's, and simulates it if enough is known of it.
pub async fn switch(workbench: Workbench, model: Unfetched) -> Result<State, Failure> {
    workbench.note(&format!("Simulating {}. {}", model.name, model.reason));
    model.asked.enter(workbench);
    let replaces_another = workbench.model.read_untracked().is_some() || untrack(|| is_active(workbench));
    workbench.parked_builder.set_value(None);
    workbench.model.set(None);
    workbench.npz.set(None);
    workbench.tab.set(crate::workbench::Tab::Benchmark);
    simulating().current.set(Some(model));
    restart(workbench, replaces_another).await
}

/// Simulates an architecture that has just changed. `carry_over` drops the shapes that do not suit it.
async fn restart(workbench: Workbench, carry_over: bool) -> Result<State, Failure> {
    workbench.report.set(None);
    workbench.run_files.set(None);
    let Some(summary) = untrack(|| summary(workbench)) else { return Ok(State::Ready) };
    if carry_over {
        workbench
            .config
            .update(|config| config.carry_over_to(&contract::protocol::Opened { summary, ..Default::default() }));
    }
    crate::benchmark::run(workbench).await
}

/// The inputs that the simulated model's export would declare. It is tracked.
pub fn summary(workbench: Workbench) -> Option<ModelSummary> {
    Some(simulating().current.get().filter(|_| is_active(workbench))?.guess?.architecture.summary())
}

pub async fn run(workbench: Workbench, config: Config) -> Result<State, Failure> {
    let start = port::now();
    let Some(Unfetched { name, hub, reason, guess: Some(guess), .. }) = simulating().current.get_untracked() else {
        return Err(Failure::refused(
            "Nothing is known of this model's size. Enter its family and size to simulate it.",
        ));
    };
    let subject = Subject { name, hub, reason, guess };
    let work = Workload::of(&subject.inputs(&config).map_err(Failure::refused)?);
    let is_slow = config.device == Device::Webgpu && browser::adapter().await.is_ok_and(|adapter| adapter.software);
    let mut stage = Stage {
        workbench,
        builder: Builder::spawn()?.into(),
        runners: Runners::default(),
        subject: &subject,
        config: &config,
        fallback: None,
    };

    let mut budget = if is_slow { Budget::SLOW_DEVICE } else { Budget::USUAL };
    let (pieces, trials) = loop {
        let pieces = plan(&subject.guess.architecture, work, budget).map_err(Failure::refused)?;
        match stage.prepare_all(&pieces).await? {
            Some(trials) => break (pieces, trials),
            None => budget = Budget::USUAL,
        }
    };

    // In turns, so that a slow spell falls on all alike, and none finds its weights still in the cache.
    let mut samples = vec![Vec::new(); trials.len()];
    for round in 1..=*ROUNDS.end() {
        let round_start = port::now();
        workbench
            .progress
            .set(("Timing the stand-ins".into(), Some(((round_start - start) / TIME_BUDGET_MS).min(1.0))));
        for (trial, samples) in trials.iter().zip(&mut samples) {
            samples.extend(trial.time(1).await?);
        }
        if round >= *ROUNDS.start() && 2.0 * port::now() - round_start > start + TIME_BUDGET_MS {
            break;
        }
    }

    let floor_ms = samples.get(pieces.len()).map_or(0.0, |empty| stats::median(empty));
    let ran = trials[pieces.iter().position(|piece| piece.stand_in.has_matrix()).unwrap_or(0)].report_with(Vec::new());
    let timed: Vec<_> = pieces.into_iter().zip(samples).collect();
    let mut report =
        subject.report(&config, ran, &timed, floor_ms).ok_or_else(|| Failure::engine("A stand-in gave no time."))?;
    report.warnings.extend(workbench.was_hidden.get_value().then(warnings::hidden_tab));
    report.simulation.iter_mut().for_each(|simulation| simulation.elapsed_ms = port::now() - start);
    workbench.finish(report, None);
    Ok(State::Done)
}

/// The workers that one simulation's stand-ins share.
struct Stage<'a> {
    workbench: Workbench,
    builder: Rc<Builder>,
    runners: Runners,
    subject: &'a Subject,
    config: &'a Config,
    /// Why a stand-in could not run on WebGPU.
    fallback: Option<String>,
}

impl Stage<'_> {
    /// A trial for each piece, and on a GPU one more that does nothing. `None` when a piece has just fallen back to
    /// the CPU, since a model runs on one device, and so all of them must.
    async fn prepare_all(&mut self, pieces: &[Piece]) -> Result<Option<Vec<Trial>>, Failure> {
        let mut trials = Vec::new();
        for piece in pieces {
            let trial = self.prepare(&piece.name, &piece.stand_in).await?;
            if self.fallback.is_none() && trial.report.fallback.is_some() {
                (self.fallback, self.runners) = (trial.report.fallback, Runners::default());
                return Ok(None);
            }
            trials.push(trial);
        }
        if trials.iter().any(|trial| trial.report.device == Device::Webgpu) {
            trials.push(self.prepare("an empty run", &StandIn::EMPTY).await?);
        }
        Ok(Some(trials))
    }

    async fn prepare(&self, name: &str, stand_in: &StandIn) -> Result<Trial, Failure> {
        self.workbench.step(&format!("Making a stand-in for {name}"));
        let opened = self.builder.ask(BuilderRequest::OpenStandIn(stand_in.clone()), &[]).await?;
        let mut session = Session::new(self.workbench, self.builder.clone(), name, opened).await;
        let config = self.subject.stand_in_config(self.config, stand_in);
        session.bind(&config).await?;
        let mut trial = match &self.fallback {
            None => session.prepare(&config, None, &self.runners).await?,
            reason => session.prepare_on_cpu(&config, None, &self.runners, reason.clone()).await?,
        };
        trial.warm_up(1).await?;
        Ok(trial)
    }
}
