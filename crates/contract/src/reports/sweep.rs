//! The outcome of several configs of one model, each interleaved with another so that their times can be compared.
//!
//! A comparison is a sweep of two cells. "Find the best build" is a sweep in which the fastest so far is the one to beat.
//! Its JSON is a stored format: add fields with defaults, and never rename or remove one.

use serde::{Deserialize, Serialize, Serializer};
use stats::Comparison;

use crate::reports::{Gate, ModelIdentity, Notice, Quality, Ranking, Remedy, Report};
use crate::settings::{
    BLOCK_PARAMETERS, Config, JobKind, Runtime, SearchGoal, Setting, belongs_to_a_model, names_layers,
};

pub const MOST_CELLS: usize = 200;
/// How the reason starts, where a cell failed its check.
pub const WRONG_OUTPUTS: &str = "Its outputs are wrong.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    pub schema: u32,
    /// What the user called it.
    pub name: Option<String>,
    /// ISO 8601, in UTC.
    pub created: String,
    /// The job's URL form.
    pub query: String,
    pub purpose: Purpose,
    /// Whether it was cancelled, or ran out of time.
    pub partial: bool,
    /// That of the configured runtime, or else of the other.
    pub recommendation: Option<Recommendation>,
    /// That of the runtime which raced second.
    pub other_recommendations: Vec<Recommendation>,
    /// One for each build whose layers were measured.
    pub rankings: Vec<Ranking>,
    /// Of B in a comparison, and of the first winner in a search.
    pub gates: Vec<Gate>,
    pub elapsed_ms: f64,
    /// Those about the whole job. Each cell's report has its own.
    pub warnings: Vec<Notice>,
    #[serde(serialize_with = "with_summaries")]
    pub cells: Vec<Cell>,
    pub model: ModelIdentity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Compare,
    #[default]
    Sweep,
    FindBest {
        /// As a share of an output's largest value.
        error_limit: f64,
        /// `None` where the error alone decides.
        #[serde(default)]
        min_agreement: Option<f64>,
        #[serde(default)]
        goal: SearchGoal,
        #[serde(default)]
        max_mb: Option<f64>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Waiting,
    Running,
    Measured,
    /// It cannot be recommended, and why.
    Dropped(String),
    Failed(String),
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cell {
    /// What it is built from: the path in the repo, or the dropped file's name.
    pub file: String,
    /// What sets it apart from the other cells.
    pub settings: Vec<Setting>,
    pub config: Config,
    pub state: State,
    /// The one that the text of a failed state ends with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// How far its outputs are from the source's, as a share of an output's largest value.
    pub error: Option<f64>,
    pub against: Option<Margin>,
    /// The cell whose costliest layers this one keeps in a higher precision.
    pub mixed_from: Option<usize>,
    pub report: Option<Report>,
}

/// A cell's time over that of the cell which it was interleaved with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    pub cell: usize,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recommendation {
    pub cell: usize,
    /// Against the first cell and the runner-up. They are measured afresh, since a winner has often had some luck.
    pub margins: Vec<Margin>,
}

impl Cell {
    /// Such as "dtype int8, batch 4".
    pub fn label(&self) -> String {
        settings_label(&self.settings, "as configured")
    }

    /// The same cell, waiting.
    pub fn unrun(&self) -> Self {
        Self {
            file: self.file.clone(),
            settings: self.settings.clone(),
            config: self.config.clone(),
            ..Self::default()
        }
    }

    /// In its config and in its label. A value that the parameter does not take is left out.
    pub fn set(&mut self, name: &str, value: &str) {
        if self.config.set(name, value).is_ok() {
            self.settings.retain(|(own, _)| own != name);
            self.settings.push((name.into(), value.into()));
        }
    }

    /// For a parameter that names layers.
    pub fn add_to_list(&mut self, name: &str, layers: &str) {
        let known = self.config.get(name);
        self.set(name, &if known.is_empty() { layers.into() } else { format!("{known},{layers}") });
    }

    /// Those that make its build. Another model than its own cannot use the ones that name its layers or its axes.
    pub fn settings_to_adopt(&self, is_its_model: bool) -> Vec<Setting> {
        let unsaid = ["keep", "keep-as", "rounding", "accuracy-level"].into_iter().chain(BLOCK_PARAMETERS);
        let kept = unsaid.map(|name| (name.to_string(), self.config.get(name)));
        let all = self.settings.iter().cloned().chain(kept);
        all.filter(|(name, _)| name != "file" && (is_its_model || !belongs_to_a_model(name))).collect()
    }

    pub fn quality(&self) -> Option<&Quality> {
        self.report.as_ref()?.quality.as_ref()
    }

    /// The other file of the model's repo, or of its drop, that it is built from.
    pub fn variant(&self) -> Option<&str> {
        self.setting("file").filter(|file| !file.is_empty())
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// A value of `keep` in a few words.
pub fn keep_label(keep: &str) -> String {
    match keep.split(',').count() {
        1 => format!("keeping {keep}"),
        count => format!("keeping {count} layers"),
    }
}

fn setting_label(name: &str, value: &str) -> String {
    if let Some((part, own)) = name.strip_prefix("part.").and_then(|rest| rest.split_once('.')) {
        let words = if names_layers(own) { setting_label(own, value) } else { format!("{own} {value}") };
        return format!("{part} {words}");
    }
    match (name, name.strip_prefix("block-")) {
        ("file", _) if value.is_empty() => "the loaded file".into(),
        ("file", _) => crate::format::file_name(value).into(),
        ("optimize", _) if value != "none" => value.into(),
        ("device" | "runtime", _) => value.into(),
        ("ort", _) if value.starts_with("transformers") => value.into(),
        ("keep", _) if !value.is_empty() => keep_label(value),
        ("keep-as", _) => format!("as {value}"),
        ("rounding", _) => format!("{value} rounding"),
        ("dtype", _) if value != "source" => value.into(),
        (_, Some(size)) if value.contains(',') => format!("{} in blocks of {size}", value.split(',').count()),
        (_, Some(size)) if !value.is_empty() => format!("{value} in blocks of {size}"),
        _ => {
            format!("{} {}", name.strip_prefix("dim.").unwrap_or(name), if value.is_empty() { "unset" } else { value })
        }
    }
}

/// Settings in words.
pub fn settings_label<'a>(settings: impl IntoIterator<Item = &'a Setting>, if_none: &str) -> String {
    let is_of_blocks = |(name, _): &&Setting| BLOCK_PARAMETERS.iter().any(|own| name.ends_with(own));
    let mut settings = Vec::from_iter(settings);
    // A size budget sets them all, for each part.
    let are_mixed = settings.iter().copied().filter(is_of_blocks).count() > 1;
    settings.retain(|setting| !(are_mixed && is_of_blocks(setting)));
    let words = settings.into_iter().map(|(name, value)| setting_label(name, value));
    let words = Vec::from_iter(words.chain(are_mixed.then(|| "mixed block sizes".into())));
    if words.is_empty() { if_none.into() } else { words.join(", ") }
}

impl Sweep {
    /// A cell's median latency with the machine's slow spells taken out: the median of the cell that it was
    /// interleaved with, times their ratio.
    pub fn latency_ms(&self, mut index: usize) -> Option<f64> {
        let mut ratio = 1.0;
        // A file's margins may lead in a circle.
        for _ in 0..self.cells.len() {
            let Some(margin) = self.margin(index) else {
                let median = stats::median(&self.cells[index].report.as_ref()?.samples_ms);
                return (median > 0.0).then_some(median * ratio);
            };
            ratio *= margin.comparison.ratio;
            index = margin.cell;
        }
        None
    }

    /// The one that stands for a cell. A winner's margins are measured afresh, and then take the place of the race's.
    pub fn margin(&self, index: usize) -> Option<Margin> {
        let afresh = |best: &Recommendation| {
            let first = best.margins.iter().filter(|margin| margin.cell < best.cell).min_by_key(|margin| margin.cell);
            let own = best.margins.iter().find(|margin| margin.cell == index && Some(*margin) != first);
            let inverse = own.map(|margin| Margin { cell: best.cell, comparison: margin.comparison.inverse() });
            if index == best.cell { first.copied() } else { inverse }
        };
        self.recommendations().find_map(afresh).or(self.cells[index].against)
    }

    /// Each measured cell with its index, report and latency.
    pub fn measured(&self) -> impl Iterator<Item = (usize, &Cell, &Report, f64)> {
        let cells = self.cells.iter().enumerate().filter(|(_, cell)| cell.state == State::Measured);
        cells.filter_map(|(index, cell)| Some((index, cell, cell.report.as_ref()?, self.latency_ms(index)?)))
    }

    pub fn finished(&self) -> usize {
        self.cells
            .iter()
            .filter(|cell| !matches!(cell.state, State::Waiting | State::Running | State::Cancelled))
            .count()
    }

    pub fn is_cancelled(&self) -> bool {
        self.partial || self.cells.iter().any(|cell| cell.state == State::Cancelled)
    }

    /// Until then, a cancelled job has nothing to keep.
    pub fn has_a_result(&self) -> bool {
        self.finished() > 0
    }

    /// What was measured so far stays.
    pub fn cancel(&mut self) {
        self.partial = true;
        let unfinished = self.cells.iter_mut().filter(|cell| matches!(cell.state, State::Waiting | State::Running));
        unfinished.for_each(|cell| cell.state = State::Cancelled);
    }

    pub fn kind(&self) -> JobKind {
        match self.purpose {
            Purpose::Compare => JobKind::Compare,
            Purpose::Sweep => JobKind::Sweep,
            Purpose::FindBest { .. } => JobKind::Best,
        }
    }

    /// Of B against A, in a comparison that ended.
    pub fn comparison(&self) -> Option<Comparison> {
        Some(self.cells.get(1).filter(|_| self.purpose == Purpose::Compare)?.against?.comparison)
    }

    /// The recommended cell, with its index.
    pub fn winner(&self) -> Option<(usize, &Cell)> {
        let index = self.recommendation.as_ref()?.cell;
        Some((index, self.cells.get(index)?))
    }

    pub fn recommend(&mut self, recommendation: Recommendation) {
        match self.recommendation {
            None => self.recommendation = Some(recommendation),
            Some(_) => self.other_recommendations.push(recommendation),
        }
    }

    pub fn recommendations(&self) -> impl Iterator<Item = &Recommendation> {
        self.recommendation.iter().chain(&self.other_recommendations)
    }

    pub fn recommendation_for(&self, runtime: Runtime) -> Option<&Recommendation> {
        self.recommendations().find(|best| self.cells[best.cell].config.runtime == runtime)
    }

    /// Whether its cells name only cells that exist, and none is measured against a later one. A file may hold anything.
    pub(crate) fn is_sound(&self) -> bool {
        let recommended =
            self.recommendations().flat_map(|best| best.margins.iter().map(|margin| margin.cell).chain([best.cell]));
        let mut named = recommended.chain(self.rankings.iter().map(|ranking| ranking.cell));
        let mut cells = self.cells.iter().enumerate();
        named.all(|cell| cell < self.cells.len())
            && cells.all(|(index, cell)| cell.against.is_none_or(|margin| margin.cell < index))
            && self.cells.len() <= MOST_CELLS
    }
}

/// Adds what a script would otherwise have to work out.
fn with_summaries<S: Serializer>(cells: &[Cell], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Summarised<'a> {
        file_bytes: Option<u64>,
        gzip_bytes: Option<u64>,
        quality: Option<&'a Quality>,
        eligible: bool,
        #[serde(flatten)]
        cell: &'a Cell,
    }
    serializer.collect_seq(cells.iter().map(|cell| Summarised {
        file_bytes: cell.report.as_ref().map(|report| report.build.file_bytes),
        gzip_bytes: cell.report.as_ref().and_then(|report| report.build.gzip_bytes),
        quality: cell.quality(),
        eligible: cell.state == State::Measured,
        cell,
    }))
}
