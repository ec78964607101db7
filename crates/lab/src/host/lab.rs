//! The handle that every job holds: its host, its listener and its clock.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::BUILDER_ROLE;
use contract::protocol::evaluator::EVALUATOR_ROLE;
use contract::reports::{Report, Sweep};

use super::compiled_code::{CodeInUse, CompiledCode};
use super::{Budgets, Builder, Client, Host, Placement};

/// Drawing the status bar takes a core from the engine.
pub(crate) const PROGRESS_EVERY_MS: f64 = 250.0;

pub enum Event {
    /// What is being done now. It is worth a line in a log.
    Step(String),
    /// The same, too often for a log, with the share that is done if that is known.
    Progress(String, Option<f64>),
    Note(String),
    /// A benchmark's report, as far as it has come. The engine rests for a moment, so that it can be drawn.
    Samples(Box<Report>),
    /// What a generation has said so far.
    Text(String),
    /// A sweep, as far as it has come. It is never sent between the blocks of a comparison.
    Cells(Box<Sweep>),
}

#[derive(Clone)]
pub struct Lab {
    pub(crate) host: Rc<dyn Host>,
    listener: Rc<dyn Fn(Event)>,
    /// When the job that it runs began.
    pub(crate) began_ms: f64,
    code_in_use: Rc<CodeInUse>,
}

impl Lab {
    pub fn new(host: Rc<dyn Host>, listener: impl Fn(Event) + 'static) -> Self {
        Self { began_ms: host.now(), host, listener: Rc::new(listener), code_in_use: Rc::default() }
    }

    /// For a job that begins now.
    pub(crate) fn starting_now(&self) -> Self {
        Self { began_ms: self.now(), ..self.clone() }
    }

    pub(crate) fn compiled_code(&self, placement: Placement, is_cold: bool) -> Rc<CompiledCode> {
        self.code_in_use.of(&*self.host, placement, is_cold)
    }

    pub(crate) fn spawn_builder(&self) -> Result<Builder, Failure> {
        Client::spawn(&*self.host, BUILDER_ROLE, Failure::BuilderCrashed)
    }

    pub(crate) fn spawn_evaluator(&self) -> Result<Client, Failure> {
        Client::spawn(&*self.host, EVALUATOR_ROLE, Failure::EvaluatorCrashed)
    }

    pub fn step(&self, doing: impl Into<String>) {
        self.send(Event::Step(doing.into()));
    }

    pub fn progress(&self, doing: impl Into<String>, share: Option<f64>) {
        self.send(Event::Progress(doing.into(), share));
    }

    pub fn note(&self, line: impl Into<String>) {
        self.send(Event::Note(line.into()));
    }

    /// For work on a model that is not the user's, whose steps would be taken for theirs.
    pub(crate) fn without_steps(&self) -> Self {
        Self { listener: Rc::new(drop), ..self.clone() }
    }

    pub(crate) fn send(&self, event: Event) {
        (self.listener)(event);
    }

    pub(crate) fn now(&self) -> f64 {
        self.host.now()
    }

    pub(crate) fn budgets(&self) -> Budgets {
        self.host.budgets()
    }

    /// The result of `work`, and the milliseconds that it took.
    pub(crate) async fn timed<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<(T, f64), E> {
        let start = self.now();
        Ok((work.await?, self.now() - start))
    }
}
