//! The config as URL parameters. The page's form sets its fields by the same names.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use strum::VariantArray;

use super::{Config, ExampleSettings, Values, Warmup, WorkloadSettings};
use crate::settings::OPSETS;

const AXIS_SIZES: RangeInclusive<usize> = 0..=1_000_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("The parameter {name} cannot be \"{value}\": {advice}.")]
pub struct ConfigError {
    pub name: String,
    pub value: String,
    pub advice: String,
}

impl Config {
    /// A bad parameter keeps its default, and is returned as an error.
    pub fn from_query(query: &str) -> (Self, Vec<ConfigError>) {
        let mut config = Self::default();
        let pairs = form_urlencoded::parse(query.trim_start_matches('?').as_bytes());
        let errors = pairs.filter_map(|(name, value)| config.set(&name, &value).err()).collect();
        (config, errors)
    }

    /// The parameters that differ from their defaults.
    pub fn to_query(&self) -> String {
        let changed = self.parameters().into_iter().filter(|(name, value)| *value != Self::default().get(name));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(changed).finish()
    }

    /// A parameter as [`Config::set`] reads it; empty when it is not set.
    pub fn get(&self, name: &str) -> String {
        self.parameters().into_iter().find(|(known, _)| known == name).map(|(_, value)| value).unwrap_or_default()
    }

    pub(crate) fn parameters(&self) -> Vec<(String, String)> {
        fn or(value: &Option<impl Display>, unset: &str) -> String {
            value.as_ref().map_or(unset.into(), ToString::to_string)
        }
        let flag = |on: bool| u8::from(on).to_string();
        let fixed = [
            ("model", or(&self.model, "")),
            ("file", or(&self.file, "")),
            ("revision", or(&self.revision, "")),
            ("hub", or(&self.hub, "")),
            ("device", self.device.to_string()),
            ("runtime", self.runtime.to_string()),
            ("reference", self.reference.to_string()),
            ("engine-optimize", self.engine_optimize.to_string()),
            ("kernels", self.kernels.to_string()),
            ("dtype", self.export.dtype.to_string()),
            ("optimize", self.export.optimize.to_string()),
            ("opset", or(&self.export.opset, "source")),
            ("fix-axes", flag(self.export.fix_axes)),
            ("keep", or(&self.export.keep, "")),
            ("keep-as", self.export.keep_as.to_string()),
            ("modality", self.inputs.modality.to_string()),
            ("batch", or(&self.inputs.batch, "")),
            ("phase", self.inputs.phase.to_string()),
            ("context", or(&self.inputs.context, "")),
            ("warmup", self.warmup.to_string()),
            ("iterations", self.iterations.to_string()),
            ("duration", or(&self.duration, "off")),
            ("until-stable", or(&self.until_stable, "off")),
            ("threads", or(&self.threads, "auto")),
            ("module", or(&self.module, "")),
            ("operators", flag(self.operators)),
            ("simulate", or(&self.simulate, "")),
            ("rebuild", flag(self.rebuild)),
            ("ignore-cache", flag(self.ignore_cache)),
            ("run", flag(self.run)),
        ];
        let dims = self.inputs.dims.iter().map(|(name, size)| (format!("dim.{name}"), size.to_string()));
        let shapes = self.inputs.shapes.iter().map(|(name, shape)| (format!("shape.{name}"), join(shape, "x")));
        let values = self.inputs.values.iter().map(|(name, values)| (format!("value.{name}"), values.to_string()));
        fixed
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .chain(self.examples.parameters())
            .chain(dims)
            .chain(shapes)
            .chain(values)
            .chain(self.work.parameters())
            .collect()
    }

    /// An empty value means the default.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let text = if value.trim().is_empty() { Self::default().get(name) } else { value.trim().into() };
        self.assign(name, &text).map_err(|advice| ConfigError { name: name.into(), value: value.into(), advice })
    }

    fn assign(&mut self, name: &str, text: &str) -> Result<(), String> {
        let optional_text = (!text.is_empty()).then(|| text.to_string());
        let unless = |unset: &str, range: RangeInclusive<usize>| {
            let alternative = |advice: String| if unset.is_empty() { advice } else { format!("{advice}, or {unset}") };
            (!text.eq_ignore_ascii_case(unset)).then(|| whole(text, range).map_err(alternative)).transpose()
        };
        match name {
            "model" => self.model = optional_text,
            "file" => self.file = optional_text,
            "revision" => self.revision = optional_text,
            "hub" => self.hub = optional_text,
            "module" => self.module = optional_text,
            "operators" => self.operators = flag(text)?,
            "simulate" => self.simulate = optional_text,
            "device" => self.device = choice(text)?,
            "runtime" => self.runtime = choice(text)?,
            "reference" => self.reference = choice(text)?,
            "engine-optimize" => self.engine_optimize = choice(text)?,
            "kernels" => self.kernels = choice(text)?,
            "dtype" => self.export.dtype = choice(text)?,
            "optimize" => self.export.optimize = choice(text)?,
            "opset" => {
                // A model's own opset is accepted whatever it is, so only the build can refuse a number.
                let advice = |_| format!("use a whole number from {} to {}, or source", OPSETS.start(), OPSETS.end());
                self.export.opset = unless("source", 1..=99).map_err(advice)?.map(|opset| opset as i64);
            }
            "fix-axes" => self.export.fix_axes = flag(text)?,
            "keep" => self.export.keep = optional_text,
            "keep-as" => self.export.keep_as = choice(text)?,
            "modality" => self.inputs.modality = choice(text)?,
            "batch" => self.inputs.batch = unless("", 1..=1_000_000)?,
            "phase" => self.inputs.phase = choice(text)?,
            "context" => self.inputs.context = unless("", 1..=1_000_000)?,
            "warmup" => self.warmup = unless("auto", 0..=10_000)?.map_or(Warmup::Auto, Warmup::Runs),
            "iterations" => self.iterations = whole(text, 1..=1_000_000)?,
            "duration" => self.duration = (!text.eq_ignore_ascii_case("off")).then(|| seconds(text)).transpose()?,
            "until-stable" => self.until_stable = unless("off", 1..=3600)?,
            "threads" => self.threads = unless("auto", 1..=64)?,
            "rebuild" => self.rebuild = flag(text)?,
            "ignore-cache" => self.ignore_cache = flag(text)?,
            "run" => self.run = flag(text)?,
            _ if ExampleSettings::has(name) => self.examples.assign(name, text)?,
            _ if WorkloadSettings::has(name) => self.work.assign(name, text)?,
            _ => match name.split_once('.') {
                Some(("dim", axis)) => put(&mut self.inputs.dims, axis, text, |text| whole(text, AXIS_SIZES))?,
                Some(("shape", input)) => put(&mut self.inputs.shapes, input, text, shape)?,
                Some(("value", input)) => put(&mut self.inputs.values, input, text, Values::from_str)?,
                _ => {
                    misspelling(name, self.parameters().iter().map(|(known, _)| known.as_str())).map_or(Ok(()), Err)?
                }
            },
        }
        Ok(())
    }
}

/// The advice, if `name` is nearly one of the `known`. Links pick up parameters that are not ours, so no other is an error.
pub(crate) fn misspelling<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let is_near = |known: &&str| strsim::osa_distance(known, &name.to_lowercase()) <= usize::from(known.len() > 4);
    known.into_iter().find(is_near).map(|known| format!("there is no such parameter; write {known}"))
}

pub(super) fn join(items: &[impl ToString], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

fn put<T>(
    map: &mut BTreeMap<String, T>,
    key: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<(), String> {
    match text {
        "" => map.remove(key),
        _ => map.insert(key.into(), parse(text)?),
    };
    Ok(())
}

pub(super) fn choice<T: FromStr + VariantArray + Display>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("use one of {}", join(T::VARIANTS, ", ")))
}

pub(super) fn whole(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let advice = || format!("use a whole number from {} to {}", range.start(), range.end());
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(advice)
}

fn seconds(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches(['s', ' ']).parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= 3600.0);
    number.ok_or("use a number of seconds above 0 and up to 3600, or off".into())
}

pub(super) fn flag(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err("use 1 or 0".into()),
    }
}

/// The items of a list as people type or paste it: `1x3`, `1 × 3`, `[1, 3]`, `(1, 3,)`.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;xX×*[]()".contains(c)).filter(|item| !item.is_empty())
}

fn shape(text: &str) -> Result<Vec<usize>, String> {
    let sizes: Result<_, _> = items(text).map(|size| whole(size, AXIS_SIZES)).collect();
    sizes.map_err(|_| "write the sizes like 1x3x224x224".into())
}

impl FromStr for Values {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| match text.trim().to_lowercase().replace('−', "-").as_str() {
            "true" => Some(1.0),
            "false" => Some(0.0),
            text => text.parse().ok().filter(|value: &f64| value.is_finite()),
        };
        let values = match text.split_once("..") {
            Some((low, high)) => {
                let ends = number(low).zip(number(high));
                ends.filter(|(low, high)| low <= high && (high - low).is_finite()).map(|(l, h)| Self::Range(l, h))
            }
            None => items(text).map(number).collect::<Option<Vec<_>>>().filter(|list| !list.is_empty()).map(Self::List),
        };
        values.ok_or_else(|| "use a number, a list like 0.667,1,0.8, or a range like 0..9".into())
    }
}

impl Display for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::List(values) => join(values, ",").fmt(f),
            Self::Range(low, high) => write!(f, "{low}..{high}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Device;

    #[test]
    fn a_query_survives_the_round_trip() {
        let query = "model=a%2Fb&device=webgpu&dtype=int8&optimize=none&opset=17&batch=2&threads=1&ignore-cache=1\
                     &dim.a+%2B+b%26=5&shape.x=1x3&value.ids=0..9&value.scales=0.667%2C1";
        let (config, errors) = Config::from_query(query);
        assert_eq!((config.to_query().as_str(), errors), (query, vec![]));
        assert_eq!(config.inputs.dims["a + b&"], 5);
        assert_eq!(serde_json::from_value::<Config>(serde_json::to_value(&config).unwrap()).unwrap(), config);
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let (config, errors) =
            Config::from_query("?device=CUDA&optimize=o2&shape.x=[1, 3]&value.y=−1..1&until-stable=Off&utm_source=x");
        assert_eq!((config.device, errors), (Device::Webgpu, vec![]));
        assert_eq!(config.to_query(), "device=webgpu&optimize=O2&shape.x=1x3&value.y=-1..1");
    }

    #[test]
    fn a_bad_value_names_its_parameter() {
        let cases = [
            (
                "dtype=fp8",
                "The parameter dtype cannot be \"fp8\": use one of source, fp32, fp16, bf16, int8, int8-weights, int8-static, q4, q4f16.",
            ),
            ("threads=0", "The parameter threads cannot be \"0\": use a whole number from 1 to 64, or auto."),
            ("iteration=5", "The parameter iteration cannot be \"5\": there is no such parameter; write iterations."),
            ("opset=new", "The parameter opset cannot be \"new\": use a whole number from 11 to 23, or source."),
            ("dim.n=-1", "The parameter dim.n cannot be \"-1\": use a whole number from 0 to 1000000000."),
        ];
        for (query, message) in cases {
            let (config, errors) = Config::from_query(query);
            assert_eq!((config, errors[0].to_string().as_str()), (Config::default(), message));
        }
    }
}
