//! What the next model gets of the last one's settings, examples and results.

use contract::reports::Port;
use contract::settings::{Job, belongs_to_a_model, names_layers};
use data::workloads::parts;

use crate::source::{Model, Subject};

pub struct Inheritance {
    pub job: Job,
    /// Whether the settings that belong to a model were kept.
    pub has_model_settings: bool,
    pub has_examples: bool,
    pub has_results: bool,
    /// On a setting that had to go.
    pub remark: Option<String>,
}

impl Inheritance {
    /// `job` was set for the subject whose identity is `set_for`, or by a link. `examples` says whether the `last` one has
    /// any, and whether the `next` brings its own.
    pub fn of(job: &Job, set_for: Option<&str>, last: Option<&Subject>, next: &Subject, examples: [bool; 2]) -> Self {
        let last_model = last.and_then(Subject::model);
        let is_variant = last_model.zip(next.model()).is_some_and(|(last, next)| are_variants(last, next));
        let is_the_same = last.is_some_and(|last| last.identity() == next.identity());
        // Examples that came before any model were meant for the next one.
        let has_examples = last_model.is_none() || is_the_same || is_variant;
        let is_meant = next.inherits(job, set_for);
        // Two models of one drop may be strangers that take the same text.
        let is_same_part =
            last_model.zip(next.model()).is_some_and(|(last, next)| parts::is_variant(last.path(), next.path()));
        let is_another_build = is_variant && (next.repo().is_some() || is_same_part);
        let mut job = match (is_meant, is_another_build) {
            (true, _) => job.clone(),
            (false, true) => for_another_file(job),
            (false, false) => job.for_any_model(),
        };
        job.config = next.address().within(&job.config);
        job.config.simulate.take_if(|_| next.model().is_some());
        let dtype = job.config.export.dtype;
        let can_calibrate = examples[1] || (examples[0] && has_examples) || next.model().is_none();
        let cannot_run = dtype.row().needs_examples && !can_calibrate && !is_meant;
        job.config = job.config.without(|name| cannot_run && name == "dtype");
        let remark = cannot_run
            .then(|| format!("The precision went back to source, since {dtype} needs examples of this model."));
        Self { job, has_model_settings: is_meant || is_another_build, has_examples, has_results: is_the_same, remark }
    }

    /// Whether a value that was refused for that parameter stays refused.
    pub fn keeps(&self, name: &str) -> bool {
        self.has_model_settings || !belongs_to_a_model(name)
    }
}

/// Two files of one repo or one drop that take the same inputs, in whatever precision.
fn are_variants(a: &Model, b: &Model) -> bool {
    let is_same_repo = a.hub().zip(b.hub()).is_some_and(|(a, b)| a.id == b.id);
    let is_same_drop = !a.dropped.is_empty() && a.dropped == b.dropped;
    let inputs =
        |model: &Model| Vec::from_iter(model.inputs().into_iter().map(|Port { name, shape, .. }| (name, shape)));
    (is_same_repo || is_same_drop) && inputs(a) == inputs(b)
}

/// Another file has other nodes, and other files beside it.
fn for_another_file(job: &Job) -> Job {
    let mut job = job.clone();
    job.vary.retain(|name, _| name != "file" && !names_layers(name));
    job.config = job.config.without(|name| names_layers(name) || name == "keep-as");
    job
}
