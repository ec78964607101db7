//! How a model's examples are read, turned into tensors, and judged.

use serde::{Deserialize, Serialize};

use super::query::{choice, items, join, whole};
use super::{ImageChannels, ImageFit, JudgeOn, Task};
use crate::settings::Setting;

const SIDES: std::ops::RangeInclusive<usize> = 1..=8192;

/// `None` and `auto` follow the files that came with the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExampleSettings {
    pub task: Task,
    pub judge: JudgeOn,
    pub text_column: Option<String>,
    pub pair_column: Option<String>,
    pub label_column: Option<String>,
    /// Height and width.
    pub image_size: Option<[usize; 2]>,
    pub image_fit: ImageFit,
    pub image_channels: ImageChannels,
    /// What a pixel's value, from 0 to 255, is multiplied by.
    pub image_scale: Option<f64>,
    /// For each channel, in the model's order.
    pub image_mean: Option<[f64; 3]>,
    pub image_std: Option<[f64; 3]>,
    pub sample_rate: Option<usize>,
}

impl ExampleSettings {
    pub(crate) fn parameters(&self) -> [Setting; 12] {
        let numbers = |numbers: Option<[f64; 3]>| numbers.map(|numbers| join(&numbers, ","));
        [
            ("task", Some(self.task.to_string())),
            ("judge", Some(self.judge.to_string())),
            ("text-column", self.text_column.clone()),
            ("pair-column", self.pair_column.clone()),
            ("label-column", self.label_column.clone()),
            ("image-size", self.image_size.map(|sides| join(&sides, "x"))),
            ("image-fit", Some(self.image_fit.to_string())),
            ("image-channels", Some(self.image_channels.to_string())),
            ("image-scale", self.image_scale.map(scale_as_text)),
            ("image-mean", numbers(self.image_mean)),
            ("image-std", numbers(self.image_std)),
            ("sample-rate", self.sample_rate.map(|rate| rate.to_string())),
        ]
        .map(|(name, value)| (name.into(), value.unwrap_or_default()))
    }

    pub fn has(name: &str) -> bool {
        Self::default().parameters().iter().any(|(known, _)| known == name)
    }

    /// The names of the settings that differ from their defaults.
    pub fn changed(&self) -> impl Iterator<Item = String> {
        let pairs = self.parameters().into_iter().zip(Self::default().parameters());
        pairs.filter(|(own, default)| own != default).map(|((name, _), _)| name)
    }

    /// `name` is one that it [has](Self::has).
    pub(super) fn assign(&mut self, name: &str, text: &str) -> Result<(), String> {
        let given = Some(text).filter(|text| !text.is_empty());
        match name {
            "task" => self.task = choice(text)?,
            "judge" => self.judge = choice(text)?,
            "text-column" => self.text_column = given.map(String::from),
            "pair-column" => self.pair_column = given.map(String::from),
            "label-column" => self.label_column = given.map(String::from),
            "image-size" => self.image_size = given.map(sides).transpose()?,
            "image-fit" => self.image_fit = choice(text)?,
            "image-channels" => self.image_channels = choice(text)?,
            "image-scale" => self.image_scale = given.map(scale).transpose()?,
            "image-mean" => self.image_mean = given.map(|text| of_channels(text, f64::MIN)).transpose()?,
            "image-std" => self.image_std = given.map(|text| of_channels(text, 0.0)).transpose()?,
            _ => self.sample_rate = given.map(|text| whole(text, 8000..=96_000)).transpose()?,
        }
        Ok(())
    }
}

fn sides(text: &str) -> Result<[usize; 2], String> {
    match items(text).map(|side| whole(side, SIDES)).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[side]) => Ok([side; 2]),
        Ok(&[height, width]) => Ok([height, width]),
        _ => Err(format!("write the height and the width like 480x640, each at most {}", SIDES.end())),
    }
}

/// Such as `1/255`.
pub fn scale_as_text(scale: f64) -> String {
    let divisor = (10.0 / scale).round() / 10.0;
    if divisor > 1.0 && (divisor * scale - 1.0).abs() < 1e-9 { format!("1/{divisor}") } else { scale.to_string() }
}

fn scale(text: &str) -> Result<f64, String> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let quotient = above.trim().parse::<f64>().ok().zip(below.trim().parse::<f64>().ok()).map(|(a, b)| a / b);
    quotient.filter(|scale| scale.is_normal() && *scale > 0.0).ok_or("use a number above 0, such as 1/255 or 1".into())
}

fn of_channels(text: &str, above: f64) -> Result<[f64; 3], String> {
    let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite() && *number > above);
    match items(text).map(number).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[a, b, c]) => Ok([a, b, c]),
        _ => Err(format!("use one number{}, or three like 0.5,0.5,0.5", if above == 0.0 { " above 0" } else { "" })),
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::Config;

    #[test]
    fn a_recipe_is_read_as_people_paste_it() {
        let (config, errors) = Config::from_query("image-size=640&image-scale=1 / 127.5&image-mean=[0.5, 0.4, 0.3]");
        assert_eq!(errors, []);
        assert_eq!(config.to_query(), "image-size=640x640&image-scale=1%2F127.5&image-mean=0.5%2C0.4%2C0.3");
        assert_eq!(config.remembered(), Config::default());
    }

    #[test]
    fn a_recipe_that_would_divide_by_zero_is_refused() {
        for query in ["image-std=0", "image-scale=1/0", "image-size=0", "image-mean=1,2", "task=guess"] {
            let (config, errors) = Config::from_query(query);
            assert_eq!((config, errors.len()), (Config::default(), 1), "{query}");
        }
    }
}
