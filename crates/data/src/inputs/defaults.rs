//! The size of a free axis that the user left alone, and what bears it out.

use contract::reports::{AxisRole, AxisUse, Ground, Port};
use contract::settings::Modality;

use super::roles::{Layout, mentions};

pub const TOKENS: usize = 128;
/// Of a sound, in samples per second, where nothing says.
pub const USUAL_RATE: usize = 16_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// The user set it, or an axis that it follows.
    Pinned,
    /// Such as a batch of 1. The figure says what it is for, and misleads no one.
    Usual,
    /// The model cannot take another size.
    Needed(String),
    Stated(String),
    Guess,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub size: usize,
    pub basis: Basis,
}

impl Basis {
    pub fn source(&self) -> Option<String> {
        if let Self::Needed(source) | Self::Stated(source) = self { Some(source.clone()) } else { None }
    }
}

/// `roles` are those of all of the port's axes.
pub fn choose(port: &Port, axis: usize, roles: &[AxisRole], layout: &Layout) -> Choice {
    let role = roles[axis];
    let unused = AxisUse::default();
    let found = port.uses.get(axis).unwrap_or(&unused);
    let of_weights = port.channels.filter(|_| matches!(role, AxisRole::Channels | AxisRole::Mel));
    let of_weights = of_weights.map(|size| Ground { size, source: "the model's weights".into() });
    if let Some(Ground { size, source }) = of_weights.or(found.needs.clone()).filter(|_| role != AxisRole::Past) {
        return Choice { size, basis: Basis::Needed(source) };
    }
    let (size, is_usual) = match role {
        AxisRole::Batch | AxisRole::Group => (1, true),
        AxisRole::Past => (0, true),
        AxisRole::Sequence | AxisRole::Total => (TOKENS, layout.modality == Modality::Text),
        AxisRole::Encoder => (TOKENS, layout.encodes_text),
        AxisRole::Other => (TOKENS, false),
        AxisRole::Channels => (3, layout.modality == Modality::Vision),
        AxisRole::Side => (if port.is_searched { 640 } else { 224 }, false),
        AxisRole::Mel => (80, false),
        AxisRole::Frames => (3000, false),
        AxisRole::Samples => (sampling_rate(port), false),
    };
    let is_step = role == AxisRole::Samples && layout.has_state && found.stride > 1;
    let step = is_step.then(|| Ground { size: found.stride.max(found.least), source: "the model's strides".into() });
    let exported = || found.suits.clone().or(step).filter(|_| !is_usual);
    match stated(port, axis, roles).filter(|ground| ground.size > 0).or_else(exported) {
        Some(Ground { size, source }) => Choice { size, basis: Basis::Stated(source) },
        None if is_usual => Choice { size, basis: Basis::Usual },
        None if role == AxisRole::Side && is_narrowed(port, found) => {
            Choice { size: found.least.max(found.stride / 2 + 1).next_multiple_of(16), basis: Basis::Guess }
        }
        None => {
            // Maps that were halved and doubled again meet only at a multiple of the stride.
            let step = if port.is_searched { found.stride.max(1) } else { 1 };
            Choice { size: size.max(found.least).next_multiple_of(step), basis: Basis::Guess }
        }
    }
}

/// A model that strides far more along one side than along the other reads a strip, such as a line of text.
fn is_narrowed(port: &Port, side: &AxisUse) -> bool {
    port.uses.iter().any(|other| other.stride > 0 && other.stride.saturating_mul(8) <= side.stride)
}

pub fn sampling_rate(port: &Port) -> usize {
    first_of(port, &["sampling_rate", "sample_rate"], 0).map_or(USUAL_RATE, |ground| ground.size)
}

/// What a config file or the metadata gives.
fn stated(port: &Port, axis: usize, roles: &[AxisRole]) -> Option<Ground> {
    let first = |keys: &[&str]| first_of(port, keys, 0);
    match roles[axis] {
        AxisRole::Side if is_picture(port) => side(port, roles[axis + 1..].contains(&AxisRole::Side)),
        AxisRole::Group if mentions(&port.dims()[axis].to_string(), &["frame"]) => first(&["num_frames"]),
        AxisRole::Channels => first(&["num_channels"]),
        AxisRole::Mel => first(&["num_mel_bins", "feature_size"]).filter(|ground| ground.size > 1),
        AxisRole::Frames => first(&["nb_max_frames"]),
        AxisRole::Samples => first(&["n_samples"]),
        AxisRole::Encoder => first(&["max_source_positions"]).or_else(|| {
            let image = first(&["encoder.image_size"])?;
            let patch = first(&["encoder.patch_size"])?;
            // A patch for each cell, and the class token.
            Some(Ground { size: image.size.checked_div(patch.size)?.saturating_pow(2).saturating_add(1), ..image })
        }),
        _ => None,
    }
}

/// A config's sides are those of the picture, and not of a map of features that another part of the model takes.
fn is_picture(port: &Port) -> bool {
    mentions(&port.name, &["pixel"]) || matches!(port.channels, None | Some(1 | 3))
}

fn side(port: &Port, is_height: bool) -> Option<Ground> {
    let first = |keys: &[&str]| first_of(port, keys, usize::from(is_height));
    let [crop, size] = ["crop_size", "size"].map(|key| format!("{key}.{}", if is_height { "height" } else { "width" }));
    let crops = first(&["do_center_crop"]).is_none_or(|ground| ground.size > 0);
    let models = ["image_size", "vision_config.image_size", "encoder.image_size", "pretrained_cfg.input_size"];
    first(&["imgsz"])
        .or(first(&[&crop, "crop_size"]).filter(|_| crops))
        .or(first(&[&size, "size", "size.shortest_edge"]))
        .or(first(&models))
        .or(first(&["input_size"]))
}

/// Of the first of `keys` that the port has a hint for. `from_end` picks from a list, as the height is 1 from its end.
fn first_of(port: &Port, keys: &[&str], from_end: usize) -> Option<Ground> {
    let hint = keys.iter().find_map(|key| port.hints.iter().find(|hint| hint.key == *key))?;
    let size = *hint.numbers.iter().nth_back(from_end).or(hint.numbers.last())?;
    Some(Ground { size, source: hint.source.clone() })
}
