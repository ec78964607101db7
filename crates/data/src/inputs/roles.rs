//! What each axis of each input is for, judged from names, types and ranks.

use contract::config::Modality;
use contract::inputs::Role;
use contract::summary::{Dim, Port};
use tensor::DType;

pub struct Layout {
    pub modality: Modality,
    /// The input by which throughput is counted.
    pub main: usize,
    pub has_cache: bool,
    /// For each input, for each axis.
    pub roles: Vec<Vec<Role>>,
}

pub fn mentions(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn dims(port: &Port) -> &[Dim] {
    port.shape.as_deref().unwrap_or_default()
}

fn is_cache(port: &Port) -> bool {
    port.dtype.is_float() && dims(port).len() >= 3 && mentions(&port.name, &["past", "cache"])
}

fn is_mel(dim: &Dim) -> bool {
    matches!(dim, Dim::Fixed(40 | 64 | 80 | 128)) || mentions(&dim.to_string(), &["mel", "feature_size"])
}

fn is_channels(dim: &Dim) -> bool {
    matches!(dim, Dim::Fixed(1..=4)) || mentions(&dim.to_string(), &["channel"])
}

/// What one input looks like on its own.
fn looks_like(port: &Port) -> Modality {
    let (dims, name) = (dims(port), port.name.as_str());
    let is_signal = port.dtype.is_float() || port.dtype == DType::U8;
    let is_audio = mentions(name, &["input_features", "input_values", "audio", "mel", "wav", "speech", "pcm"]);
    match dims {
        _ if is_cache(port) || mentions(name, &["mask", "length", "position", "type_ids", "encoder_"]) => {
            Modality::Auto
        }
        [_, ..] if is_signal && is_audio => Modality::Audio,
        [_, _, _, _] if is_signal => Modality::Vision,
        [_, _, _, ..] if is_signal && mentions(name, &["pixel", "image", "img"]) => Modality::Vision,
        [_, Dim::Fixed(80), _] if is_signal => Modality::Audio,
        [_, _, _] if is_signal && mentions(name, &["inputs_embeds"]) => Modality::Text,
        [_, _] if port.dtype.is_integer() && port.table_rows.is_some() => Modality::Text,
        [_] | [_, _] if port.dtype.is_integer() && mentions(name, &["ids", "token"]) => Modality::Text,
        _ => Modality::Auto,
    }
}

impl Layout {
    pub fn of(ports: &[Port], chosen: Modality) -> Self {
        let looks: Vec<Modality> = ports.iter().map(looks_like).collect();
        let first = |modality: Modality| looks.iter().position(|&look| look == modality);
        let detected = || [Modality::Vision, Modality::Audio, Modality::Text].into_iter().find(|&m| first(m).is_some());
        let modality = if chosen == Modality::Auto { detected().unwrap_or_default() } else { chosen };
        let main = first(modality).or_else(|| first(detected()?)).unwrap_or(0);
        let has_cache = ports.iter().any(is_cache);
        let roles_of = |(at, port): (usize, &Port)| {
            let look = if at == main { modality } else { looks[at] };
            (0..dims(port).len()).map(|axis| role(port, axis, look, modality, has_cache)).collect()
        };
        let mut roles: Vec<Vec<Role>> = ports.iter().enumerate().map(roles_of).collect();
        // A name means one size everywhere, so the main input's reading of it holds for the others.
        let main_axes: Vec<(&Dim, Role)> =
            ports.get(main).map_or(Vec::new(), |port| dims(port).iter().zip(roles[main].clone()).collect());
        for (dim, role) in ports.iter().flat_map(dims).zip(roles.iter_mut().flatten()) {
            let shared = main_axes.iter().find(|(named, _)| matches!(dim, Dim::Named(_)) && *named == dim);
            if let Some(&(_, main_role)) = shared.filter(|_| !matches!(role, Role::Total | Role::Past)) {
                *role = main_role;
            }
        }
        Self { modality, main, has_cache, roles }
    }
}

fn role(port: &Port, axis: usize, look: Modality, model: Modality, has_cache: bool) -> Role {
    let dims = dims(port);
    let (rank, label) = (dims.len(), dims[axis].to_string());
    let is_last = axis + 1 == rank;
    let is_batch = |dim: &Dim| mentions(&dim.to_string(), &["batch"]);
    let can_be_batch = match look {
        Modality::Vision => rank > 3,
        Modality::Text | Modality::Audio => rank > 1,
        Modality::Auto => (rank > 1 || !matches!(dims[0], Dim::Fixed(_))) && !mentions(&port.name, &["cache_position"]),
    };
    if is_batch(&dims[axis]) || (axis == 0 && can_be_batch && !dims.iter().any(is_batch) && !mentions(&label, &["seq"]))
    {
        return Role::Batch;
    }
    if mentions(&port.name, &["encoder"]) && look != Modality::Text && (axis + 2 == rank || rank == 2) {
        return Role::Encoder;
    }
    if is_cache(port) {
        let is_length = |dim: &Dim| mentions(&dim.to_string(), &["past", "seq", "len"]);
        let here = if dims.iter().any(is_length) { is_length(&dims[axis]) } else { axis + 2 == rank };
        return if here { Role::Past } else { Role::Other };
    }
    let is_mask = mentions(&port.name, &["mask"]);
    match if look == Modality::Auto && is_mask { model } else { look } {
        _ if is_mask && is_last && has_cache => Role::Total,
        Modality::Vision if is_mask => {
            if rank > 2 {
                Role::Side
            } else {
                Role::Sequence
            }
        }
        Modality::Vision => {
            let first = rank.saturating_sub(3);
            let channels_last = is_channels(&dims[rank - 1]) && !is_channels(&dims[first]);
            match axis.checked_sub(first) {
                _ if axis == if channels_last { rank - 1 } else { first } => Role::Channels,
                Some(_) => Role::Side,
                None => Role::Other,
            }
        }
        Modality::Audio if rank < 3 => Role::Samples,
        Modality::Audio if rank == 3 && dims[1] == Dim::Fixed(1) => {
            if is_last {
                Role::Samples
            } else {
                Role::Other
            }
        }
        Modality::Audio if axis + 2 >= rank => {
            let is_fixed = |dim: &Dim| matches!(dim, Dim::Fixed(_));
            let (before, last) = (&dims[rank - 2], &dims[rank - 1]);
            let mel_last = !is_mel(before) && (is_mel(last) || (is_fixed(last) && !is_fixed(before)));
            if is_last == mel_last { Role::Mel } else { Role::Frames }
        }
        Modality::Text if axis < 2 || is_mask => Role::Sequence,
        _ if mentions(&label, &["height", "width"]) => Role::Side,
        _ if mentions(&label, &["channel"]) => Role::Channels,
        _ if mentions(&label, &["seq", "len", "time", "token"]) || (port.dtype.is_integer() && is_last) => {
            Role::Sequence
        }
        _ => Role::Other,
    }
}
