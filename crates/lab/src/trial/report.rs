//! A trial's report and files, made at the end from what it found.

use contract::protocol::Failure;
use contract::protocol::builder::{Archive, BuildFile, Pack};
use contract::reports::{Memory, Report, USUAL_LEAST_AGREEMENT, Warning, WarningKind};
use results::shipping::{ShippedPart, part_file_name};
use runner::workload::WorkloadSpec;

use super::{Trial, warnings};
use crate::host::File;

#[derive(Clone)]
pub struct RunFiles {
    /// The built, standard model, or a zip of its parts.
    pub model: File,
    pub inputs: File,
    pub outputs: File,
    pub(crate) parts: Vec<(ShippedPart, File)>,
    pub(crate) loop_spec: Option<WorkloadSpec>,
}

impl Trial {
    /// With these samples and their statistics, but neither its memory nor the warnings that they call for.
    pub fn report_so_far(&self, samples_ms: Vec<f64>) -> Report {
        let score = self.agreement.score.as_ref().map(Result::as_ref);
        let mut report =
            self.workload.describe(&self.parts, &samples_ms, self.runs_per_sample, score.and_then(Result::ok));
        report.warnings.extend(self.warnings.iter().cloned().map(Into::into));
        if self.agreement.is_timed_input_used && !matches!(score, Some(Ok(_))) {
            report.quality = None;
        }
        let found = match score {
            Some(Ok(score)) => {
                score.quality.agreement.filter(|_| score.quality.real).map(|agreement| (agreement, &score.quality))
            }
            Some(Err(failure)) => {
                report.warnings.push(Warning::NotJudged(failure.to_string()).into());
                None
            }
            None => None,
        };
        if let Some((agreement, quality)) = found {
            // Real answers say more than the largest difference on one input, whose warning may be about padding alone.
            report.warnings.retain(|warning| !warning.is(WarningKind::LargeBuildError));
            let low = Warning::LowAgreement {
                agreement,
                measure: quality.measure().into(),
                judged_on: quality.judged_on(),
                may_calibrate: self.config.export.may_calibrate_rounding(),
            };
            report.warnings.extend((agreement < USUAL_LEAST_AGREEMENT).then(|| low.into()));
        }
        self.delivery.add_to(&mut report);
        report.phases_ms.first_run = self.first_run_ms;
        report.phases_ms.judge = self.agreement.ms;
        let report = Report {
            created: self.lab.host.timestamp(),
            config: self.config.clone(),
            fallback: self.fallback.clone(),
            check: self.check.clone(),
            runs_per_sample: self.runs_per_sample,
            warmups: self.warmups,
            gpu_floor_ms: self.gpu_floor_ms,
            ..report
        };
        report.with_samples(samples_ms)
    }

    pub async fn report(&self, samples_ms: Vec<f64>) -> Result<Report, Failure> {
        let mut report = self.report_so_far(samples_ms);
        let memory = self.memory().await?;
        report.memory = Memory::measured(report.file_bytes, memory.wasm_bytes, memory.gpu_bytes);
        if let Some(split) = &mut report.split {
            split.note(&self.laps, report.samples_ms.len() * report.runs_per_sample);
        }
        report.warnings.extend(warnings::of_run(&report));
        warnings::note_hidden_tab(&self.lab, &mut report.warnings);
        Ok(report)
    }

    pub async fn files(&self) -> Result<RunFiles, Failure> {
        let build = &self.parts[0].build;
        let mut parts = Vec::new();
        for part in &self.parts {
            let file_name = part_file_name(&part.spec.name, &part.spec.path, self.config.work.workload);
            parts.push((
                ShippedPart { name: part.spec.name.clone(), file_name, calls: part.spec.calls, report: part.report() },
                part.build.model().await?,
            ));
        }
        let (names, builds): (Vec<String>, Vec<File>) =
            parts.iter().map(|(part, file)| (part.file_name.clone(), file.clone())).unzip();
        Ok(RunFiles {
            model: if parts.len() > 1 { build.builder.file(Pack(names), builds).await? } else { build.model().await? },
            inputs: build.file(BuildFile::Inputs).await?,
            outputs: match self.workload.outputs() {
                Some(outputs) => build.builder.file(Archive, vec![outputs]).await?,
                None => build.file(BuildFile::Outputs).await?,
            },
            parts,
            loop_spec: self.workload.loop_spec(),
        })
    }
}
