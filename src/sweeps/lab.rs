//! Takes a sweep's cells through the pipeline. Each gets a worker of its own, which ends with it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use contract::check::Difference;
use contract::config::{Config, InputSettings};
use contract::inputs::InputPlan;
use contract::protocol::{BuilderRequest, Failure, FailureKind};
use contract::sweep::{Cell, Lab, Prepared, Sweep};
use futures::lock::Mutex;
use leptos::prelude::*;

use super::Sweeps;
use crate::fetch;
use crate::pipeline::{Runners, Session, Trial};
use crate::workbench::Workbench;

/// Enough to size the blocks. The rest come from interleaving.
const FIRST_SAMPLES: usize = 3;
/// So that a cold run is never among the samples.
const FEWEST_WARM_UPS: usize = 2;
/// A browser optimises wasm as it runs, so a new engine would start behind one that has been running.
const SHORTEST_WARM_UP_MS: f64 = 300.0;

pub struct PageLab {
    workbench: Workbench,
    sweeps: Sweeps,
    /// On the loaded model, with the settings and the plan of the inputs that it is bound to.
    source: Mutex<Option<Source>>,
    /// Trials to release before the next is made. Releasing is a request to the builder, which `Drop` cannot await.
    spent: Rc<RefCell<Vec<Trial>>>,
}

struct Source {
    session: Session,
    bound: Option<(InputSettings, InputPlan)>,
}

pub struct Engine {
    trial: Option<Trial>,
    spent: Weak<RefCell<Vec<Trial>>>,
}

impl Engine {
    pub fn trial(&self) -> Result<&Trial, Failure> {
        self.trial.as_ref().ok_or_else(|| Failure::engine("The engine has ended."))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.spent.upgrade().inspect(|spent| spent.borrow_mut().extend(self.trial.take()));
    }
}

impl PageLab {
    pub fn new(workbench: Workbench, sweeps: Sweeps) -> Self {
        Self { workbench, sweeps, source: Mutex::new(None), spent: Rc::default() }
    }

    async fn trial_of(&self, cell: &Cell, source: &mut Option<Source>) -> Result<Trial, Failure> {
        let config = &cell.config;
        let Source { session, bound } = match source {
            Some(source) => source,
            None => source.insert(Source { session: Session::open(self.workbench).await?, bound: None }),
        };
        let plan = match bound.take().filter(|(settings, _)| *settings == config.inputs) {
            Some((_, plan)) => plan,
            None => session.bind(config).await?.plan,
        };
        let (_, plan) = bound.insert((config.inputs.clone(), plan));
        let Some(file) = cell.variant() else {
            // `file` was set only to tell this cell from those of other files.
            let config = Config { file: self.workbench.config.read_untracked().file.clone(), ..config.clone() };
            return session.prepare(&config, None, &Runners::default()).await;
        };
        let mut variant = fetch::open_variant(self.workbench, file).await?;
        variant.share_inputs(session);
        let inputs = variant.bind(config).await?.plan.inputs;
        if !inputs.iter().map(|input| &input.shape).eq(plan.inputs.iter().map(|input| &input.shape)) {
            return Err(Failure::refused("Its inputs differ in shape from the loaded model's. Load it by itself."));
        }
        let mut trial = variant.prepare(config, None, &Runners::default()).await?;
        // Its own check holds it to itself, which says nothing of what the variant lost.
        let outputs = trial.files().await?.outputs;
        let from_source: Option<Difference> =
            session.builder.ask(BuilderRequest::FromSource, &[outputs.into()]).await?;
        trial.report.check.build_error = from_source.filter(|_| inputs == plan.inputs);
        Ok(trial)
    }

    fn show_progress(&self) {
        let Some(sweep) = self.sweeps.shown.get_untracked() else { return };
        let (done, all) = (sweep.finished(), sweep.cells.len());
        let doing = sweep
            .cells
            .get(done)
            .map_or("Measuring the margins".into(), |cell| format!("Cell {} of {all}: {}", done + 1, cell.label()));
        self.workbench.progress.set((doing, Some(done as f64 / all as f64)));
    }
}

impl Lab for PageLab {
    type Engine = Engine;

    async fn prepare(&self, cell: &Cell) -> Result<Prepared<Engine>, Failure> {
        for trial in self.spent.take() {
            trial.release().await;
        }
        let mut source = self.source.lock().await;
        let trial = self.trial_of(cell, &mut source).await;
        // The builder may be what crashed.
        source.take_if(|_| trial.as_ref().is_err_and(|failure| failure.kind == FailureKind::Crashed));
        let mut trial = trial?;
        self.show_progress();
        let warm_at = port::now() + SHORTEST_WARM_UP_MS;
        trial.warm_up(cell.config.warmup.max(FEWEST_WARM_UPS)).await?;
        while port::now() < warm_at {
            trial.time(1).await?;
        }
        let report = trial.report_with(trial.time(FIRST_SAMPLES).await?);
        Ok(Prepared { engine: Engine { trial: Some(trial), spent: Rc::downgrade(&self.spent) }, report })
    }

    async fn time(&self, engine: &Engine, samples: usize) -> Result<Vec<f64>, Failure> {
        engine.trial()?.time(samples).await
    }

    fn now(&self) -> f64 {
        port::now()
    }

    fn show(&self, sweep: &Sweep) {
        self.sweeps.shown.set(Some(Arc::new(sweep.clone())));
        self.sweeps.was_hidden.set(self.workbench.was_hidden.get_value());
        self.show_progress();
    }
}

/// Cancel drops the job, and this with it.
impl Drop for PageLab {
    fn drop(&mut self) {
        self.sweeps.shown.update(|shown| shown.iter_mut().for_each(|sweep| Arc::make_mut(sweep).cancel()));
    }
}
