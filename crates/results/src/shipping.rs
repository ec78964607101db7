//! A winner as it is taken away: its place in Transformers.js's layout, and a summary for a pull request.

use contract::format::{duration, file_name};
use contract::reports::{Cell, Fill, ModelIdentity, PlannedInput, Port, Report, State, Sweep};
use contract::settings::{Modality, Ort, Precision, PrecisionRow, Values, Workload};
use data::inputs::{is_sampling_rate, mentions};
use data::workloads::parts::without_precision;
use strum::VariantArray;

use crate::decision::{Decision, brief, build_label, size};
use crate::names::{cleaned, stem};
use crate::sweep::speed;
use crate::table::{self, inert};

/// The name of a model that is in one file.
const WHOLE: &str = "model";
const MERGED_DECODER: &str = "decoder_model_merged";
const CAUSAL_CLASS: &str = "AutoModelForCausalLM";
/// The files that Transformers.js looks for when a model is in several. The longest of those that begin alike is first.
const PARTS: &str = "decoder_model_merged decoder_with_past_model decoder_model encoder_model text_model vision_model \
    audio_model embed_tokens vision_encoder audio_encoder prompt_encoder_mask_decoder language_model lm_head";

/// One of the files that a run's build is made of.
#[derive(Clone)]
pub struct ShippedPart {
    pub name: String,
    /// In the download of several.
    pub file_name: String,
    pub calls: usize,
    /// Of one inference of it.
    pub report: Report,
}

/// A generation's parts keep the names that say which they are.
pub fn part_file_name(name: &str, path: &str, workload: Workload) -> String {
    if workload == Workload::Pipeline { format!("{}.onnx", cleaned(name)) } else { cleaned(file_name(path)) }
}

/// Those of the timed run. What the user brought stays theirs, but for a mask and a sample rate, which mean nothing as zeros.
pub fn inputs_to_hand_out(report: &Report) -> Vec<PlannedInput> {
    let handed_out = |input: &PlannedInput| {
        let port = Port { name: input.name.clone(), ..Port::default() };
        let rate = report.sound.filter(|_| is_sampling_rate(&port)).map(|sound| sound.sample_rate as f64);
        let value = rate.or(mentions(&input.name, &["mask"]).then_some(1.0)).filter(|_| input.fill == Fill::Brought);
        PlannedInput {
            fill: value.map_or(input.fill.clone(), |value| Fill::Values(Values::List(vec![value]))),
            ..input.clone()
        }
    };
    report.inputs.inputs.iter().map(handed_out).collect()
}

pub struct Layout {
    /// The id that Transformers.js is given.
    pub folder: String,
    /// One for each part.
    pub files: Vec<LayoutFile>,
    /// The class that loads the folder. `None` where it lacks a part of the model, or holds several models.
    pub class: Option<&'static str>,
}

pub struct LayoutFile {
    /// What Transformers.js calls that part, and its precision.
    pub name: String,
    pub dtype: &'static str,
    pub path: String,
}

impl LayoutFile {
    fn of(name: &str, build: &Report) -> Self {
        let rows = || {
            Precision::VARIANTS
                .iter()
                .map(|precision| precision.row())
                .filter(|row| row.storage == Some(build.build.stored))
        };
        let row =
            rows().find(|row| row.floats == build.build.floats).or(rows().next()).unwrap_or(Precision::Source.row());
        Self::named(name, row)
    }

    fn named(name: &str, row: PrecisionRow) -> Self {
        let (dtype, suffix) = row.transformers_js;
        Self { name: name.into(), dtype, path: format!("onnx/{name}{suffix}.onnx") }
    }

    pub fn is_int8(&self) -> bool {
        self.dtype == Precision::Int8.row().transformers_js.0
    }
}

/// What Transformers.js calls the file, if it is one part of a model. In a repo's `onnx` folder, any name but "model" is a part's.
fn usual_name(path: &str, is_in_a_repo: bool) -> Option<String> {
    let name = file_name(without_precision(path));
    let is_a_part = (is_in_a_repo && path.starts_with("onnx/") && !name.starts_with(WHOLE))
        || ["_encoder", "_decoder"].iter().any(|ending| name.ends_with(ending));
    PARTS.split(' ').find(|part| name.starts_with(part)).or(is_a_part.then_some(name)).map(cleaned)
}

/// Of a generation: its class, and each part's name.
fn of_generation(parts: &[ShippedPart]) -> Option<(&'static str, Vec<&str>)> {
    let Some(encoder) = parts.iter().find(|part| part.name == "encoder") else {
        return (parts.len() == 1).then(|| (CAUSAL_CLASS, vec![WHOLE]));
    };
    let class = match encoder.report.inputs.modality {
        Modality::Audio => "AutoModelForSpeechSeq2Seq",
        Modality::Vision => "AutoModelForVision2Seq",
        Modality::Text | Modality::Auto => "AutoModelForSeq2SeqLM",
    };
    let name = |part: &ShippedPart| if part.name == encoder.name { "encoder_model" } else { MERGED_DECODER };
    (parts.len() == 2).then(|| (class, parts.iter().map(name).collect()))
}

/// Transformers.js 2 knows only whether all of a model's files are quantised, and has another name for a lone decoder.
fn name_for_version_2(files: &mut [LayoutFile], class: Option<&str>) {
    let precision = if files.iter().any(LayoutFile::is_int8) { Precision::Int8 } else { Precision::Fp32 };
    for file in files {
        let name = if class == Some(CAUSAL_CLASS) { MERGED_DECODER } else { &file.name };
        *file = LayoutFile::named(name, precision.row());
    }
}

/// Of several files, one's name is not the model's.
fn named_by_folder(source: &ModelIdentity, parts: &[ShippedPart]) -> String {
    if parts.len() > 1 && source.converted.is_none() {
        format!("{WHOLE}-{}", source.short_hash())
    } else {
        stem(source)
    }
}

impl Layout {
    /// `source` is the model that the job was of. `None` for a decoder in two files, which Transformers.js cannot run.
    pub fn of(source: &ModelIdentity, build: &Report, parts: &[ShippedPart]) -> Option<Self> {
        let of_checkpoint = source.converted.as_ref().and_then(|converted| converted.parts.first());
        let file = of_checkpoint.or(source.hub.as_ref().and_then(|repo| repo.file.as_ref())).unwrap_or(&source.name);
        let (class, names) = match build.config.work.workload {
            Workload::Generate => of_generation(parts)
                .map(|(class, names)| (Some(class), names.into_iter().map(String::from).collect()))?,
            Workload::Pipeline => {
                let name = |file: &str| usual_name(file, false).unwrap_or(file.trim_end_matches(".onnx").into());
                (None, parts.iter().map(|part| name(&part.file_name)).collect())
            }
            _ => match usual_name(file, source.hub.is_some()) {
                Some(part) => (None, vec![part]),
                None => (Some("AutoModel"), vec![WHOLE.to_string()]),
            },
        };
        let mut files = Vec::from_iter(names.iter().zip(parts).map(|(name, part)| LayoutFile::of(name, &part.report)));
        if build.ort() == Ort::Transformers2 {
            name_for_version_2(&mut files, class);
        }
        // Transformers.js takes only what could be a Hub id, and an archive's paths must stay inside it.
        let named =
            source.hub.as_ref().map_or_else(|| named_by_folder(source, parts), |repo| file_name(&repo.id).into());
        let words: Vec<&str> = named
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .map(|word| word.trim_matches('_'))
            .filter(|word| !word.is_empty())
            .collect();
        let folder = if words.is_empty() { WHOLE.into() } else { words.join("-") };
        Some(Self { folder, files, class })
    }
}

/// Markdown, of one runtime's winner among that runtime's builds.
pub fn summary(sweep: &Sweep, Decision { runtime, winner, card }: &Decision) -> Option<String> {
    let winner = (*winner)?;
    let report = sweep.cells[winner].report.as_ref()?;
    let row = |(index, cell): (usize, &Cell)| {
        let size = size(cell.report.as_ref()?);
        let (ms, _) = speed(sweep, index)?;
        let agreement = cell.quality().map(|quality| format!("{} on {}", quality.figure(), quality.judged_on()));
        let mark = if index == winner {
            "chosen"
        } else if cell.state == State::Measured {
            ""
        } else {
            "misses a limit"
        };
        Some(vec![
            format!("#{} {}", index + 1, build_label(cell)).into(),
            size.into(),
            duration(ms).into(),
            agreement.into(),
            mark.into(),
        ])
    };
    let header = ["Build", "Size", "Latency", "Agreement", ""].map(Into::into).into();
    let raced = sweep.cells.iter().enumerate().filter(|(_, cell)| cell.config.runtime == *runtime);
    let rows: Vec<Vec<table::Cell>> = [header].into_iter().chain(raced.filter_map(row)).collect();
    let setting = [
        format!("Settings: {}", report.config.to_query()),
        format!(
            "Measured by ONNX Workbench at {}, in {}, on {} cores.",
            report.shapes(),
            report.environment.browser,
            report.environment.cores
        ),
    ];
    let warnings = report.warnings.iter().map(|warning| warning.message().to_string());
    let points: String = card
        .lines
        .iter()
        .cloned()
        .chain(report.works_on.iter().map(crate::works_on::sentence))
        .chain(warnings)
        .chain(setting)
        .map(|line| format!("- {}\n", inert(&line)))
        .collect();
    let title = inert(&card.title);
    let model = inert(&sweep.model.label());
    Some(format!("### {model}: {title}\n\n{}\n\n{}\n{points}", brief(sweep)?, table::to_markdown(&rows)))
}

#[cfg(test)]
mod tests {
    use contract::reports::HubIdentity;
    use contract::settings::Storage;

    use super::*;

    #[test]
    fn a_build_goes_where_transformers_js_looks_for_it() {
        let place = |name: &str, file: Option<&str>, stored, floats| {
            let hub =
                file.map(|file| HubIdentity { id: name.into(), file: Some(file.into()), ..HubIdentity::default() });
            let mut build = Report::default();
            build.build.stored = stored;
            build.build.floats = floats;
            let parts = [ShippedPart { name: "model".into(), file_name: name.into(), calls: 1, report: build.clone() }];
            let layout =
                Layout::of(&ModelIdentity { name: name.into(), hub, ..ModelIdentity::default() }, &build, &parts)
                    .unwrap();
            format!("{}/{} {} {}", layout.folder, layout.files[0].path, layout.files[0].dtype, layout.class.is_some())
        };
        assert_eq!(
            place("a/mini-v2", Some("onnx/model.onnx"), Storage::Int8, Storage::Fp32),
            "mini-v2/onnx/model_quantized.onnx q8 true"
        );
        assert_eq!(
            place("a/b", Some("onnx/decoder_model_merged_fp16.onnx"), Storage::Int4, Storage::Fp16),
            "b/onnx/decoder_model_merged_q4f16.onnx q4f16 false"
        );
        for part in ["text_encoder", "language_model", "speech_encoder", "lm_head", "vocoder"] {
            let file = format!("onnx/{part}_fp16.onnx");
            assert_eq!(
                place("a/b", Some(&file), Storage::Fp32, Storage::Fp32),
                format!("b/onnx/{part}.onnx fp32 false")
            );
        }
        assert_eq!(
            place("..\\my \"net\".onnx", None, Storage::Fp32, Storage::Fp32),
            "my-net/onnx/model.onnx fp32 true"
        );
    }
}
