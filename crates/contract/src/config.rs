//! Every setting of a run. It lives in the page's query, so that a link reproduces the run.

mod optimum;
mod query;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::precision::Precision;
use crate::spec::{Export, Optimize};
pub use query::ConfigError;
pub(crate) use query::misspelling;

macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
        #[serde(rename_all = "lowercase")]
        #[strum(serialize_all = "lowercase", ascii_case_insensitive)]
        pub enum $name { #[default] $($variants)* }
    };
}

choices!(Device {
    Auto,
    Cpu,
    #[strum(to_string = "webgpu", serialize = "cuda")]
    Webgpu
});
choices!(Runtime { Rust, Onnxruntime });
choices!(
    /// `Auto` is rten, with ONNX Runtime only where rten leaves a doubt.
    Reference { Auto, Onnxruntime }
);
choices!(
    /// As the result of detection, `Auto` means none of the others.
    Modality { Auto, Text, Vision, Audio }
);
choices!(
    /// What of a decoder is timed: the whole prompt, or one new token after a filled cache.
    Phase { Prefill, Decode }
);

/// The values that the user gave an input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    /// Repeated until the tensor is full.
    List(Vec<f64>),
    /// Uniform, with both ends included.
    Range(f64, f64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputSettings {
    pub modality: Modality,
    pub batch: Option<usize>,
    pub phase: Phase,
    /// Tokens already in the cache at a decode step.
    pub context: Option<usize>,
    /// Sizes of free axes, by the axis's name.
    pub dims: BTreeMap<String, usize>,
    /// Whole shapes, by the input's name.
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub values: BTreeMap<String, Values>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// A Hub id or a URL.
    pub model: Option<String>,
    pub file: Option<String>,
    pub revision: Option<String>,
    pub hub: Option<String>,
    pub device: Device,
    pub runtime: Runtime,
    pub reference: Reference,
    #[serde(flatten)]
    pub export: Export,
    #[serde(flatten)]
    pub inputs: InputSettings,
    pub warmup: usize,
    pub iterations: usize,
    /// Seconds for which to go on past `iterations` until the mean is stable.
    pub until_stable: Option<usize>,
    /// `None` is `auto`.
    pub threads: Option<usize>,
    pub module: Option<String>,
    /// The user's correction of a simulated model's architecture.
    pub simulate: Option<String>,
    pub rebuild: bool,
    pub ignore_cache: bool,
    pub run: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model: None,
            file: None,
            revision: None,
            hub: None,
            device: Device::Auto,
            runtime: Runtime::Rust,
            reference: Reference::Auto,
            export: Export::default(),
            inputs: InputSettings::default(),
            warmup: 3,
            iterations: 20,
            until_stable: None,
            threads: None,
            module: None,
            simulate: None,
            rebuild: false,
            ignore_cache: false,
            run: false,
        }
    }
}

/// Named export configs: label, level and type.
pub const PRESETS: [(&str, Optimize, Precision); 5] = [
    ("As exported", Optimize::None, Precision::Source),
    ("Default", Optimize::O1, Precision::Source),
    ("Fused", Optimize::O2, Precision::Source),
    ("Half size", Optimize::O2, Precision::Fp16),
    ("Smallest", Optimize::O2, Precision::Int8),
];

impl Config {
    /// The settings that carry over to the next visit: none that belong to one model or one run.
    pub fn remembered(&self) -> Self {
        let &Self { device, runtime, reference, warmup, iterations, until_stable, threads, .. } = self;
        let export = self.export.clone();
        Self { device, runtime, reference, export, warmup, iterations, until_stable, threads, ..Self::default() }
    }

    /// The threads for a CPU engine on a page that may use them.
    pub fn thread_count(&self, logical_cores: usize) -> usize {
        // Past four, logical cores are usually hyperthreads or efficiency cores, which slow a matrix product down.
        self.threads.unwrap_or(if logical_cores <= 4 { logical_cores.max(1) } else { (logical_cores / 2).clamp(4, 8) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_switches_and_the_model_are_never_remembered() {
        let (config, _) = Config::from_query("model=a/b&dtype=int8&rebuild=1&ignore-cache=1&run=1&dim.n=3&module=x");
        assert_eq!(config.remembered().to_query(), "dtype=int8");
    }
}
