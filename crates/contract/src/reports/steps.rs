//! The profile of a generation, a stream or a pipeline: one for each kind of inference that it makes.

use serde::{Deserialize, Serialize};

use super::{ModuleResult, OperatorTime, Report};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepProfile {
    /// `encoder`, `prefill`, `decode`, `chunk`, or a part of a pipeline.
    pub name: String,
    /// In one run of the workload.
    pub calls: usize,
    /// Of that inference alone. Its operators and modules are in the workload's own report, under this name.
    pub report: Report,
}

impl Report {
    pub fn add_step(&mut self, name: String, calls: usize, mut report: Report) {
        self.operators.extend(report.operators.drain(..).map(|row| OperatorTime { step: Some(name.clone()), ..row }));
        self.modules.extend(report.modules.drain(..).map(|row| ModuleResult { step: Some(name.clone()), ..row }));
        self.steps.push(StepProfile { name, calls, report });
    }

    /// That step's report, with its operators and modules.
    pub fn of_step(&self, StepProfile { name, report, .. }: &StepProfile) -> Self {
        Self {
            operators: self.operators.iter().filter(|row| row.step.as_ref() == Some(name)).cloned().collect(),
            modules: self.modules.iter().filter(|row| row.step.as_ref() == Some(name)).cloned().collect(),
            ..report.clone()
        }
    }
}
