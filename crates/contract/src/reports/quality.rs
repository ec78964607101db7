//! Whether a build gives its source's answers, in the task's terms. It is part of a stored format, and holds nothing
//! of the examples but their number.

use serde::{Deserialize, Serialize};

use crate::format;
use crate::settings::{Modality, Task};

/// The least agreement that a search accepts unless it is told another.
pub const USUAL_LEAST_AGREEMENT: f64 = 0.99;

/// What a run was timed or judged on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Data {
    #[default]
    Synthetic,
    /// The sentences that come with the page.
    BuiltIn,
    Text,
    Images,
    Sound,
    Tensors,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quality {
    /// Never `auto`.
    pub task: Task,
    /// False on synthetic inputs.
    pub real: bool,
    pub data: Data,
    pub examples: usize,
    /// How many more could not be used.
    pub left_out: usize,
    /// How many more were used to tune the build, and so not to judge it.
    pub set_aside: usize,
    /// How many more were past the most that a generation or a stream is judged on.
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped: usize,
    /// From 0 to 1, of the output that agrees least. `None` where the source finds nothing to agree with.
    pub agreement: Option<f64>,
    /// What that figure is. Empty for the task's usual measure.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub measure: String,
    /// The same measure between the source's answers to different examples. `None` where there are no two.
    pub chance: Option<f64>,
    /// At 95%, for other examples of the same kind.
    pub interval: Option<(f64, f64)>,
    /// The agreement on the worst example.
    pub worst: Option<f64>,
    /// The first few, worst first.
    pub worst_examples: Vec<WorstExample>,
    /// Every measure that was taken, where there is more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measured>,
    /// Whether the build's answers came from a copy that rounds as fp16 does, since the engine computes in fp32.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emulates_fp16: bool,
    /// Whether the build has the source's own operators and weights, so that it was run for both.
    pub is_source: bool,
    /// The outputs that the answers were read from.
    pub outputs: Vec<String>,
    /// How the examples became tensors.
    pub preprocessing: Option<String>,
    /// Whether nothing that came with the model bears that out.
    pub is_guessed: bool,
    pub accuracy: Option<Accuracy>,
    #[serde(flatten)]
    pub details: Details,
    /// What limits the meaning of the figure, in sentences.
    pub notes: Vec<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorstExample {
    /// Its place among the examples, from 0. In a lone batch of tensors, its row.
    pub index: usize,
    pub agreement: f64,
}

/// One measure of some outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    pub outputs: Vec<String>,
    pub measure: String,
    pub agreement: Option<f64>,
    pub chance: Option<f64>,
}

/// The figures that only some tasks have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The share of examples whose nearest other example is the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neighbours_kept: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top5_overlap: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_probability_change: Option<f64>,
    /// Of a reranker: the share of pairs of one query's passages that keep their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_kept: Option<f64>,
    /// The share of its queries that keep their top hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_hit_kept: Option<f64>,
    /// Against the source's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_error_rate: Option<f64>,
    /// In nats, for each example or position.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_divergence: Option<f64>,
    /// Of a language model: that figure's 95% interval, and how many tokens were judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_interval: Option<(f64, f64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boxes: Option<Matches>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entities: Option<Matches>,
    /// Where the source finds nothing, the measure of the `tensor` task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor_agreement: Option<f64>,
}

/// What became of the source's boxes or entities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Matches {
    pub matched: usize,
    pub lost: usize,
    pub gained: usize,
}

/// Against the user's labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accuracy {
    pub labelled: usize,
    pub source: f64,
    pub build: f64,
    /// What counts as right.
    pub measure: String,
    /// Of transcripts: the source's and the build's. Unlike an accuracy, these can pass 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_error_rates: Option<[f64; 2]>,
}

impl Accuracy {
    /// Negative where the build is the better.
    pub fn drop(&self) -> f64 {
        self.word_error_rates.map_or(self.source - self.build, |[source, build]| build - source)
    }
}

impl Details {
    /// With the figures of `other` that it lacks.
    pub fn or(self, other: Self) -> Self {
        let diverges_most = if other.kl_divergence > self.kl_divergence { &other } else { &self };
        Self {
            neighbours_kept: self.neighbours_kept.or(other.neighbours_kept),
            top5_overlap: self.top5_overlap.or(other.top5_overlap),
            largest_probability_change: self.largest_probability_change.or(other.largest_probability_change),
            order_kept: self.order_kept.or(other.order_kept),
            top_hit_kept: self.top_hit_kept.or(other.top_hit_kept),
            word_error_rate: self.word_error_rate.or(other.word_error_rate),
            kl_divergence: diverges_most.kl_divergence,
            kl_interval: diverges_most.kl_interval,
            tokens: self.tokens.or(other.tokens),
            boxes: self.boxes.or(other.boxes),
            entities: self.entities.or(other.entities),
            tensor_agreement: self.tensor_agreement.or(other.tensor_agreement),
        }
    }
}

impl Data {
    pub fn modality(self) -> Modality {
        match self {
            Self::BuiltIn | Self::Text => Modality::Text,
            Self::Images => Modality::Vision,
            Self::Sound => Modality::Audio,
            Self::Synthetic | Self::Tensors => Modality::Auto,
        }
    }

    /// Such as "12 images".
    pub fn counted(self, count: usize) -> String {
        let noun = match self {
            Self::Synthetic => "synthetic input",
            Self::BuiltIn => "built-in sentence",
            Self::Text => "text",
            Self::Images => "image",
            Self::Sound => "sound file",
            Self::Tensors => "tensor example",
        };
        format::counted(count, noun)
    }

    /// Follows "timed on".
    pub fn as_timed(self) -> &'static str {
        match self {
            Self::Synthetic | Self::BuiltIn => "synthetic inputs",
            Self::Text => "your text of median length",
            Self::Images => "your first image",
            Self::Sound => "your first sound file",
            Self::Tensors => "your tensors",
        }
    }
}

impl Task {
    /// Whether its answers can be held to labels.
    pub fn has_accuracy(self) -> bool {
        !matches!(self, Self::Auto | Self::Tokens | Self::Entities | Self::Segmentation | Self::Tensor)
    }

    /// What its agreement is.
    pub fn measure(self) -> &'static str {
        match self {
            Self::Embedding => "mean cosine",
            Self::Classification => "same top class",
            Self::MultiLabel => "F1 of the labels",
            Self::Ranking => "same order and top hit",
            Self::Regression => "concordance about the mean",
            Self::Tokens => "same top token",
            Self::Entities => "F1 of entities",
            Self::Transcript => "1 − word error rate",
            Self::Detection => "F1 of matched boxes",
            Self::Segmentation => "mean overlap of masks",
            Self::Auto | Self::Tensor => "concordance of the outputs",
        }
    }
}

/// An agreement, with enough digits that only 1 reads as 1.
pub fn format_agreement(agreement: f64) -> String {
    match agreement {
        1.0.. => "1".into(),
        0.9995.. => format!("{:.4}", agreement.min(0.9999)),
        _ => format!("{agreement:.3}"),
    }
}

/// `agreement` with as many digits as it takes to read as less than `least`. `None` if it is not less.
pub fn format_shortfall(agreement: f64, least: f64) -> Option<String> {
    let mut figures =
        [format_agreement(agreement)].into_iter().chain((4..=17).map(|digits| format!("{agreement:.digits$}")));
    figures.find(|figure| agreement < least && figure.parse().is_ok_and(|shown: f64| shown < least))
}

impl Quality {
    /// What the agreement is.
    pub fn measure(&self) -> &str {
        if self.measure.is_empty() { self.task.measure() } else { &self.measure }
    }

    /// The agreement, or why there is none.
    pub fn figure(&self) -> String {
        self.agreement.map_or("nothing found".into(), format_agreement)
    }

    /// The figure, marked if it is from synthetic inputs.
    pub fn marked_figure(&self) -> String {
        if self.real { self.figure() } else { format!("{} (synthetic)", self.figure()) }
    }

    pub fn judged_on(&self) -> String {
        let left_out = Some(self.left_out as u64).filter(|&count| count > 0);
        self.data.counted(self.examples)
            + &left_out.map(|count| format!(" ({} left out)", format::count(count))).unwrap_or_default()
    }

    /// Why its figures can meet no limit, if half of the examples or more could not be used.
    pub fn too_few(&self) -> Option<String> {
        let usable = self.examples + self.set_aside + self.skipped;
        let brought = self.data.counted(usable + self.left_out);
        (self.left_out >= usable.max(1)).then(|| {
            format!("Of {brought}, {} could not be used, so no gate can pass. Mend or remove those.", self.left_out)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_agreement_reads_as_one() {
        assert_eq!(
            [1.0, 0.999_999, 0.9996, 0.9914, 0.0].map(format_agreement),
            ["1", "0.9999", "0.9996", "0.991", "0.000"]
        );
    }
}
