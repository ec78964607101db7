//! Whole workloads. A generation, a stream or a pipeline is one [`Trial`] whose run is all of it, so every job, and
//! every fallback, treats it as it treats one inference.

mod casting;
mod judging;
mod playing;
mod reporting;
mod scribe;
mod scripting;
mod verifying;

use std::rc::Rc;

use contract::protocol::Failure;
use contract::settings::{Config, Lowering, Workload};
use data::workloads::decoding;

use crate::runners::{Placement, Runners};
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;
use crate::{Examples, Model};
pub use casting::suited;
pub(crate) use casting::takes_examples;
pub(crate) use playing::Work;
use scribe::Scribe;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    /// Its text is shown as it comes.
    Watched,
    /// It makes as many tokens as the other cells do.
    Interleaved,
    /// It only answers beside a build, and so needs no reference of its own.
    Source,
}

/// What a session needs for a workload, beside its own model.
pub(crate) struct Ensemble {
    model: Rc<Model>,
    examples: Examples,
    scribe: Rc<Scribe>,
    /// Each by its name and its path.
    others: Vec<((String, String), Session)>,
    pub manner: Manner,
}

impl Ensemble {
    /// `None` where a run is one inference.
    pub fn of(model: &Rc<Model>, examples: &Examples, config: &Config) -> Option<Box<Self>> {
        let (model, examples, scribe) = (model.clone(), examples.clone(), Scribe::of(model).into());
        config
            .work
            .is_whole()
            .then(|| Self { model, examples, scribe, others: Vec::new(), manner: Manner::Watched }.into())
    }

    /// For another file of the model, which brings its own other parts.
    pub fn for_variant(&self, variant: &Rc<Model>) -> Box<Self> {
        let examples = self.examples.clone();
        let scribe = self.scribe.clone();
        Self { model: variant.clone(), examples, scribe, others: Vec::new(), manner: self.manner }.into()
    }

    /// Every part, in one worker. Each is checked on one inference, and then the whole on its first run.
    pub async fn prepare(
        &mut self,
        own: &mut Session,
        placement: Placement,
        config: &Config,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        let members = self.cast(&own.lab, config).await?;
        if config.work.workload != Workload::Pipeline && placement.engine.row().lowering == Lowering::Gpu {
            return Err(Failure::NoLoops(placement.engine));
        }
        let mut trials = Vec::new();
        let mut exams = Vec::new();
        let mut memory = Vec::new();
        for (at, member) in members.iter().enumerate() {
            let session = if at == 0 { &mut *own } else { &mut self.others[at - 1].1 };
            let of_part = casting::config_of(session, &member.name, at == 0, config)?;
            if at > 0 {
                session.meanwhile = Meanwhile::Nothing;
                session.lab.step(format!("Making inputs for {}", member.name));
            }
            let is_carried = config.work.workload == Workload::Generate;
            session.resident = if is_carried { decoding::presents(&session.base.model.summary) } else { Vec::new() };
            let prepared = async {
                session.bind(&of_part.inputs).await?;
                session.prepare_alone(placement, &of_part, None, runners).await
            };
            let trial = prepared.await.map_err(|failure| if at > 0 { failure.about(&member.path) } else { failure })?;
            let weighed = trial.memory().await?;
            memory.push(weighed.wasm_bytes + weighed.gpu_bytes);
            exams.push(session.exam.clone());
            trials.push(trial);
        }
        let cast = scripting::Cast { members: &members, trials: &trials, exams: &exams };
        let plot = self.plot(&own.lab, &cast, config).await?;
        let mut trial = trials.remove(0);
        trial.report.config = config.clone();
        trial.take_on(Work::new(plot, members, trials, self.scribe.clone(), self.manner), &memory).await?;
        Ok(trial)
    }
}

impl Session {
    /// What this session's own model is built and bound with.
    pub fn own_config(&self, config: &Config) -> Result<Config, Failure> {
        match &self.ensemble {
            Some(ensemble) => {
                casting::config_of(self, &casting::own_member(&ensemble.model, config)?.name, true, config)
            }
            None => Ok(config.clone()),
        }
    }
}
