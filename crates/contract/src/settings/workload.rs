//! The settings of a whole workload: a generation, a stream or a pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::query::{choice, flag, whole};
use super::{Config, Workload};
use crate::settings::{Setting, is_input};

pub const USUAL_NEW_TOKENS: usize = 32;
const OF_A_BUILD: [&str; 6] = ["dtype", "optimize", "opset", "keep", "keep-as", "fix-axes"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadSettings {
    pub workload: Workload,
    pub prompt: Option<String>,
    /// Whether the prompt goes without the chat template.
    pub raw_prompt: bool,
    pub max_new_tokens: Option<usize>,
    /// The samples that a chunk repeats from the last.
    pub overlap: Option<usize>,
    pub chunk_ms: Option<usize>,
    /// For an input, the output that becomes it, or `none`.
    pub states: BTreeMap<String, String>,
    /// Each part's own parameters, with `file` and `calls`.
    pub parts: BTreeMap<String, BTreeMap<String, String>>,
}

impl WorkloadSettings {
    pub(crate) fn parameters(&self) -> Vec<Setting> {
        let number = |number: Option<usize>| number.map(|number| number.to_string()).unwrap_or_default();
        let fixed = [
            ("workload", self.workload.to_string()),
            ("prompt", self.prompt.clone().unwrap_or_default()),
            ("raw-prompt", u8::from(self.raw_prompt).to_string()),
            ("max-new-tokens", number(self.max_new_tokens)),
            ("overlap", number(self.overlap)),
            ("chunk-ms", number(self.chunk_ms)),
        ];
        let states = self.states.iter().map(|(input, output)| (format!("state.{input}"), output.clone()));
        let parts = self.parts.iter().flat_map(|(part, own)| {
            own.iter().map(move |(name, value)| (format!("part.{part}.{name}"), value.clone()))
        });
        fixed.into_iter().map(|(name, value)| (name.into(), value)).chain(states).chain(parts).collect()
    }

    pub fn has(name: &str) -> bool {
        name.starts_with("state.")
            || name.starts_with("part.")
            || Self::default().parameters().iter().any(|(known, _)| known == name)
    }

    /// `name` is one that it [has](Self::has).
    pub(super) fn assign(&mut self, name: &str, text: &str) -> Result<(), String> {
        let given = Some(text).filter(|text| !text.is_empty());
        match name.split_once('.').unwrap_or((name, "")) {
            ("workload", _) => self.workload = choice(text)?,
            ("prompt", _) => self.prompt = given.map(String::from),
            ("raw-prompt", _) => self.raw_prompt = flag(text)?,
            ("max-new-tokens", _) => self.max_new_tokens = given.map(|text| whole(text, 1..=32_768)).transpose()?,
            ("overlap", _) => self.overlap = given.map(|text| whole(text, 0..=1_000_000)).transpose()?,
            ("chunk-ms", _) => self.chunk_ms = given.map(|text| whole(text, 1..=60_000)).transpose()?,
            ("state", input) if text.is_empty() => _ = self.states.remove(input),
            ("state", input) => _ = self.states.insert(input.into(), text.into()),
            (_, of_part) => self.assign_to_part(of_part, text)?,
        }
        Ok(())
    }

    fn assign_to_part(&mut self, name: &str, text: &str) -> Result<(), String> {
        let advice = || {
            format!(
                "write part.NAME. and then file, calls, {}, or a size or value of its inputs",
                OF_A_BUILD.join(", ")
            )
        };
        let (part, name) = name.split_once('.').filter(|(part, _)| !part.is_empty()).ok_or_else(advice)?;
        match name {
            "calls" if !text.is_empty() => _ = whole(text, 1..=10_000)?,
            "calls" | "file" => {}
            _ if OF_A_BUILD.contains(&name) || is_input(name) || name == "modality" => {
                Config::default().set(name, text).map_err(|error| error.advice)?
            }
            _ => return Err(advice()),
        }
        let own = self.parts.entry(part.into()).or_default();
        _ = if text.is_empty() { own.remove(name) } else { own.insert(name.into(), text.into()) };
        self.parts.retain(|_, own| !own.is_empty());
        Ok(())
    }

    /// The settings in use, each with the workloads that heed it.
    fn in_use(&self) -> impl Iterator<Item = (String, &'static [Workload])> {
        let usual = Self::default().parameters();
        let heeded_by = |name: &str| match name {
            "prompt" | "raw-prompt" | "max-new-tokens" => &[Workload::Generate][..],
            _ if name.starts_with("part.") && name.ends_with(".calls") => &[Workload::Pipeline],
            _ if name.starts_with("part.") => &[Workload::Generate, Workload::Pipeline],
            _ => &[Workload::Stream],
        };
        let changed = self.parameters().into_iter().skip(1).filter(move |setting| !usual.contains(setting));
        changed.map(move |(name, _)| (heeded_by(&name), name)).map(|(workloads, name)| (name, workloads))
    }

    /// The one of `among` that is set, or else that the settings in use speak for.
    pub(crate) fn implied(&self, among: &[Workload]) -> Workload {
        let is_spoken_for = |&&workload: &&Workload| self.in_use().any(|(_, heeding)| heeding == [workload]);
        Some(self.workload)
            .filter(|&set| set != Workload::Auto)
            .or(among.iter().find(is_spoken_for).copied())
            .unwrap_or_default()
    }

    /// The settings in use that its workload does not heed.
    pub fn idle(&self) -> Vec<String> {
        self.in_use().filter(|(_, heeding)| !heeding.contains(&self.workload)).map(|(name, _)| name).collect()
    }

    /// Whether more than one inference is timed as one run.
    pub fn is_whole(&self) -> bool {
        !matches!(self.workload, Workload::Auto | Workload::Inference)
    }

    /// The same parts, each as it came.
    pub fn unbuilt(&self) -> Self {
        let mut settings = self.clone();
        settings.parts.values_mut().for_each(|own| own.retain(|name, _| !OF_A_BUILD.contains(&name.as_str())));
        settings
    }
}

impl Config {
    /// With that part's own settings. Sizes, values and kept modules are the subject's, and pass to no other.
    pub fn of_part(&self, part: &str, is_subject: bool) -> Self {
        let mut config = self.clone();
        if !is_subject {
            (config.inputs, config.export.keep) = Default::default();
        }
        let own = self
            .work
            .parts
            .get(part)
            .into_iter()
            .flatten()
            .filter(|(name, _)| !["file", "calls"].contains(&name.as_str()));
        own.for_each(|(name, value)| _ = config.set(name, value));
        config
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::Job;

    #[test]
    fn a_part_has_settings_of_its_own() {
        let query = "dtype=int8&batch=4&part.rec.calls=12&part.rec.dtype=fp16&part.rec.shape.x=1x3";
        let (job, errors) = Job::from_query(query);
        assert_eq!((job.to_query().as_str(), errors), (query, vec![]));
        let of = |part, is_subject| {
            ["dtype", "batch", "shape.x"].map(|name| job.config.of_part(part, is_subject).get(name)).join(" ")
        };
        assert_eq!([of("rec", false), of("det", true)], ["fp16  1x3", "int8 4 "]);
        for bad in [
            "part.rec=1",
            "part.rec.threads=2",
            "part.rec.calls=0",
            "part.rec.dtype=fp8",
            "job=sweep&vary.part.a.file=b,c",
        ] {
            assert_eq!(Job::from_query(bad).1.len(), 1, "{bad}");
        }
    }

    #[test]
    fn the_job_or_else_its_settings_choose_the_workload() {
        let chosen = |query: &str| {
            let work = Job::from_query(query).0.resolved().config.work;
            format!("{} {}", work.workload, work.idle().join(" "))
        };
        let queries = [
            "job=generate&overlap=4",
            "job=best&prompt=a",
            "prompt=a",
            "part.a.calls=2",
            "job=compare&workload=stream",
        ];
        assert_eq!(queries.map(chosen), ["generate overlap", "generate ", "auto prompt", "pipeline ", "stream "]);
    }
}
