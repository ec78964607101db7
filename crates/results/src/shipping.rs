//! A winner as it is taken away: its place in Transformers.js's layout, and a summary for a pull request.

use contract::format::{duration, file_name};
use contract::reports::{Cell, ModelIdentity, Report, State, Sweep};
use contract::settings::Storage;

use crate::decision::{Decision, brief, build_label, size};
use crate::names::stem;
use crate::sweep::speed;
use crate::table::{self, inert};

/// The name of a model that is in one file.
const WHOLE: &str = "model";
/// The files that Transformers.js looks for when a model is in several. The longest of those that begin alike is first.
const PARTS: &str = "decoder_model_merged decoder_with_past_model decoder_model encoder_model text_model vision_model \
    audio_model embed_tokens vision_encoder audio_encoder prompt_encoder_mask_decoder";

#[derive(Clone)]
pub struct Layout {
    /// The id that Transformers.js is given.
    pub folder: String,
    /// Of the build, within that.
    pub path: String,
    /// What Transformers.js calls the build's precision.
    pub dtype: &'static str,
    /// False where the model has other parts, which the folder lacks.
    pub is_whole: bool,
}

impl Layout {
    /// `source` is the model that the search was of.
    pub fn of(source: &ModelIdentity, build: &Report) -> Self {
        let (dtype, suffix) = match (build.build.stored, build.build.floats) {
            (Storage::Int4, Storage::Fp16) => ("q4f16", "_q4f16"),
            (Storage::Int4, _) => ("q4", "_q4"),
            (Storage::Int8, _) => ("q8", "_quantized"),
            (Storage::Fp16, _) => ("fp16", "_fp16"),
            (Storage::Fp32 | Storage::Bf16, _) => ("fp32", ""),
        };
        let file = source.hub.as_ref().and_then(|repo| repo.file.as_deref()).unwrap_or(&source.name);
        let name = PARTS.split(' ').find(|part| file_name(file).starts_with(part)).unwrap_or(WHOLE);
        // Transformers.js takes only what could be a Hub id, and an archive's paths must stay inside it.
        let named = source.hub.as_ref().map_or_else(|| stem(source), |repo| file_name(&repo.id).into());
        let words: Vec<&str> =
            named.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let folder = if words.is_empty() { WHOLE.into() } else { words.join("-") };
        Self { folder, path: format!("onnx/{name}{suffix}.onnx"), dtype, is_whole: name == WHOLE }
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
    let points: String =
        card.lines.iter().cloned().chain(warnings).chain(setting).map(|line| format!("- {}\n", inert(&line))).collect();
    let title = inert(&card.title);
    let model = inert(&sweep.model.label());
    Some(format!("### {model}: {title}\n\n{}\n\n{}\n{points}", brief(sweep)?, table::to_markdown(&rows)))
}

#[cfg(test)]
mod tests {
    use contract::reports::HubIdentity;

    use super::*;

    #[test]
    fn a_build_goes_where_transformers_js_looks_for_it() {
        let place = |name: &str, file: Option<&str>, stored, floats| {
            let hub =
                file.map(|file| HubIdentity { id: name.into(), file: Some(file.into()), ..HubIdentity::default() });
            let mut build = Report::default();
            build.build.stored = stored;
            build.build.floats = floats;
            let layout = Layout::of(&ModelIdentity { name: name.into(), hub, ..ModelIdentity::default() }, &build);
            format!("{}/{} {} {}", layout.folder, layout.path, layout.dtype, layout.is_whole)
        };
        assert_eq!(
            place("a/mini-v2", Some("onnx/model.onnx"), Storage::Int8, Storage::Fp32),
            "mini-v2/onnx/model_quantized.onnx q8 true"
        );
        assert_eq!(
            place("a/b", Some("onnx/decoder_model_merged_fp16.onnx"), Storage::Int4, Storage::Fp16),
            "b/onnx/decoder_model_merged_q4f16.onnx q4f16 false"
        );
        assert_eq!(
            place("..\\my \"net\".onnx", None, Storage::Fp32, Storage::Fp32),
            "my-net/onnx/model.onnx fp32 true"
        );
    }
}
