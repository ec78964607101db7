//! What has changed since a result was measured.

use std::collections::BTreeSet;

use contract::settings::{Job, JobKind, Setting};

use crate::source::{LocalFile, Subject};

/// These say how a job starts or what else it looks at, and change none of a result's figures.
const WITHOUT_EFFECT: [&str; 10] =
    ["job", "run", "rebuild", "ignore-cache", "module", "operators", "works-on", "model", "hub", "revision"];

/// The names of what differs between the subject and the job `then` and `now`, for a result of that `kind`.
pub fn changes_since(kind: JobKind, then: (&Subject, &Job), now: (&Subject, &Job)) -> Vec<String> {
    // A job holds the settings of every kind, and its query only those of its own.
    let settings = |job: &Job| {
        let own = Job::from_query(&Job { kind, ..job.clone() }.to_query()).0;
        let workload = ("workload".to_string(), own.config.work.workload.to_string());
        BTreeSet::<Setting>::from_iter(own.settings().chain([workload]))
    };
    let [before, after] = [then.1, now.1].map(settings);
    let names = before.symmetric_difference(&after).map(|(name, _)| name.clone());
    let mut changes =
        Vec::from_iter(BTreeSet::from_iter(names.filter(|name| !WITHOUT_EFFECT.contains(&name.as_str()))));
    if let (Subject::Model { model, examples }, Subject::Model { model: model_now, examples: examples_now }) =
        (then.0, now.0)
    {
        // Those of a repo are new files each time that it is loaded.
        let is_loaded_again = model.hub().is_some() && model.file != model_now.file;
        let has_other_companions = if is_loaded_again {
            LocalFile::paths(&model.companions) != LocalFile::paths(&model_now.companions)
        } else {
            model.companions != model_now.companions
        };
        changes.extend(has_other_companions.then(|| "the model's tokenizer or config files".into()));
        changes.extend((examples != examples_now).then(|| "the examples".into()));
    }
    changes
}
