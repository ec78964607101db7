//! How much sound one run takes or makes.

use contract::reports::{AxisRole, Fill, InputPlan, Port, Sound};
use contract::settings::{Config, Modality, Values};
use tensor::{Tensor, Tensors};

use crate::inputs::{Layout, USUAL_RATE, is_sampling_rate, mentions};

pub const USUAL_OUTPUT_RATE: usize = 22_050;
const FRAMES_PER_SECOND: f64 = 100.0;

/// An output that is one long row of samples.
pub fn among(outputs: &Tensors) -> Option<&Tensor> {
    let is_sound = |(name, output): &(&String, &Tensor)| {
        let is_row = output.dtype.is_float() && output.shape.last() == Some(&output.len());
        is_row && (mentions(name, &["wav", "audio", "speech"]) || (output.len() >= 4000 && output.max_abs() <= 1.5))
    };
    outputs.iter().find(is_sound).map(|(_, output)| output)
}

/// What the model's metadata or its config files say.
pub fn hinted_rate(port: &Port) -> Option<usize> {
    port.hints.iter().find(|hint| hint.key.ends_with("_rate"))?.numbers.first().copied()
}

fn stated_rate(ports: &[Port], config: &Config) -> Option<usize> {
    config.examples.sample_rate.or_else(|| ports.iter().find_map(hinted_rate)).filter(|&rate| rate > 0)
}

/// `heard` is the length in seconds of the file that fills the input, which may have been padded.
pub fn taken(ports: &[Port], plan: &InputPlan, config: &Config, heard: Option<f64>) -> Option<Sound> {
    let layout = Some(Layout::of(ports, plan.modality)).filter(|layout| layout.modality == Modality::Audio)?;
    let roles = layout.roles.get(layout.main)?;
    let main = plan.inputs.get(layout.main)?;
    let size =
        |wanted: AxisRole| roles.iter().position(|&role| role == wanted).and_then(|axis| main.shape.get(axis).copied());
    let fed_rate =
        ports.iter().zip(&plan.inputs).find(|(port, _)| is_sampling_rate(port)).map(|(_, input)| match &input.fill {
            Fill::Values(Values::List(rates)) if rates[0] >= 1.0 => rates[0] as usize,
            _ => stated_rate(ports, config).unwrap_or(USUAL_RATE),
        });
    let stated = fed_rate.or(stated_rate(ports, config));
    let sample_rate = stated.unwrap_or(USUAL_RATE);
    let (seconds, is_guessed) = match super::streaming::window(ports, plan) {
        Some((samples, overlap)) => {
            ((samples - if layout.has_state { overlap } else { 0 }) as f64 / sample_rate as f64, stated.is_none())
        }
        None => {
            let is_stated = ports[layout.main]
                .hints
                .iter()
                .any(|hint| ["nb_max_frames", "max_source_positions"].contains(&hint.key.as_str()));
            (size(AxisRole::Frames)? as f64 / FRAMES_PER_SECOND, !is_stated)
        }
    };
    let seconds = seconds.min(heard.unwrap_or(seconds)) * size(AxisRole::Batch).unwrap_or(1) as f64;
    (seconds > 0.0).then_some(Sound { seconds, sample_rate, is_made: false, is_guessed })
}

/// One sample of what the model may make. An output of a fixed width needs a name that says so, since an embedding may be
/// as long and as small.
pub fn made(ports: &[Port], plan: &InputPlan, config: &Config, outputs: &[Port]) -> Option<Sound> {
    let is_fixed = |port: &Port| port.shape.is_some() && port.axis_name(port.dims().len().saturating_sub(1)).is_none();
    let may_be_sound =
        |port: &Port| mentions(&port.name, &["wav", "audio"]) || (!is_fixed(port) && plan.modality != Modality::Auto);
    let stated = stated_rate(ports, config);
    let sample_rate = stated.unwrap_or(USUAL_OUTPUT_RATE);
    let sound = Sound { seconds: 1.0 / sample_rate as f64, sample_rate, is_made: true, is_guessed: stated.is_none() };
    (plan.modality != Modality::Vision && outputs.iter().any(may_be_sound)).then_some(sound)
}
