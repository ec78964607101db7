//! What a model's metadata, and the config files beside it, say of its inputs' sizes.

use serde_json::Value;

use contract::format::file_name;
use contract::reports::{Hint, Port};

/// The entries that may give a size. A dot leads into an object.
const KEYS: &str = "crop_size crop_size.height crop_size.width do_center_crop size size.height size.width \
    size.shortest_edge image_size vision_config.image_size encoder.image_size encoder.patch_size imgsz input_size \
    pretrained_cfg.input_size num_channels num_frames nb_max_frames n_samples feature_size num_mel_bins \
    max_source_positions sampling_rate sample_rate audio.sample_rate";

pub fn of_config(path: &str, config: &Value) -> Vec<Hint> {
    let config = crate::companions::preprocessor_in(config);
    let entry = |key: &str| hint(key, key.split('.').fold(config, |object, key| &object[key]), file_name(path));
    KEYS.split(' ').filter_map(entry).collect()
}

/// Exporters write a list as Python prints it, as in `imgsz: [640, 640]`.
pub fn of_metadata(key: &str, text: &str) -> Option<Hint> {
    KEYS.split(' ').find(|known| *known == key)?;
    hint(key, &serde_json::from_str(&text.replace('(', "[").replace(')', "]")).ok()?, "the model's metadata")
}

fn hint(key: &str, value: &Value, source: &str) -> Option<Hint> {
    let size = |value: &Value| {
        let number = value.as_bool().map(f64::from).or(value.as_f64())?;
        (number.fract() == 0.0 && (0.0..1e7).contains(&number)).then_some(number as usize)
    };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let numbers = values.iter().map(size).collect::<Option<_>>().filter(|_| (1..=4).contains(&values.len()))?;
    Some(Hint { key: key.into(), numbers, source: source.into() })
}

/// `ports`, each of which has `hints` after its own.
pub fn added(ports: &[Port], hints: &[Hint]) -> Vec<Port> {
    ports.iter().map(|port| Port { hints: [&port.hints, hints].concat(), ..port.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_sizes_under_known_keys_are_kept() {
        let json =
            r#"{"size": {"height": 384.0, "width": -1}, "hidden_size": 768, "image_size": "big", "imgsz": [1, 2]}"#;
        let found: Vec<_> = of_config("m/config.json", &serde_json::from_str(json).unwrap())
            .into_iter()
            .map(|h| (h.key, h.numbers))
            .collect();
        assert_eq!(found, [("size.height".into(), vec![384]), ("imgsz".into(), vec![1, 2])]);
        assert_eq!(of_config("config.json", &serde_json::json!([3])), []);
        assert_eq!(of_metadata("imgsz", "(480, 640)").unwrap().numbers, [480, 640]);
        assert_eq!(of_metadata("stride", "32"), None);
    }
}
