//! Several models in a row, each on its own inputs. The examples go to the first, which is scored as one inference is.

use std::rc::Rc;

use async_trait::async_trait;
use contract::protocol::Failure;
use contract::reports::{Check, Report, Warning};
use contract::settings::Config;
use runner::workload::WorkloadSpec;

use super::looping::{InputSource, Loop, WorkloadInput, typical_steps_ms};
use super::{Answer, Inference, Score, Source, Step, Workload, joining};
use crate::parts::{BoundPart, Part, RunPurpose};
use crate::source::ExampleSet;

pub(super) struct Pipeline {
    first: Inference,
    all: Loop,
    /// The parts that could not be given the precision of the rest.
    uncalibrated: Vec<String>,
}

impl Pipeline {
    pub fn plan(parts: &[BoundPart], config: &Config, purpose: RunPurpose) -> Self {
        let spec = WorkloadSpec::Pipeline(parts.iter().map(|part| part.spec.calls).collect());
        let is_changed =
            |part: &&BoundPart| config.of_part(&part.spec.name, false).export.dtype != part.config.export.dtype;
        Self {
            first: Inference::of(&parts[0].model),
            all: Loop::new(
                WorkloadInput { spec, source: InputSource::Nothing },
                parts[0].model.timed_on,
                None,
                purpose,
            ),
            uncalibrated: parts.iter().filter(is_changed).map(|part| part.spec.name.clone()).collect(),
        }
    }
}

#[async_trait(?Send)]
impl Workload for Pipeline {
    async fn start(&mut self, parts: &[Part]) -> Result<Option<f64>, Failure> {
        self.all.start(parts).await
    }

    fn copy(&self) -> Box<dyn Workload> {
        Box::new(Self { first: self.first.clone(), all: self.all.copy(), uncalibrated: self.uncalibrated.clone() })
    }

    async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure> {
        self.all.time(parts, samples, runs_per_sample).await
    }

    async fn check(&mut self, parts: &mut [Part]) -> Result<Check, Failure> {
        for part in parts.iter_mut() {
            part.check_again().await?;
        }
        Ok(joining::check(parts))
    }

    async fn answer(
        &self,
        parts: &[Part],
        example: Option<usize>,
        forced: Option<Vec<i64>>,
    ) -> Result<Answer, Failure> {
        self.first.answer(parts, example, forced).await
    }

    async fn is_scored(&self) -> Result<bool, Failure> {
        self.first.is_scored().await
    }

    async fn score(&self, parts: &[Part], source: Option<Source<'_>>, set_aside: Vec<usize>) -> Result<Score, Failure> {
        self.first.score(parts, source, set_aside).await
    }

    async fn steps(&self, parts: &[Part], example: Option<usize>, samples: usize) -> Result<Vec<Step>, Failure> {
        let step = |(part, own): (usize, &Part)| Step {
            name: own.spec.name.clone(),
            part,
            feeds: None,
            calls: own.spec.calls,
        };
        match example {
            Some(_) => self.first.steps(parts, example, samples).await,
            None => Ok(parts.iter().enumerate().map(step).collect()),
        }
    }

    fn describe(&self, parts: &[Part], samples_ms: &[f64], runs_per_sample: usize, score: Option<&Score>) -> Report {
        let mut report = Report { sound: None, ..joining::report(parts, score.map(|score| &score.quality)) };
        let reports = Vec::from_iter(parts.iter().map(Part::report));
        for (part, own) in report.parts.iter_mut().zip(&reports) {
            part.shapes = own.shapes();
            part.inputs = own.inputs.inputs.iter().map(|input| (input.name.clone(), input.shape.clone())).collect();
        }
        for notice in &mut report.warnings {
            let owners = parts.iter().zip(&reports).filter(|(_, own)| own.warnings.contains(notice));
            let names = Vec::from_iter(owners.map(|(part, _)| part.spec.name.as_str()));
            if names.len() < parts.len() {
                *notice = std::mem::take(notice).about(&names.join(", "));
            }
        }
        let calls = || parts.iter().map(|part| part.spec.calls);
        report.gpu_read_backs = reports.iter().zip(calls()).map(|(own, calls)| Some(own.gpu_read_backs? * calls)).sum();
        report.inputs.items_per_run = 1;
        report.inputs.unit = "items/s".into();
        report
            .warnings
            .extend((!self.uncalibrated.is_empty()).then(|| Warning::NotCalibrated(self.uncalibrated.clone()).into()));
        let times = calls().zip(typical_steps_ms(&self.all.timed_runs(samples_ms, runs_per_sample))).collect();
        joining::add_times(&mut report, times);
        report
    }

    fn examples(&self) -> Option<&Rc<ExampleSet>> {
        self.first.examples()
    }
}
