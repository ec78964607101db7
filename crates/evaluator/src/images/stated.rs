//! The recipe that a model's files state, or else the usual one for its kind.

use contract::protocol::evaluator::LoadDataset;
use contract::reports::{AxisRole, Dim, Port};
use data::clues::{entry, is_rt_detr};
use data::inputs::mentions;
use fast_image_resize::{FilterType, ResizeAlg};
use serde_json::Value;

use super::ImagePreprocessor;
use super::geometry::{Fit, Multiple, Sides};
use super::processors;
use crate::companions::{Companions, whole};
use crate::input_spec::{Axis, InputSpec};

const IMAGENET: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
pub(super) const UNCHANGED: [[f64; 3]; 2] = [[0.0; 3], [1.0; 3]];
pub(super) const BILINEAR: ResizeAlg = ResizeAlg::Convolution(FilterType::Bilinear);
pub(super) const BICUBIC: ResizeAlg = ResizeAlg::Convolution(FilterType::CatmullRom);
/// As OpenCV resizes, with no smoothing.
const LINEAR: ResizeAlg = ResizeAlg::Interpolation(FilterType::Bilinear);
pub(super) const USUAL_CROP: f64 = 0.875;

/// `usual` has the sizes that a synthetic input would.
pub(super) fn recipe(
    request: &LoadDataset,
    companions: &Companions,
    spec: &InputSpec,
    usual: [Axis; 2],
    channels: usize,
) -> ImagePreprocessor {
    let [mean, std] = UNCHANGED;
    let plain = ImagePreprocessor {
        size: usual.map(|side| side.size),
        is_size_guessed: usual.iter().any(|side| side.is_guessed),
        fit: Fit::Stretch,
        resampling: BILINEAR,
        is_bgr: false,
        scale: 1.0 / 255.0,
        mean,
        std,
        source: None,
        unset: None,
    };
    let recipe = processors::recipe(companions, &plain)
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

pub(super) fn normalisation(mean: &Value, std: &Value) -> Option<[[f64; 3]; 2]> {
    Some([of_channels(mean)?, of_channels(std).filter(|std| std.iter().all(|&std| std > 0.0))?])
}

fn of_timm(config: &Value, plain: &ImagePreprocessor) -> Option<ImagePreprocessor> {
    let [mean, std] = normalisation(&config["mean"], &config["std"])?;
    let size = &config["input_size"];
    let margin = 1.0 / config["crop_pct"].as_f64().filter(|&share| share > 0.1).unwrap_or(USUAL_CROP);
    Some(ImagePreprocessor {
        size: [whole(&size[1])?, whole(&size[2])?],
        is_size_guessed: false,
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
        return Some(match entry(metadata, "task") {
            Some("classify") => ImagePreprocessor { fit: Fit::Crop(1.0), ..plain },
            _ if is_rt_detr(metadata) => ImagePreprocessor { fit: Fit::Stretch, resampling: LINEAR, ..plain },
            _ => ImagePreprocessor { fit: Fit::Letterbox, resampling: LINEAR, ..plain },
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
            ImagePreprocessor { fit: Fit::Keep { longest: None, multiple: Multiple::Nearest(1) }, ..centred }
        }
        // PaddleOCR's detector of text, as RapidOCR feeds it.
        [4] if spec.port.name == "x" && plain.is_size_guessed && request.outputs[0].dims()[1] == Dim::Fixed(1) => {
            let fit = Fit::Keep { longest: None, multiple: Multiple::Nearest(32) };
            ImagePreprocessor { size: [736; 2], fit, resampling: LINEAR, is_bgr: true, ..centred }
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
