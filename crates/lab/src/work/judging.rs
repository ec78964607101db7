//! A loop's agreement with its source. A generation is fed the source's tokens, so that one other choice does not count
//! against all that follow it. A stream runs whole, since its error builds up in its state.

use contract::protocol::Failure;
use contract::protocol::builder::CompareTensors;
use contract::reports::{Data, Quality, Warning};
use contract::settings::{JudgeOn, Task};
use runner::workload::{Generation, WorkloadSpec};

use super::Manner;
use super::scripting::{Cue, Given};
use crate::judging::{Answering, adopt, is_the_examples};
use crate::session::Session;
use crate::trial::Trial;

/// Each takes a whole run of the source and of the build.
const MOST_JUDGED: usize = 16;

impl Session {
    pub async fn judge_loop(&mut self, trial: &mut Trial, answering: &mut Answering) {
        let start = self.lab.now();
        let judged = self.agreement_of_loop(trial, answering).await;
        trial.report.phases_ms.judge = self.lab.now() - start;
        match judged {
            Ok(quality) => adopt(&mut trial.report, quality),
            Err(failure) => trial.report.warnings.push(Warning::NotJudged(failure.to_string()).into()),
        }
    }

    async fn agreement_of_loop(&mut self, trial: &mut Trial, answering: &mut Answering) -> Result<Quality, Failure> {
        let data = trial.work().plot.data;
        let is_stream = trial.report.stream.is_some();
        let task = if is_stream { Task::Tensor } else { Task::Tokens };
        let quality = Quality { task, data, real: data != Data::Synthetic, examples: 1, ..Quality::default() };
        if trial.report.quality.as_ref().is_some_and(|quality| quality.is_source) {
            return Ok(Quality { agreement: Some(1.0), worst: Some(1.0), is_source: true, ..quality });
        }
        let manner = self.ensemble.as_mut().map(|ensemble| std::mem::replace(&mut ensemble.manner, Manner::Source));
        let kept = self.keep_source_for(trial, answering).await;
        self.ensemble.iter_mut().zip(manner).for_each(|(ensemble, manner)| ensemble.manner = manner);
        kept?;
        trial.keep_memory().await?;
        let source = answering.source.as_ref().expect("it was just kept");
        self.lab.step("Judging beside the source");
        let judged = trial.beside(source).await;
        trial.set_up_own().await?;
        let Judged { marks, left_out, beyond, source_text } = judged?;
        trial.report.generation.iter_mut().for_each(|made| made.source_text = source_text.clone());
        let (agreement, interval) = stats::share_with_interval(&marks, !is_stream).unzip();
        let worst = marks.iter().map(|(agreed, of)| agreed / of).reduce(f64::min);
        let notes = Vec::from_iter(
            (beyond > 0).then(|| format!("Only the first {MOST_JUDGED} examples were judged, and {beyond} were not.")),
        );
        Ok(Quality {
            agreement,
            interval: interval.filter(|_| marks.len() > 1),
            worst,
            examples: marks.len(),
            left_out,
            notes,
            ..quality
        })
    }
}

#[derive(Default)]
struct Judged {
    /// How much of each example agreed, out of how much.
    marks: Vec<(f64, f64)>,
    left_out: usize,
    beyond: usize,
    source_text: Option<String>,
}

impl Trial {
    /// The timed cue, and then the other examples of its kind.
    async fn beside(&self, source: &Trial) -> Result<Judged, Failure> {
        let plot = &self.work().plot;
        let mut judged = Judged::default();
        let (mark, tokens) = self.mark(source, None).await?;
        judged.marks.push(mark);
        if self.report.generation.is_some() {
            judged.source_text = Some(self.work().scribe.decode(&self.lab, &tokens).await?);
        }
        let has_many = self.report.config.examples.judge == JudgeOn::Examples
            && (self.report.generation.is_some() || plot.data == Data::Sound);
        let Some(exam) =
            plot.exam.as_ref().filter(|exam| has_many && exam.data() == plot.data && plot.data != Data::BuiltIn)
        else {
            return Ok(judged);
        };
        let is_own_prompt = plot.data == Data::Text && self.report.config.work.prompt.is_some();
        let others = Vec::from_iter(
            (0..exam.count().await?).filter(|&example| is_own_prompt || example != exam.timed_example()),
        );
        judged.beyond = others.len().saturating_sub(MOST_JUDGED - 1);
        for (done, &example) in others.iter().take(MOST_JUDGED - 1).enumerate() {
            self.lab.progress(format!("Judging: {} of {} examples", done + 1, others.len() + 1 - judged.beyond), None);
            match self.mark(source, Some(example)).await {
                Ok((mark, _)) => judged.marks.push(mark),
                Err(failure) if is_the_examples(&failure) => judged.left_out += 1,
                Err(failure) => return Err(failure),
            }
        }
        Ok(judged)
    }

    /// On that example, or with none on the timed cue. A text ends where the model ends it.
    async fn cue_for(&self, example: Option<usize>) -> Result<Cue, Failure> {
        let work = self.work();
        let mut cue = self.work().plot.cue.clone();
        let WorkloadSpec::Generation(script) = &mut cue.script else {
            return Ok(Cue { given: example.map_or(cue.given, Given::Wave), ..cue });
        };
        let Generation { ends, prompt, .. } = &mut **script;
        ends.clone_from(&work.scribe.generation_config(&self.lab).await?.ends);
        if let Some((example, exam)) = example.zip(work.plot.exam.as_ref()) {
            match exam.line(example).await? {
                Some(line) => {
                    *prompt = Some(work.scribe.prompt(&self.lab, line, self.report.config.work.raw_prompt).await?)
                }
                None => cue.given = Given::Example(example),
            }
        }
        Ok(cue)
    }

    /// With the source's tokens.
    async fn mark(&self, source: &Trial, example: Option<usize>) -> Result<((f64, f64), Vec<i64>), Failure> {
        source.set_up(&source.cue_for(example).await?).await?;
        let (right, right_outputs) = source.play(None).await?;
        self.set_up(&self.cue_for(example).await?).await?;
        let (own, outputs) = self.play(Some(right.tokens.clone())).await?;
        let mark = match right_outputs.zip(outputs) {
            Some((right, own)) => {
                let quality =
                    self.build.builder.ask(CompareTensors { tolerance: 0.0 }, vec![right, own]).await?.quality;
                (quality.and_then(|quality| quality.agreement).unwrap_or_default(), 1.0)
            }
            None => {
                (own.tokens.iter().zip(&right.tokens).filter(|(a, b)| a == b).count() as f64, right.tokens.len() as f64)
            }
        };
        Ok((mark, right.tokens))
    }
}
