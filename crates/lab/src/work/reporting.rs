//! What a workload adds to its trial's report.

use contract::protocol::Failure;
use contract::reports::{
    Division, Generation, Notice, Part, Quality, Report, Sound, Split, Stream, Warning, WarningKind,
};
use contract::settings::{Device, Kernels, Lowering};
use data::workloads::decoding::cache_elements;
use data::workloads::parts::ENCODER;
use runner::workload::{self, WorkloadRun, WorkloadSpec};
use stats::{median, percentile, sorted};

use crate::trial::Trial;

impl Trial {
    /// All but its times. `memory` is the worker's after each part.
    pub(super) async fn describe_work(&mut self, first: &WorkloadRun, memory: &[u64]) -> Result<(), Failure> {
        let work = self.work();
        let mut report = self.report.clone();
        let lead = &self.parts().nth(work.plot.lead).unwrap_or(self).report;
        report.timed_on = Some(work.plot.data);
        report.sound = lead.sound;
        report.phases_ms.first_run = first.total_ms();
        report.work = Default::default();
        self.add_parts(&mut report, memory);
        let (items, unit) = match &work.plot.cue.script {
            WorkloadSpec::Generation(script) => {
                report.generation = Some(self.generation(script, first).await?);
                report.gpu_read_backs = report.gpu_read_backs.map(|_| first.tokens.len());
                report.warnings.extend(
                    script
                        .with_past
                        .as_ref()
                        .unwrap_or(&script.decoder)
                        .caches
                        .is_empty()
                        .then(|| Warning::NoCache.into()),
                );
                // The sizes that were guessed are those of the check, unless they are the lead's and it is fed them.
                let is_of_sizes = |notice: &Notice| {
                    [WarningKind::GuessedSizes, WarningKind::SizeFound].iter().any(|&kind| notice.is(kind))
                };
                let is_fed = script.prompt.is_none();
                report.warnings.retain(|notice| !is_of_sizes(notice) || (is_fed && lead.warnings.contains(notice)));
                report.inputs = lead.inputs.clone();
                report.inputs.axes.retain(|_| is_fed);
                (first.tokens.len(), "tokens/s")
            }
            WorkloadSpec::Stream(script) => {
                let chunks = first.steps_ms.len();
                let chunk_ms = work.plot.chunk_ms;
                let states = script.states.iter().map(|state| (state.input.clone(), state.output.clone())).collect();
                report.stream = Some(Stream { chunks, chunk_ms, overlap: script.overlap, states, ..Stream::default() });
                let of_chunk = lead.sound.filter(|sound| !sound.is_made && script.window > 0).unwrap_or_default();
                report.sound = Some(Sound { seconds: chunks as f64 * chunk_ms / 1000.0, ..of_chunk });
                report.gpu_read_backs = report.gpu_read_backs.map(|each| each * chunks);
                (chunks, "chunks/s")
            }
            WorkloadSpec::Pipeline(calls) => {
                let read_backs = self.parts().zip(calls).map(|(part, calls)| Some(part.report.gpu_read_backs? * calls));
                report.sound = None;
                report.gpu_read_backs = read_backs.sum();
                (1, "items/s")
            }
        };
        report.inputs.items_per_run = items as u64;
        report.inputs.unit = unit.into();
        self.report = report;
        self.made_sound = None;
        self.join_qualities();
        Ok(())
    }

    fn add_parts(&self, report: &mut Report, memory: &[u64]) {
        let work = self.work();
        for Trial { report: own, .. } in &work.others {
            report.file_bytes = report.file_bytes + own.file_bytes;
            report.build.file_bytes = report.build.file_bytes + own.build.file_bytes;
            report.phases_ms.build = report.phases_ms.build + own.phases_ms.build;
            report.phases_ms.load = report.phases_ms.load + own.phases_ms.load;
            let new = Vec::from_iter(own.warnings.iter().filter(|notice| !report.warnings.contains(notice)).cloned());
            report.warnings.extend(new);
            report.kernels = own.kernels.filter(|&kernels| kernels == Kernels::Tuned).or(report.kernels);
        }
        let divisions = self.parts().filter_map(|part| part.build.built.layout.division.clone());
        if let Some(division) = divisions.reduce(Division::join) {
            report.device = Device::Split;
            report.split = Some(Split { division, ..Split::default() }.into());
        }
        let part = |(at, Trial { report: own, .. }): (usize, &Trial)| Part {
            name: work.members[at].name.clone(),
            file: own.model.name.clone(),
            hash: own.model.hash.clone(),
            arithmetic: own.build.arithmetic.clone(),
            file_bytes: own.build.file_bytes,
            shapes: if work.is_pipeline() { own.shapes() } else { String::new() },
            inputs: own
                .inputs
                .inputs
                .iter()
                .filter(|_| work.is_pipeline())
                .map(|input| (input.name.clone(), input.shape.clone()))
                .collect(),
            calls: work.members[at].calls,
            memory_bytes: memory[at].saturating_sub(at.checked_sub(1).map_or(0, |before| memory[before])),
            check: own.check.status,
            cache: own.cache.clone(),
            ..Part::default()
        };
        report.parts = self.parts().enumerate().map(part).filter(|_| !work.others.is_empty()).collect();
        if report.parts.iter().any(|part| part.arithmetic != report.build.arithmetic) {
            report.build.arithmetic =
                Vec::from_iter(report.parts.iter().map(|part| format!("{} {}", part.name, part.arithmetic))).join("; ");
        }
    }

    /// The part that agrees least speaks for all.
    pub fn join_qualities(&mut self) {
        let Some(qualities) = self.parts().map(|part| part.report.quality.clone()).collect::<Option<Vec<Quality>>>()
        else {
            return self.report.quality = None;
        };
        let is_source = qualities.iter().all(|quality| quality.is_source);
        let figure = |quality: &Quality| quality.agreement.or(quality.details.tensor_agreement).unwrap_or(1.0);
        let least = qualities.into_iter().enumerate().min_by(|a, b| figure(&a.1).total_cmp(&figure(&b.1)));
        self.report.quality = least.map(|(at, mut quality)| {
            quality.notes.extend(
                (at > 0).then(|| format!("This is of the part {}, which agrees least.", self.work().members[at].name)),
            );
            Quality { is_source, ..quality }
        });
    }

    async fn generation(&self, script: &workload::Generation, first: &WorkloadRun) -> Result<Generation, Failure> {
        let work = self.work();
        let tokens = first.begun_with + first.tokens.len() - 1;
        let widens = self.report.engine.row().lowering == Lowering::Cpu;
        let bytes = |cache: &workload::Cache| {
            if widens { cache.dtype.on_cpu() } else { cache.dtype }.bytes_for(cache_elements(
                cache,
                tokens,
                first.encoded,
            ))
        };
        let ends = &work.scribe.generation_config(&self.lab).await?.ends;
        Ok(Generation {
            prompt_tokens: first.prompt_tokens,
            prompted_by: work.plot.words.clone(),
            token_ids: first.tokens.clone(),
            text: work.scribe.decode(&self.lab, &first.tokens).await?,
            has_ended: first.tokens.last().is_some_and(|last| ends.contains(last)),
            first_context: first.begun_with,
            cache_bytes: script.with_past.as_ref().unwrap_or(&script.decoder).caches.iter().map(bytes).sum(),
            ..Generation::default()
        })
    }

    /// From the runs that `report`'s samples are of.
    pub fn add_times(&self, report: &mut Report) {
        let played = self.work().played.borrow();
        let samples = std::collections::HashSet::<u64>::from_iter(report.samples_ms.iter().map(|ms| ms.to_bits()));
        let timed = played.iter().rev().filter(|(ms, _)| samples.contains(&ms.to_bits())).map(|(_, run)| run);
        let runs: Vec<&WorkloadRun> = timed.take(report.samples_ms.len() * report.runs_per_sample).collect();
        let Some(last) = runs.first() else { return };
        let typical = |read: &dyn Fn(&WorkloadRun) -> Option<f64>| {
            median(&Vec::from_iter(runs.iter().filter_map(|run| read(run))))
        };
        let steps_ms =
            || Vec::from_iter((0..last.steps_ms.len()).map(|at| typical(&|run| run.steps_ms.get(at).copied())));
        let mut of_parts = Vec::new();
        if let Some(made) = &mut report.generation {
            let later_ms = |run: &WorkloadRun| run.steps_ms[1..].iter().sum::<f64>();
            let encoder_ms = typical(&|run| Some(run.encoder_ms));
            let prefill_ms = typical(&|run| Some(run.steps_ms[0]));
            made.steps_ms = steps_ms();
            made.encoder_ms = (last.encoded > 0).then_some(encoder_ms);
            made.first_token_ms = typical(&|run| Some(run.encoder_ms + run.steps_ms[0]));
            made.prefill_tokens_per_second =
                if prefill_ms > 0.0 { made.first_context as f64 * 1000.0 / prefill_ms } else { 0.0 };
            let each_ms =
                typical(&|run| (run.steps_ms.len() > 1).then(|| later_ms(run) / (run.steps_ms.len() - 1) as f64));
            made.tokens_per_second = (last.steps_ms.len() > 1 && each_ms > 0.0).then(|| 1000.0 / each_ms);
            let later = typical(&|run| Some(later_ms(run)));
            let steps = last.steps_ms.len();
            let has_past =
                matches!(&self.work().plot.cue.script, WorkloadSpec::Generation(script) if script.with_past.is_some());
            of_parts.extend(report.parts.iter().map(|part| match part.name.as_str() {
                ENCODER => (1, encoder_ms),
                data::workloads::parts::WITH_PAST => (steps - 1, later),
                _ if has_past => (1, prefill_ms),
                _ => (steps, prefill_ms + later),
            }));
        } else if let Some(stream) = &mut report.stream {
            let all = sorted(&Vec::from_iter(runs.iter().flat_map(|run| run.steps_ms.iter().copied())));
            [stream.p50_ms, stream.p99_ms] = [0.5, 0.99].map(|share| percentile(&all, share).unwrap_or_default());
            stream.timed_chunks = all.len();
            stream.missed = all.iter().filter(|&&ms| ms > stream.chunk_ms).count();
            stream.chunks_ms = last.steps_ms.clone();
            let missed =
                Warning::MissedDeadlines { missed: stream.missed, chunks: all.len(), chunk_ms: stream.chunk_ms };
            report.warnings.extend((stream.missed > 0).then(|| missed.into()));
        } else {
            of_parts.extend(report.parts.iter().map(|part| part.calls).zip(steps_ms()));
        }
        let total: f64 = of_parts.iter().map(|(_, ms)| ms).sum();
        for (part, (calls, ms)) in report.parts.iter_mut().zip(of_parts) {
            part.calls = calls;
            part.ms = ms;
            part.share = if total > 0.0 { ms / total } else { 0.0 };
        }
    }
}
