//! Every setting of a run. It lives in the page's query, so that a link reproduces the run.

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
            export: Export::default(),
            inputs: InputSettings::default(),
            warmup: 3,
            iterations: 20,
            until_stable: None,
            threads: None,
            module: None,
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
        let &Self { device, runtime, warmup, iterations, until_stable, threads, .. } = self;
        let export = self.export.clone();
        Self { device, runtime, export, warmup, iterations, until_stable, threads, ..Self::default() }
    }

    /// The threads for a CPU engine on a page that may use them.
    pub fn thread_count(&self, logical_cores: usize) -> usize {
        // Past four, logical cores are usually hyperthreads or efficiency cores, which slow a matrix product down.
        self.threads.unwrap_or(if logical_cores <= 4 { logical_cores.max(1) } else { (logical_cores / 2).clamp(4, 8) })
    }

    /// The `optimum-cli` command that exports Hub model `id` with these settings.
    pub fn optimum_command(&self, id: &str, task: Option<&str>) -> String {
        let Export { optimize, dtype, opset, .. } = self.export;
        // Optimum makes O4 on a GPU only, where it is fp16 by itself.
        let cuda = optimize == Optimize::O4 || self.device == Device::Webgpu;
        let options = [
            ("--model", Some(id.to_string())),
            ("--task", task.map(String::from)),
            ("--opset", opset.map(|opset| opset.to_string())),
            ("--device", Some(if cuda { "cuda" } else { "cpu" }.into())),
            (
                "--dtype",
                matches!(dtype, Precision::Fp32 | Precision::Fp16 | Precision::Bf16).then(|| dtype.to_string()),
            ),
            ("--optimize", (optimize != Optimize::None).then(|| optimize.to_string())),
        ];
        let given = options.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten();
        let words = ["optimum-cli", "export", "onnx"].into_iter().chain(given).chain(["onnx/"]);
        let export = shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default();
        match dtype {
            Precision::Int8 => {
                export + " && optimum-cli onnxruntime quantize --onnx_model onnx/ --avx2 --per_channel -o onnx-int8/"
            }
            _ => export,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_optimum_command_matches_the_config_and_is_quoted() {
        let command = |query: &str, id: &str| Config::from_query(query).0.optimum_command(id, Some("fill-mask"));
        assert_eq!(
            command("optimize=O4&opset=17", "a/b"),
            "optimum-cli export onnx --model a/b --task fill-mask --opset 17 --device cuda --optimize O4 onnx/"
        );
        assert_eq!(
            command("optimize=none&dtype=bf16", "a; rm $x"),
            "optimum-cli export onnx --model 'a; rm $x' --task fill-mask --device cpu --dtype bf16 onnx/"
        );
    }

    #[test]
    fn cache_switches_and_the_model_are_never_remembered() {
        let (config, _) = Config::from_query("model=a/b&dtype=int8&rebuild=1&ignore-cache=1&run=1&dim.n=3&module=x");
        assert_eq!(config.remembered().to_query(), "dtype=int8");
    }
}
