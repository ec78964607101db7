//! The recipe of one of Transformers' image processors. A key that its config lacks has the default of its class.

use fast_image_resize::{FilterType, ResizeAlg};
use serde_json::{Map, Value};

use super::ImagePreprocessor;
use super::geometry::{Fit, Multiple, Padding, Sides};
use super::stated::{BICUBIC, BILINEAR, UNCHANGED, USUAL_CROP, normalisation};
use crate::companions::{Companions, whole};

/// By the start of each class's name, in lower case. `tests/fixtures/make_processors.py` writes it.
const DEFAULTS: &str = include_str!("processors.json");
/// Steps of some processors that are not taken here. With one of them the recipe is only near.
const OTHER_STEPS: [&str; 4] = ["do_thumbnail", "do_align_long_axis", "do_image_splitting", "max_pixels"];

struct Processor {
    class: String,
    /// With its class's defaults.
    config: Value,
    is_known: bool,
    /// Whether it reads a bare `size` as the shorter side. The others make a square of it.
    sizes_shorter_side: bool,
}

pub(super) fn recipe(companions: &Companions, plain: &ImagePreprocessor) -> Option<ImagePreprocessor> {
    let processor = Processor::of(companions)?;
    let config = &processor.config;
    let does = |step: &str| config[step].as_bool() != Some(false);
    let found = processor.size_and_fit(plain.size);
    let longest = whole(&config["size"]["longest_edge"]);
    let (size, fit) = found.unwrap_or(longest.map_or((plain.size, plain.fit), |side| ([side; 2], Fit::Letterbox)));
    let stated = normalisation(&config["image_mean"], &config["image_std"]);
    let [mut mean, mut std] = stated.filter(|_| does("do_normalize")).unwrap_or(UNCHANGED);
    // EfficientNet's two extra steps.
    if config["rescale_offset"] == true && does("do_rescale") {
        mean = mean.map(|mean| mean + 1.0);
    }
    if let Some([_, again]) = stated.filter(|_| config["include_top"] == true) {
        std = [0, 1, 2].map(|at| std[at] * again[at]);
    }
    let has_other_steps = OTHER_STEPS.iter().any(|step| !matches!(config[step], Value::Null | Value::Bool(false)))
        || (config["do_pad"] == true && !processor.pads_as_here(fit));
    let is_whole =
        found.is_some() && !has_other_steps && (processor.is_known || stated.is_some() || !does("do_normalize"));
    Some(ImagePreprocessor {
        size,
        is_size_guessed: plain.is_size_guessed && found.is_none(),
        fit,
        resampling: match config["resample"].as_u64() {
            Some(0) => ResizeAlg::Nearest,
            Some(1) => ResizeAlg::Convolution(FilterType::Lanczos3),
            Some(3) => BICUBIC,
            _ => BILINEAR,
        },
        is_bgr: config["do_flip_channel_order"] == true,
        scale: if does("do_rescale") { config["rescale_factor"].as_f64().unwrap_or(plain.scale) } else { 1.0 },
        mean,
        std,
        source: is_whole.then_some(companions.preprocessor_file),
        unset: None,
    })
}

fn sides(value: &Value) -> Option<Sides> {
    let pairs = [[value, value], [&value["height"], &value["width"]], [&value[0], &value[1]]];
    pairs.into_iter().find_map(|[height, width]| Some([whole(height)?, whole(width)?]))
}

impl Processor {
    fn of(Companions { preprocessor, config, .. }: &Companions) -> Option<Self> {
        let stated = preprocessor.as_object()?;
        let names =
            [&preprocessor["image_processor_type"], &preprocessor["feature_extractor_type"], &config["model_type"]];
        let name = names.into_iter().find_map(Value::as_str).unwrap_or_default().to_lowercase().replace(['_', '-'], "");
        let class = ["imageprocessor", "featureextractor"].iter().find_map(|end| name.split_once(end));
        let class = class.map_or(name.as_str(), |(class, _)| class).to_string();
        let mut all: Map<String, Value> = serde_json::from_str(DEFAULTS).expect("the table is JSON");
        let defaults = all.remove(&class);
        let is_known = defaults.is_some();
        (is_known || stated.contains_key("size") || stated.contains_key("image_mean")).then_some(())?;
        let mut config = defaults.unwrap_or_default();
        let sizes_shorter_side = config["size"]["shortest_edge"].is_number();
        stated.iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| config[key] = value.clone());
        Some(Self { class, config, is_known, sizes_shorter_side })
    }

    /// DETR and its like pad only to the largest image of a batch.
    fn pads_as_here(&self, fit: Fit) -> bool {
        matches!(fit, Fit::Corner(_) | Fit::Mirrored(_))
            || (matches!(fit, Fit::Keep { .. } | Fit::Stretch) && self.is_known && self.config["pad_size"].is_null())
    }

    /// `None` where the config does not say. `usual` stands for the size of an image that keeps its own.
    fn size_and_fit(&self, usual: Sides) -> Option<(Sides, Fit)> {
        let config = &self.config;
        let size = &config["size"];
        let pads = config["do_pad"] == true;
        let longest = whole(&size["longest_edge"]).or(whole(&config["max_size"]));
        let shorter =
            whole(&size["shortest_edge"]).or(whole(size).filter(|_| self.sizes_shorter_side || longest.is_some()));
        let crop = sides(&config["crop_size"]).filter(|_| config["do_center_crop"] == true);
        let divisor = ["size_divisor", "size_divisibility"].iter().find_map(|key| whole(&config[key])).unwrap_or(1);
        let crop_share = config["crop_pct"].as_f64().filter(|&share| share > 0.1).unwrap_or(USUAL_CROP);
        let cropped = |side: f64, crop: Sides| (crop, Fit::Crop(side.floor() / crop[0] as f64));
        let keeping = |side: usize, multiple: Multiple| ([side; 2], Fit::Keep { longest, multiple });
        Some(match (self.class.as_str(), shorter, crop) {
            ("swin2sr", ..) if pads => (usual, Fit::Mirrored(whole(&config["pad_size"]).unwrap_or(divisor))),
            ("swin2sr", ..) => (usual, Fit::Own(Multiple::Down(1))),
            (.., None) if config["do_resize"] == false => (usual, Fit::Own(Multiple::Down(1))),
            _ if config["do_resize"] == false => return None,
            ("glpn", ..) => (usual, Fit::Own(Multiple::Down(divisor))),
            ("owlv2", ..) if pads => (sides(size)?, Fit::Corner(Padding::Black)),
            ("sam", ..) if pads => ([longest?; 2], Fit::Corner(Padding::Zeros)),
            ("convnext", Some(side @ 384..), _) => ([side; 2], Fit::Stretch),
            ("convnext", Some(side), _) => cropped(side as f64 / crop_share, [side; 2]),
            ("poolformer", Some(side), Some(crop)) => cropped(side as f64 / crop_share, crop),
            ("levit", Some(side), Some(crop)) => cropped(side as f64 / USUAL_CROP, crop),
            ("yolos", Some(side), _) => keeping(side, Multiple::Down(16)),
            (_, Some(side), Some(crop)) => cropped(side as f64, crop),
            (_, Some(side), None) => keeping(side, Multiple::Up(divisor)),
            (_, None, Some(crop)) => (crop, Fit::StretchAndCrop(sides(size)?[0] as f64 / crop[0] as f64)),
            (_, None, None) => {
                let multiple = whole(&config["ensure_multiple_of"]).map_or(Multiple::Up(divisor), Multiple::Nearest);
                match config["keep_aspect_ratio"] == true {
                    true => (sides(size)?, Fit::LeastChange(multiple)),
                    false => (sides(size)?.map(|side| multiple.of(side as f64)), Fit::Stretch),
                }
            }
        })
    }
}
