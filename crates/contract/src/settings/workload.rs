//! The settings of a whole workload: a generation, a stream or a pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Config, Scope, Workload, has_scope, names_layers};

pub const USUAL_NEW_TOKENS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadSettings {
    pub workload: Workload,
    pub prompt: Option<String>,
    /// Whether the prompt goes without the chat template.
    pub raw_prompt: bool,
    pub max_new_tokens: Option<usize>,
    /// Whisper's, by its code or its English name.
    pub language: Option<String>,
    /// The samples that a chunk repeats from the last.
    pub overlap: Option<usize>,
    pub chunk_ms: Option<usize>,
    /// For an input, the output that becomes it, or `none`.
    pub states: BTreeMap<String, String>,
    /// Each part's own parameters, with `file` and `calls`.
    pub parts: BTreeMap<String, BTreeMap<String, String>>,
}

impl WorkloadSettings {
    /// Whether more than one inference is timed as one run.
    pub fn is_whole(&self) -> bool {
        !matches!(self.workload, Workload::Auto | Workload::Inference)
    }

    pub fn names_file_of(&self, part: &str) -> bool {
        self.parts.get(part).is_some_and(|own| own.contains_key("file"))
    }

    /// The same parts, each as it came.
    pub fn unbuilt(&self) -> Self {
        let mut settings = self.clone();
        settings.parts.values_mut().for_each(|own| own.retain(|name, _| !has_scope(name, Scope::OfBuild)));
        settings
    }
}

impl Config {
    /// The workloads' settings that are in use, each with the workloads that heed it.
    fn workload_settings(&self) -> impl Iterator<Item = (String, &'static [Workload])> {
        let used = self.scoped(|scope| if let Scope::ForWorkloads(workloads) = scope { Some(workloads) } else { None });
        used.into_iter().map(|(name, workloads)| match name.starts_with("part.") && name.ends_with(".calls") {
            true => (name, &[Workload::Pipeline][..]),
            false => (name, workloads),
        })
    }

    /// The one that is set, or else the one of `among` that the settings in use speak for.
    pub(super) fn implied_workload(&self, among: &[Workload]) -> Workload {
        let is_implied = |&workload: &Workload| self.workload_settings().any(|(_, heeding)| heeding == [workload]);
        let set = Some(self.work.workload).filter(|&set| set != Workload::Auto);
        set.or_else(|| among.iter().copied().find(is_implied)).unwrap_or_default()
    }

    /// The settings in use that its workload does not heed.
    pub fn for_other_workloads(&self) -> Vec<String> {
        let idle = self.workload_settings().filter(|(_, heeding)| !heeding.contains(&self.work.workload));
        idle.map(|(name, _)| name).collect()
    }

    /// With that part's own settings. Sizes, values and kept modules are the subject's, and pass to no other.
    pub fn of_part(&self, part: &str, is_subject: bool) -> Self {
        let mut config = self.without(|name| !is_subject && (has_scope(name, Scope::OfInputs) || names_layers(name)));
        let own = self.work.parts.get(part).into_iter().flatten().filter(|(name, _)| *name != "file");
        own.for_each(|(name, value)| _ = config.set(name, value));
        config
    }
}
