//! Runs the source and a build on every example, each on its engine, and has the evaluator compare their answers.

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, Translate};
use contract::protocol::evaluator::{
    EvaluationResult, Feeds, FinishEvaluation, LeaveOut, ScoreExample, Sound, StartEvaluation,
};
use contract::protocol::review::Review;
use contract::reports::{Data, Quality, Report, USUAL_LEAST_AGREEMENT, Warning, WarningKind};
use contract::settings::{BuildOptions, Config, EngineOptimize, Optimize, Precision};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use runner::calls::{Infer, Load};
use runner::{EngineError, Optimizer};

use crate::PROGRESS_EVERY_MS;
use crate::exam::{Evaluator, Exam};
use crate::host::File;
use crate::runners::Runners;
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;
use crate::tuning::set_aside;

/// So that one is prepared and another scored while the engines run a third.
const IN_FLIGHT: usize = 3;

/// A run's examples, with the files that the page shows of them.
pub struct Reviewed {
    /// In a sweep, the cell that it is of.
    pub cell: Option<usize>,
    pub review: Review,
    /// For each entry, the user's image or sound.
    pub originals: Vec<Option<File>>,
    /// For the first entries, the source's answer and the build's where they are sounds.
    pub sounds: Vec<[Option<File>; 2]>,
}

#[derive(Debug, thiserror::Error)]
#[error("The source fails its own output check on this engine. {0}")]
struct WrongSource(String);

/// The source, kept loaded from one build's judging to the next.
#[derive(Default)]
pub(crate) struct Answering {
    pub source: Option<Trial>,
    /// How many times it has been loaded, where there are several builds to judge.
    loads: Option<usize>,
}

impl Answering {
    pub fn for_many() -> Self {
        Self { source: None, loads: Some(0) }
    }
}

/// One of the two models that answer.
struct Side<'a> {
    trial: &'a Trial,
    /// That of a random model's twin, whose draws are the other side's too.
    twin_slot: Option<usize>,
    translates: bool,
}

impl<'a> Side<'a> {
    async fn of(trial: &'a Trial, is_other_file: bool) -> Result<Self, Failure> {
        let mut side = Self { trial, twin_slot: None, translates: is_other_file || trial.build.built.is_wired };
        if trial.build.built.is_random {
            let twin = vec![trial.build.file(BuildFile::SeededModel).await?];
            side.twin_slot = Some(trial.runner.call(Load(trial.options.clone()), twin).await?.0.slot);
        }
        Ok(side)
    }

    async fn answer(&self, evaluator: &Evaluator, example: usize) -> Result<Option<File>, Failure> {
        let translated = async |translate: Translate, tensors: Option<File>| match self.translates {
            true => Ok::<_, Failure>(self.trial.build.builder.call(translate, Vec::from_iter(tensors)).await?.1),
            false => Ok(tensors),
        };
        let id = self.trial.build.built.id;
        let slot = self.twin_slot.unwrap_or(self.trial.slot);
        let feeds = translated(Translate::Feeds(id), evaluator.call(Feeds(example), Vec::new()).await?.1).await?;
        translated(Translate::Outputs(id), self.trial.runner.call(Infer { slot }, Vec::from_iter(feeds)).await?.1).await
    }
}

impl Drop for Side<'_> {
    fn drop(&mut self) {
        self.twin_slot.into_iter().for_each(|slot| self.trial.runner.unload(slot));
    }
}

/// Whether it ends one example, and leaves the workers fit for the next.
pub(crate) fn is_the_examples(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused(_) | Failure::Engine(_, EngineError::Run(_)))
}

impl Session {
    /// Gives `trial`'s report its agreement on the examples, if there are any. `trial` may be of another file of this
    /// session's model. One that is calibrated or `is_mixed` is not judged on what it was tuned on.
    pub async fn judge(&mut self, trial: &mut Trial, source: &mut Answering, is_mixed: bool) -> Option<Reviewed> {
        if trial.work.as_ref().is_some_and(|work| !work.is_pipeline()) {
            Box::pin(self.judge_loop(trial, source)).await;
            return None;
        }
        let is_tuned = is_mixed || trial.report.config.export.precision() == Precision::Int8Static;
        let exam = self.exam.clone()?;
        let start = self.lab.now();
        if is_tuned && exam.evaluator().await.is_ok_and(|evaluator| evaluator.dataset_info.count == 1) {
            trial.report.quality = None;
        }
        exam.is_judged().then_some(())?;
        let judged = self.judge_on(&exam, trial, source, is_tuned).await;
        let report = &mut trial.report;
        report.phases_ms.judge = self.lab.now() - start;
        let (quality, reviewed) =
            judged.map_err(|failure| report.warnings.push(Warning::NotJudged(failure.to_string()).into())).ok()??;
        adopt(report, quality);
        if trial.work.is_some() {
            trial.join_qualities();
        }
        Some(reviewed)
    }

    async fn judge_on(
        &mut self,
        exam: &Exam,
        trial: &mut Trial,
        answering: &mut Answering,
        is_tuned: bool,
    ) -> Result<Option<(Quality, Reviewed)>, Failure> {
        let is_other_file = trial.report.model.hash != self.base.model.hash;
        let is_source = !is_other_file && trial.report.quality.as_ref().is_some_and(|quality| quality.is_source);
        let loading = async {
            if !is_source {
                self.keep_source_for(trial, answering).await?;
            }
            Ok::<_, Failure>(())
        };
        let evaluator = match exam.data() {
            // They may turn out not to suit the model, and the source is then not needed.
            Data::BuiltIn if !exam.evaluator().await?.dataset_info.fills_every_input => return Ok(None),
            _ => futures::try_join!(exam.evaluator(), loading)?.0,
        };
        trial.keep_memory().await?;
        let source = answering.source.as_ref().filter(|_| !is_source);
        let is_bound = trial.build.built.is_bound || source.is_some_and(|source| source.build.built.is_bound);
        let count = evaluator.dataset_info.count;
        let start_evaluation = StartEvaluation {
            settings: self.refined(&trial.report.config.inputs),
            bound: is_bound.then(|| self.base.inputs.clone()),
            set_aside: if is_tuned { set_aside(count, evaluator.dataset_info.typical) } else { Vec::new() },
            source: source.and(answering.loads),
        };
        let judged: Vec<usize> =
            (0..count).filter(|example| count == 1 || !start_evaluation.set_aside.contains(example)).collect();
        let remembered = evaluator.call(start_evaluation, Vec::new()).await?.0;
        let examples: Vec<(usize, bool)> =
            judged.into_iter().map(|example| (example, remembered.contains(&example))).collect();
        let answered = async {
            let build = Side::of(trial, is_other_file).await?;
            match source {
                Some(source) => {
                    self.answer_all(exam, &evaluator, &examples, &Side::of(source, false).await?, Some(&build)).await
                }
                None => self.answer_all(exam, &evaluator, &examples, &build, None).await,
            }
        };
        let answered = answered.await;
        trial.feed().await?;
        answered?;

        let EvaluationResult { quality, review } = evaluator.call(FinishEvaluation, Vec::new()).await?.0;
        let originals = review.entries.iter().map(|entry| exam.original(entry.index)).collect();
        let mut sounds = Vec::new();
        for (entry, answers) in
            review.entries.iter().map(|entry| &entry.answers).take_while(|answers| answers[0].is_sound).enumerate()
        {
            let of = |side: usize| {
                OptionFuture::from(answers[side].is_sound.then(|| evaluator.call(Sound { entry, side }, Vec::new())))
            };
            sounds.push([of(0).await, of(1).await].map(|sound| sound?.ok()?.1));
        }
        Ok(Some((Quality { is_source, ..quality }, Reviewed { cell: None, review, originals, sounds })))
    }

    /// The model as it came, on `trial`'s engine and device where it runs there. It has a worker of its own, so that the
    /// two need not fit in one memory.
    pub async fn keep_source_for(
        &mut self,
        trial: &Trial,
        Answering { source, loads }: &mut Answering,
    ) -> Result<(), Failure> {
        let Report { engine, device, config, .. } = &trial.report;
        let config = Config {
            export: BuildOptions { optimize: Optimize::None, ..BuildOptions::default() },
            // With no passes the engine's optimizer would be off too, which only makes the wait longer.
            engine_optimize: if trial.options.optimizer == Optimizer::Off {
                EngineOptimize::None
            } else {
                EngineOptimize::Extended
            },
            runtime: engine.row().runtime,
            device: *device,
            ignore_cache: true,
            work: config.work.unbuilt(),
            ..config.clone()
        };
        source.take_if(|source| source.report.config != config || source.build.builder.has_crashed());
        if source.is_none() {
            self.lab.step("Loading the source, to compare its answers");
            let meanwhile = std::mem::replace(&mut self.meanwhile, Meanwhile::Chores);
            let prepared = self.prepare_on_any_runtime(&config, &Runners::default()).await;
            self.meanwhile = meanwhile;
            let prepared = prepared?;
            prepared
                .report
                .check
                .failure()
                .map_or(Ok(()), |reason| Err(Failure::refused(WrongSource(reason.into()))))?;
            *source = Some(prepared);
            *loads = loads.map(|loads| loads + 1);
        }
        Ok(())
    }

    /// Each example comes with whether the source's answer to it is remembered.
    async fn answer_all(
        &self,
        exam: &Exam,
        evaluator: &Evaluator,
        examples: &[(usize, bool)],
        source: &Side<'_>,
        build: Option<&Side<'_>>,
    ) -> Result<(), Failure> {
        let answer = async |example: usize, is_remembered: bool| {
            exam.load_example(evaluator, example).await?;
            let of_build = OptionFuture::from(build.map(|build| build.answer(evaluator, example)));
            let of_source = OptionFuture::from((!is_remembered).then(|| source.answer(evaluator, example)));
            let (of_source, of_build) = futures::join!(of_source, of_build);
            let (of_build, build_failure) = match of_build.transpose() {
                Err(failure) if is_the_examples(&failure) => (None, Some(failure.cause())),
                of_build => (of_build?.flatten(), None),
            };
            evaluator
                .call(
                    ScoreExample { example, build_failure },
                    of_source.transpose()?.flatten().into_iter().chain(of_build).collect(),
                )
                .await
        };
        let answer_or_leave_out =
            async |(example, is_remembered): (usize, bool)| match answer(example, is_remembered).await {
                Err(failure) if is_the_examples(&failure) => {
                    evaluator.call(LeaveOut(example, failure.cause()), Vec::new()).await
                }
                answered => answered,
            };
        let count = examples.len();
        let mut shown_at = self.lab.now();
        self.lab.step("Judging the examples");
        let mut answers =
            stream::iter(examples.iter().copied()).map(&answer_or_leave_out).buffered(IN_FLIGHT).enumerate();
        while let Some((done, answered)) = answers.next().await {
            answered?;
            if self.lab.now() - shown_at >= PROGRESS_EVERY_MS {
                shown_at = self.lab.now();
                self.lab.progress(format!("Judging: {done} of {count} examples"), Some(done as f64 / count as f64));
            }
        }
        Ok(())
    }
}

/// Real answers say more than the largest difference on one input, whose warning may be about padding alone.
pub(crate) fn adopt(report: &mut Report, quality: Quality) {
    let agreement = quality.agreement.filter(|_| quality.real);
    if agreement.is_some() {
        report.warnings.retain(|warning| !warning.is(WarningKind::LargeBuildError));
    }
    let measure = quality.task.measure();
    let judged_on = quality.judged_on();
    let low = agreement.filter(|&agreement| agreement < USUAL_LEAST_AGREEMENT);
    report.warnings.extend(low.map(|agreement| Warning::LowAgreement { agreement, measure, judged_on }.into()));
    report.quality = Some(quality);
}
