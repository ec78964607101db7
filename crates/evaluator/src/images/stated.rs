//! The recipe that a model's files state, or else the usual one for its kind.

use contract::protocol::evaluator::LoadDataset;
use contract::reports::{AxisRole, Dim, Port};
use data::clues::entry;
use data::inputs::mentions;
use fast_image_resize::{FilterType, ResizeAlg};
use serde_json::Value;

use super::{Fit, ImagePreprocessor, Sides};
use crate::companions::{Companions, whole};
use crate::input_spec::InputSpec;

const IMAGENET: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
const UNCHANGED: [[f64; 3]; 2] = [[0.0; 3], [1.0; 3]];
const BILINEAR: ResizeAlg = ResizeAlg::Convolution(FilterType::Bilinear);
const BICUBIC: ResizeAlg = ResizeAlg::Convolution(FilterType::CatmullRom);
/// As OpenCV resizes, with no smoothing.
const LINEAR: ResizeAlg = ResizeAlg::Interpolation(FilterType::Bilinear);
const USUAL_CROP: f64 = 0.875;

/// The processors that read a bare `size` as the shorter side. The others make a square of it.
const OF_SHORTER_SIDE: [&str; 9] =
    ["convnext", "clip", "bitimage", "mobilenet", "mobilevit", "levit", "poolformer", "detr", "yolos"];
/// Steps of some processors that are not taken here. With one of them the recipe is only near.
const OTHER_STEPS: [&str; 6] =
    ["do_thumbnail", "do_align_long_axis", "do_image_splitting", "rescale_offset", "pad_size", "max_pixels"];

/// `usual` is the size that a synthetic input would have.
pub(super) fn recipe(
    request: &LoadDataset,
    companions: &Companions,
    spec: &InputSpec,
    usual: Sides,
    channels: usize,
) -> ImagePreprocessor {
    let [mean, std] = UNCHANGED;
    let plain = ImagePreprocessor {
        size: usual,
        fit: Fit::Stretch,
        resampling: BILINEAR,
        is_bgr: false,
        scale: 1.0 / 255.0,
        mean,
        std,
        source: None,
        unset: None,
    };
    let recipe = of_preprocessor(&companions.preprocessor, &plain)
        .or_else(|| of_timm(&companions.config["pretrained_cfg"], &plain))
        .or_else(|| of_metadata(&request.metadata, &plain))
        .unwrap_or_else(|| guess(request, spec, channels, &plain));
    // A model that takes bytes does its own arithmetic.
    if spec.port.dtype.is_integer() { ImagePreprocessor { scale: 1.0, mean, std, ..recipe } } else { recipe }
}

/// Of the coarsest layer of a model that enlarges its maps again. They meet only at a multiple of it.
pub(super) fn stride(spec: &InputSpec) -> usize {
    spec.port.uses.iter().filter(|_| spec.port.is_searched).map(|found| found.stride).fold(1, usize::max)
}

fn of_channels(value: &Value) -> Option<[f64; 3]> {
    let numbers = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::as_f64);
    match numbers.collect::<Option<Vec<_>>>()?[..] {
        [all] => Some([all; 3]),
        [a, b, c] => Some([a, b, c]),
        _ => None,
    }
}

fn normalisation(mean: &Value, std: &Value) -> Option<[[f64; 3]; 2]> {
    Some([of_channels(mean)?, of_channels(std).filter(|std| std.iter().all(|&std| std > 0.0))?])
}

fn sides(value: &Value) -> Option<Sides> {
    let pairs = [[value, value], [&value["height"], &value["width"]], [&value[0], &value[1]]];
    pairs.into_iter().find_map(|[height, width]| Some([whole(height)?, whole(width)?]))
}

fn of_preprocessor(config: &Value, plain: &ImagePreprocessor) -> Option<ImagePreprocessor> {
    let size = &config["size"];
    (!size.is_null() || !config["image_mean"].is_null()).then_some(())?;
    let kind =
        config["image_processor_type"].as_str().or(config["feature_extractor_type"].as_str()).unwrap_or_default();
    let does = |step: &str| config[step].as_bool() != Some(false);
    let longest = whole(&size["longest_edge"]).or(whole(&config["max_size"]));
    let shorter =
        whole(&size["shortest_edge"]).or(whole(size).filter(|_| mentions(kind, &OF_SHORTER_SIDE) || longest.is_some()));
    let crop = sides(&config["crop_size"]).filter(|_| config["do_center_crop"] == true);
    let multiple = ["size_divisor", "size_divisibility", "ensure_multiple_of"]
        .iter()
        .find_map(|key| whole(&config[key]))
        .unwrap_or(1);
    let found = match (shorter, sides(size), crop) {
        _ if !does("do_resize") => None,
        (Some(side @ 384..), ..) if mentions(kind, &["convnext"]) => Some(([side; 2], Fit::Stretch)),
        (Some(side), ..) if mentions(kind, &["convnext", "poolformer"]) => Some((
            [side; 2],
            Fit::Crop(1.0 / config["crop_pct"].as_f64().filter(|&share| share > 0.1).unwrap_or(USUAL_CROP)),
        )),
        (Some(side), _, Some(crop)) => Some((crop, Fit::Crop(side as f64 / crop[0] as f64))),
        (Some(side), ..) => Some(([side; 2], Fit::Keep { longest, multiple })),
        (_, Some(size), Some(crop)) => Some((crop, Fit::StretchAndCrop(size[0] as f64 / crop[0] as f64))),
        (_, Some(size), _) if config["keep_aspect_ratio"] == true => Some((size, Fit::Keep { longest, multiple })),
        (_, size, _) => size.map(|size| (size, Fit::Stretch)),
    };
    let has_other_steps = OTHER_STEPS.iter().any(|step| !matches!(config[step], Value::Null | Value::Bool(false)))
        || ["Yolos", "Levit"].iter().any(|name| kind.starts_with(name));
    let (size, fit) = found.unwrap_or(longest.map_or((plain.size, plain.fit), |side| ([side; 2], Fit::Letterbox)));
    let stated = normalisation(&config["image_mean"], &config["image_std"]);
    let [mean, std] = stated.filter(|_| does("do_normalize")).unwrap_or(UNCHANGED);
    Some(ImagePreprocessor {
        size,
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
        source: (found.is_some() && !has_other_steps).then_some("preprocessor_config.json"),
        unset: None,
    })
}

fn of_timm(config: &Value, plain: &ImagePreprocessor) -> Option<ImagePreprocessor> {
    let [mean, std] = normalisation(&config["mean"], &config["std"])?;
    let size = &config["input_size"];
    let margin = 1.0 / config["crop_pct"].as_f64().filter(|&share| share > 0.1).unwrap_or(USUAL_CROP);
    Some(ImagePreprocessor {
        size: [whole(&size[1])?, whole(&size[2])?],
        fit: if config["crop_mode"] == "squash" { Fit::StretchAndCrop(margin) } else { Fit::Crop(margin) },
        resampling: if config["interpolation"] == "bicubic" { BICUBIC } else { BILINEAR },
        mean,
        std,
        source: Some("config.json"),
        ..plain.clone()
    })
}

/// Ultralytics' entries, or those that ONNX defines for images.
fn of_metadata(metadata: &[(String, String)], plain: &ImagePreprocessor) -> Option<ImagePreprocessor> {
    let plain = ImagePreprocessor { source: Some("the model's metadata"), ..plain.clone() };
    if entry(metadata, "stride").and(entry(metadata, "names")).is_some() {
        let crops = entry(metadata, "task") == Some("classify");
        return Some(if crops {
            ImagePreprocessor { fit: Fit::Crop(1.0), ..plain }
        } else {
            ImagePreprocessor { fit: Fit::Letterbox, resampling: LINEAR, ..plain }
        });
    }
    let (scale, mean) = match entry(metadata, "Image.NominalPixelRange")?.to_lowercase().as_str() {
        "normalized_0_1" => (plain.scale, 0.0),
        "normalized_1_1" => (2.0 * plain.scale, 1.0),
        _ => (1.0, 0.0),
    };
    let is_bgr = entry(metadata, "Image.BitmapPixelFormat").is_some_and(|format| mentions(format, &["bgr"]));
    Some(ImagePreprocessor { scale, mean: [mean; 3], is_bgr, ..plain })
}

/// Its exporter gives this name to one row for each cell of three maps.
fn is_yolox(output: &Port, [height, width]: Sides) -> bool {
    let cells = [8, 16, 32].map(|stride| height.div_ceil(stride) * width.div_ceil(stride)).iter().sum();
    output.name == "output" && output.dims().get(1) == Some(&Dim::Fixed(cells))
}

fn guess(request: &LoadDataset, spec: &InputSpec, channels: usize, plain: &ImagePreprocessor) -> ImagePreprocessor {
    let plain = plain.clone();
    let [mean, std] = IMAGENET;
    let is_named = |words: &[&str]| request.outputs.iter().any(|port| mentions(&port.name, words));
    let ranks: Vec<usize> = request.outputs.iter().map(|port| port.dims().len()).collect();
    let is_strip = plain.size[0] <= 64
        && spec
            .axes(AxisRole::Side)
            .last()
            .is_some_and(|width| width.firm().is_none_or(|size| size > 2 * plain.size[0]));
    let centred = ImagePreprocessor { mean: [0.5; 3], std: [0.5; 3], ..plain.clone() };
    match ranks[..] {
        _ if channels == 1 => plain,
        // TensorFlow's models, and those that read a line of text.
        _ if spec.has_after(AxisRole::Channels, AxisRole::Side) => centred,
        [3] if is_strip && !is_named(&["hidden"]) => {
            ImagePreprocessor { fit: Fit::Keep { longest: None, multiple: 1 }, ..centred }
        }
        _ if is_named(&["pred_boxes"]) => ImagePreprocessor { mean, std, ..plain },
        [3] if is_yolox(&request.outputs[0], plain.size) => {
            ImagePreprocessor { fit: Fit::Letterbox, resampling: LINEAR, is_bgr: true, scale: 1.0, ..plain }
        }
        [3, ..] if !is_named(&["hidden", "embed", "feature"]) => {
            ImagePreprocessor { fit: Fit::Letterbox, resampling: LINEAR, ..plain }
        }
        [4, ..] if !is_named(&["hidden"]) => ImagePreprocessor { mean, std, ..plain },
        _ => ImagePreprocessor { fit: Fit::Crop(1.0 / USUAL_CROP), mean, std, ..plain },
    }
}
