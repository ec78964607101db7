//! What each axis of each input is for, judged from what the graph does with it, and from names, types and ranks.

use std::collections::HashMap;

use contract::reports::{AxisRole, Dim, Port};
use contract::settings::Modality;
use tensor::DType;

pub struct Layout {
    pub modality: Modality,
    /// The input by which throughput is counted.
    pub main: usize,
    /// What each input looks like.
    pub looks: Vec<Modality>,
    pub has_cache: bool,
    /// Whether it is fed a recurrent state, and so runs one step of a stream.
    pub has_state: bool,
    /// Whether it reads an encoder's output with a mask, as a model of text does.
    pub encodes_text: bool,
    /// For each input, for each axis.
    pub roles: Vec<Vec<AxisRole>>,
    /// By a free axis's name, its role where it first appears.
    pub role_of_axis: HashMap<String, AxisRole>,
}

pub fn mentions(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn role_in_graph(port: &Port, axis: usize) -> Option<AxisRole> {
    port.uses.get(axis)?.role
}

/// Layers, batch and width, as a recurrent operator takes it.
pub fn is_state(port: &Port) -> bool {
    let name = port.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').to_lowercase();
    let is_named = matches!(name.as_str(), "h" | "c" | "hx" | "cx" | "hidden" | "cell") || mentions(&name, &["state"]);
    let is_states = name.ends_with("hidden_states") || name.ends_with("hidden_state");
    let is_batch = role_in_graph(port, 1) == Some(AxisRole::Batch) || (is_named && !is_states);
    port.dtype.is_float() && matches!(port.dims(), [Dim::Fixed(1..=8), _, Dim::Fixed(_)]) && is_batch
}

fn is_samples(port: &Port, axis: usize) -> bool {
    let is_named = axis + 1 == port.dims().len() && mentions(&port.dims()[axis].to_string(), &["sample"]);
    role_in_graph(port, axis) == Some(AxisRole::Samples) || (is_named && axis > 0)
}

pub fn is_cache(port: &Port) -> bool {
    port.dtype.is_float() && port.dims().len() >= 3 && mentions(&port.name, &["past", "cache"])
}

fn is_mel(dim: &Dim) -> bool {
    matches!(dim, Dim::Fixed(40 | 64 | 80 | 128)) || mentions(&dim.to_string(), &["mel", "feature_size"])
}

fn is_channels(dim: &Dim) -> bool {
    matches!(dim, Dim::Fixed(1..=4)) || mentions(&dim.to_string(), &["channel"])
}

pub fn is_sampling_rate(port: &Port) -> bool {
    port.name == "sr" || mentions(&port.name, &["sample_rate", "sampling_rate"])
}

/// What one input looks like. `has_rate` says that another gives a sampling rate.
fn looks_like(port: &Port, has_rate: bool) -> Modality {
    let dims = port.dims();
    let name = port.name.as_str();
    let is_signal = port.dtype.is_float() || port.dtype == DType::U8;
    let is_audio = mentions(name, &["input_features", "input_values", "audio", "mel", "wav", "speech", "pcm"]);
    match dims {
        _ if is_cache(port) || mentions(name, &["mask", "length", "position", "type_ids", "encoder_", "byte"]) => {
            Modality::Auto
        }
        [_, ..] if is_signal && (is_audio || (0..dims.len()).any(|axis| is_samples(port, axis))) => Modality::Audio,
        [_, Dim::Named(_) | Dim::Unknown | Dim::Fixed(160..)] if is_signal && has_rate => Modality::Audio,
        [_, _, _, _] if is_signal => Modality::Vision,
        [_, _, _, ..] if is_signal && mentions(name, &["pixel", "image", "img"]) => Modality::Vision,
        [_, Dim::Fixed(80), _] if is_signal => Modality::Audio,
        [_, _, _] if is_signal && mentions(name, &["inputs_embeds"]) => Modality::Text,
        [_, _] if port.dtype.is_integer() && port.table_rows.is_some() => Modality::Text,
        [_] | [_, _] | [_, _, _] if port.dtype.is_integer() && mentions(name, &["ids", "token"]) => Modality::Text,
        _ => Modality::Auto,
    }
}

impl Layout {
    pub fn of(ports: &[Port], chosen: Modality) -> Self {
        let has_rate = ports.iter().any(is_sampling_rate);
        let looks: Vec<Modality> = ports.iter().map(|port| looks_like(port, has_rate)).collect();
        let first = |modality: Modality| looks.iter().position(|&look| look == modality);
        let detected = || [Modality::Vision, Modality::Audio, Modality::Text].into_iter().find(|&m| first(m).is_some());
        let modality = if chosen == Modality::Auto { detected().unwrap_or_default() } else { chosen };
        let main = first(modality).or_else(|| first(detected()?)).unwrap_or(0);
        let has_cache = ports.iter().any(is_cache);
        let roles_of = |(at, port): (usize, &Port)| {
            let look = if at == main { modality } else { looks[at] };
            (0..port.dims().len()).map(|axis| role(port, axis, look, modality, has_cache)).collect()
        };
        let mut roles: Vec<Vec<AxisRole>> = ports.iter().enumerate().map(roles_of).collect();
        // A name means one size everywhere, so the main input's reading of it holds for the others.
        let main_axes: Vec<(&Dim, AxisRole)> =
            ports.get(main).map_or(Vec::new(), |port| port.dims().iter().zip(roles[main].clone()).collect());
        for (dim, role) in ports.iter().flat_map(Port::dims).zip(roles.iter_mut().flatten()) {
            let shared = main_axes.iter().find(|(named, _)| matches!(dim, Dim::Named(_)) && *named == dim);
            if let Some(&(_, main_role)) = shared.filter(|_| !matches!(role, AxisRole::Total | AxisRole::Past)) {
                *role = main_role;
            }
        }
        let mut role_of_axis = HashMap::new();
        for (port, roles) in ports.iter().zip(&mut roles) {
            for (axis, role) in roles.iter_mut().enumerate() {
                let equal = port.uses.get(axis).and_then(|found| role_of_axis.get(found.same_as.as_ref()?).copied());
                *role = equal.filter(|_| *role == AxisRole::Other).unwrap_or(*role);
                if let Some(name) = port.axis_name(axis) {
                    role_of_axis.entry(name).or_insert(*role);
                }
            }
        }
        let has_state = ports.iter().any(is_state);
        let encodes_text = ports.iter().any(|port| mentions(&port.name, &["encoder_attention_mask"]));
        Self { modality, main, looks, has_cache, has_state, encodes_text, roles, role_of_axis }
    }
}

fn role(port: &Port, axis: usize, look: Modality, model: Modality, has_cache: bool) -> AxisRole {
    let dims = port.dims();
    let rank = dims.len();
    let label = dims[axis].to_string();
    let is_last = axis + 1 == rank;
    let is_batch = |dim: &Dim| mentions(&dim.to_string(), &["batch"]);
    if is_state(port) {
        return if axis == 1 { AxisRole::Batch } else { AxisRole::Other };
    }
    if is_samples(port, axis) {
        return AxisRole::Samples;
    }
    let has_batch = (0..rank).any(|axis| is_batch(&dims[axis]) || role_in_graph(port, axis) == Some(AxisRole::Batch));
    let can_be_batch = match look {
        Modality::Vision => rank > 3,
        Modality::Text | Modality::Audio => rank > 1,
        Modality::Auto => (rank > 1 || !matches!(dims[0], Dim::Fixed(_))) && !mentions(&port.name, &["cache_position"]),
    };
    let in_graph = role_in_graph(port, axis);
    let is_leading = axis == 0 && can_be_batch && !has_batch && in_graph.is_none() && !mentions(&label, &["seq"]);
    if is_batch(&dims[axis]) || in_graph == Some(AxisRole::Batch) || is_leading {
        return AxisRole::Batch;
    }
    if mentions(&port.name, &["encoder"]) && look != Modality::Text && (axis + 2 == rank || rank == 2) {
        return AxisRole::Encoder;
    }
    if is_cache(port) {
        // A language model's cache starts empty and grows. A stream's keeps the size that the model cuts it to.
        if model != Modality::Text && port.uses.get(axis).is_some_and(|found| found.suits.is_some()) {
            return AxisRole::Other;
        }
        let is_length = |dim: &Dim| mentions(&dim.to_string(), &["past", "seq", "len"]);
        let here = if dims.iter().any(is_length) { is_length(&dims[axis]) } else { axis + 2 == rank };
        return if here { AxisRole::Past } else { AxisRole::Other };
    }
    let is_mask = mentions(&port.name, &["mask"]);
    match if look == Modality::Auto && is_mask { model } else { look } {
        _ if is_mask && is_last && has_cache => AxisRole::Total,
        Modality::Vision if is_mask => {
            if rank > 2 {
                AxisRole::Side
            } else {
                AxisRole::Sequence
            }
        }
        Modality::Vision => {
            let first = rank.saturating_sub(3);
            let channels_last = is_channels(&dims[rank - 1]) && !is_channels(&dims[first]);
            match axis.checked_sub(first) {
                _ if axis == if channels_last { rank - 1 } else { first } => AxisRole::Channels,
                Some(_) => AxisRole::Side,
                None => AxisRole::Group,
            }
        }
        Modality::Audio if rank < 3 => AxisRole::Samples,
        Modality::Audio if rank == 3 && dims[1] == Dim::Fixed(1) => {
            if is_last {
                AxisRole::Samples
            } else {
                AxisRole::Other
            }
        }
        Modality::Audio if axis + 2 >= rank => {
            let is_fixed = |dim: &Dim| matches!(dim, Dim::Fixed(_));
            let before = &dims[rank - 2];
            let last = &dims[rank - 1];
            let mel_last = !is_mel(before) && (is_mel(last) || (is_fixed(last) && !is_fixed(before)));
            if is_last == mel_last { AxisRole::Mel } else { AxisRole::Frames }
        }
        Modality::Text if rank == 3 && port.dtype.is_integer() && !is_mask => {
            if is_last {
                AxisRole::Sequence
            } else {
                AxisRole::Group
            }
        }
        Modality::Text if axis < 2 || is_mask => AxisRole::Sequence,
        _ if mentions(&label, &["height", "width"]) => AxisRole::Side,
        _ if mentions(&label, &["channel"]) => AxisRole::Channels,
        _ if mentions(&label, &["seq", "len", "time", "token"]) || (port.dtype.is_integer() && is_last) => {
            AxisRole::Sequence
        }
        _ if mentions(&label, &["choices", "images", "crops", "views", "beams"]) => AxisRole::Group,
        _ => in_graph.unwrap_or(AxisRole::Other),
    }
}
