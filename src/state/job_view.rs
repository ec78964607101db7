//! A job's outcome and files, as the page holds them.

use std::sync::Arc;

use contract::reports::{Outcome, Report};
use contract::settings::Job;
use lab::Finished;

pub struct JobView {
    finished: Finished,
    /// The outcome's, in a form that views can share.
    pub report: Option<Arc<Report>>,
    /// The same for each of that report's steps, with its operators and modules.
    pub steps: Vec<Arc<Report>>,
    /// The page's settings when it started. `None` for a saved outcome.
    pub form: Option<Job>,
}

impl JobView {
    pub fn new(finished: Finished, form: Option<Job>) -> Self {
        let report = finished.outcome.report();
        let steps =
            report.iter().flat_map(|report| report.steps.iter().map(|step| Arc::new(report.of_step(step)))).collect();
        Self { report: report.cloned().map(Arc::new), steps, form, finished }
    }

    /// Of an outcome that has no files: a saved one, or a sweep that is under way.
    pub fn of(outcome: Outcome) -> Self {
        Self::new(outcome.into(), None)
    }
}

impl std::ops::Deref for JobView {
    type Target = Finished;

    fn deref(&self) -> &Finished {
        &self.finished
    }
}
