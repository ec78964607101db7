//! A trial whose run is a whole workload.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use contract::format::file_name;
use contract::protocol::Failure;
use contract::protocol::builder::{Archive, BuildFile, Pack, Translate};
use data::workloads::parts::PartSpec;
use runner::calls::{RunWorkload, SetUpWorkload};
use runner::workload::{WorkloadRun, WorkloadSpec};

use super::Manner;
use super::scribe::Scribe;
use super::scripting::{Cue, Given, Plot};
use super::verifying::Reference;
use crate::host::File;
use crate::runners::Runner;
use crate::trial::Trial;
use crate::{Event, RunFiles};

/// The runs whose steps are kept for the report.
const MOST_KEPT: usize = 1000;

pub(crate) struct Work {
    pub(super) plot: Plot,
    /// The trial's own first, and then the `others`.
    pub(super) members: Vec<PartSpec>,
    pub others: Vec<Trial>,
    pub(super) scribe: Rc<Scribe>,
    pub(super) manner: Manner,
    /// Each run, with the sample that it is in.
    pub(super) played: RefCell<VecDeque<(f64, WorkloadRun)>>,
    /// Of a stream's last run.
    pub(super) outputs: RefCell<Option<File>>,
    pub(super) reference: RefCell<Reference>,
}

impl Work {
    pub(super) fn new(
        plot: Plot,
        members: Vec<PartSpec>,
        others: Vec<Trial>,
        scribe: Rc<Scribe>,
        manner: Manner,
    ) -> Self {
        let (played, outputs, reference) = Default::default();
        Self { plot, members, others, scribe, manner, played, outputs, reference }
    }

    pub fn is_pipeline(&self) -> bool {
        matches!(self.plot.cue.script, WorkloadSpec::Pipeline(_))
    }

    pub(super) fn keep(&self, sample_ms: f64, runs: impl IntoIterator<Item = WorkloadRun>) {
        let mut played = self.played.borrow_mut();
        played.extend(runs.into_iter().map(|run| (sample_ms, run)));
        let surplus = played.len().saturating_sub(MOST_KEPT);
        played.drain(..surplus);
    }

    pub(super) fn last_tokens(&self) -> Vec<i64> {
        self.played.borrow().back().map(|(_, run)| run.tokens.clone()).unwrap_or_default()
    }
}

impl Trial {
    /// Its own first.
    pub fn parts(&self) -> impl Iterator<Item = &Trial> {
        [self].into_iter().chain(self.work.iter().flat_map(|work| &work.others))
    }

    /// Runs the workload once, and checks it. `memory` is the worker's after each part.
    pub(super) async fn take_on(&mut self, work: Work, memory: &[u64]) -> Result<(), Failure> {
        let is_profiled = work.manner == Manner::Watched && matches!(work.plot.cue.script, WorkloadSpec::Generation(_));
        self.work = Some(work.into());
        self.set_up_own().await?;
        let first = if is_profiled { self.watch().await? } else { self.play_own().await? };
        self.begin_count(first.total_ms());
        self.describe_work(&first, memory).await?;
        self.work().keep(first.total_ms(), [first]);
        self.check().await
    }

    pub(super) fn work(&self) -> &Work {
        self.work.as_ref().expect("the trial is of a workload")
    }

    pub async fn set_up_own(&self) -> Result<(), Failure> {
        self.set_up(&self.work().plot.cue).await
    }

    pub(super) async fn set_up(&self, cue: &Cue) -> Result<(), Failure> {
        self.set_up_on(&self.runner, self.parts().map(|part| part.slot).collect(), cue).await
    }

    pub(super) async fn set_up_on(
        &self,
        runner: &Runner,
        slots: Vec<usize>,
        Cue { script, given }: &Cue,
    ) -> Result<(), Failure> {
        let Plot { lead, exam, .. } = &self.work().plot;
        let build = &self.parts().nth(*lead).unwrap_or(self).build;
        let given = match (*given, exam) {
            (Given::Wave(example), Some(exam)) => exam.wave(example).await?,
            (Given::Example(example), Some(exam)) => {
                let tensors = Vec::from_iter(exam.tensors(example).await?);
                build.builder.call(Translate::Feeds(build.built.id), tensors).await?.1
            }
            (Given::Nothing, _) => None,
            _ => Some(build.file(BuildFile::EngineFeeds).await?),
        };
        runner.call(SetUpWorkload { slots, spec: script.clone() }, Vec::from_iter(given)).await.map(drop)
    }

    pub(super) async fn play(&self, forced: Option<Vec<i64>>) -> Result<(WorkloadRun, Option<File>), Failure> {
        self.runner.call(RunWorkload { slot: self.slot, forced, pauses_at: None }, Vec::new()).await
    }

    async fn play_own(&self) -> Result<WorkloadRun, Failure> {
        let (played, outputs) = self.play(None).await?;
        self.work().outputs.replace(outputs);
        Ok(played)
    }

    /// The first run, a token at a time. The timed ones go undisturbed.
    async fn watch(&self) -> Result<WorkloadRun, Failure> {
        self.lab.step("Generating");
        let mut played = WorkloadRun::default();
        while !played.is_over {
            // Each answer repeats all the steps so far, so a long text comes in longer pieces.
            let pauses_at = Some(played.tokens.len() + 1 + played.tokens.len() / 200);
            played = self.runner.call(RunWorkload { slot: self.slot, forced: None, pauses_at }, Vec::new()).await?.0;
            self.lab.send(Event::Text(self.work().scribe.decode(&self.lab, &played.tokens).await?));
        }
        Ok(played)
    }

    /// As [`Trial::time`].
    pub async fn time_work(&self, samples: usize) -> Result<Vec<f64>, Failure> {
        let mut taken = Vec::new();
        while taken.len() < samples {
            let mut runs = Vec::new();
            while runs.len() < self.report.runs_per_sample {
                runs.push(self.play_own().await?);
            }
            let ms = runs.iter().map(WorkloadRun::total_ms).sum::<f64>() / runs.len() as f64;
            self.work().keep(ms, runs);
            taken.push(ms);
        }
        Ok(taken)
    }

    /// Several parts make one archive, and a stream's outputs are those of all its chunks.
    pub async fn files_of_work(&self, mut files: RunFiles) -> Result<RunFiles, Failure> {
        let work = self.work();
        let builder = &self.build.builder;
        let outputs = work.outputs.borrow().clone();
        if let Some(outputs) = outputs {
            files.outputs = builder.call(Archive, vec![outputs]).await?.1.unwrap_or(files.outputs);
        }
        if !work.others.is_empty() {
            let mut builds = Vec::new();
            for part in self.parts() {
                builds.push(part.build.model().await?);
            }
            let path = |member: &PartSpec| {
                if work.is_pipeline() {
                    format!("{}.onnx", member.name.replace(['/', '\\'], "_"))
                } else {
                    file_name(&member.path).into()
                }
            };
            files.model =
                builder.call(Pack(work.members.iter().map(path).collect()), builds).await?.1.unwrap_or(files.model);
        }
        Ok(files)
    }
}
