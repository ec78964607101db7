//! Examples that are images: resized, cropped or padded, and normalised.

mod file;
mod geometry;
mod processors;
mod stated;

use contract::protocol::evaluator::{DatasetInfo, LoadDataset, MOST_PIXELS};
use contract::protocol::review::{Fed, Figure};
use contract::reports::AxisRole;
use contract::settings::{ExampleSettings, ImageChannels, ImageFit, scale_as_text};
use data::agreement::Unpadded;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{PixelType, ResizeAlg, ResizeOptions, Resizer};
use tensor::{DType, Tensors};

use crate::companions::Companions;
use crate::error::ExampleError;
use crate::input_spec::{Axis, InputSpec, Prepared};
pub use file::{ImageFile, Pixels};
use geometry::{Fit, Multiple, Padding, Sides};

/// YOLO's.
const GREY: u8 = 114;
/// As Pillow turns a colour into a grey.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

#[derive(Clone, Debug)]
pub struct ImagePreprocessor {
    size: Sides,
    is_size_guessed: bool,
    fit: Fit,
    resampling: ResizeAlg,
    is_bgr: bool,
    scale: f64,
    mean: [f64; 3],
    std: [f64; 3],
    /// `None` for a guess.
    source: Option<&'static str>,
    /// What it was before the user's settings.
    unset: Option<Box<ImagePreprocessor>>,
}

impl ImagePreprocessor {
    pub fn of(request: &LoadDataset, companions: &Companions, spec: &InputSpec) -> Result<Self, ExampleError> {
        let (sides, channels) = sides_and_channels(spec)?;
        let mut unset = stated::recipe(request, companions, spec, sides, channels);
        unset.size = [0, 1].map(|at| sides[at].firm().unwrap_or(unset.size[at]));
        let ExampleSettings { image_size, image_fit, image_channels, image_scale, image_mean, image_std, .. } =
            request.settings;
        let fit = match (image_fit, unset.fit) {
            (ImageFit::Auto | ImageFit::Keep, Fit::Own(_) | Fit::Mirrored(_)) if image_size.is_some() => Fit::Stretch,
            (set, own) if [ImageFit::Auto, own.as_setting()].contains(&set) => own,
            (ImageFit::Crop, _) => Fit::Crop(1.0),
            (ImageFit::Letterbox, _) => Fit::Letterbox,
            (ImageFit::Stretch, _) => Fit::Stretch,
            (ImageFit::Auto | ImageFit::Keep, _) => {
                Fit::Keep { longest: None, multiple: Multiple::Nearest(stated::stride(spec)) }
            }
        };
        if image_size
            .is_some_and(|size| sides.iter().zip(size).any(|(side, set)| side.firm().is_some_and(|firm| firm != set)))
        {
            return Err(spec.unfit_for("an image of the size that image-size sets"));
        }
        let is_set = image_scale.is_some() || image_mean.is_some() || image_std.is_some();
        Ok(Self {
            size: image_size.unwrap_or(unset.size),
            is_size_guessed: unset.is_size_guessed && image_size.is_none(),
            fit,
            is_bgr: if image_channels == ImageChannels::Auto {
                unset.is_bgr
            } else {
                image_channels == ImageChannels::Bgr
            },
            scale: image_scale.unwrap_or(unset.scale),
            mean: image_mean.unwrap_or(unset.mean),
            std: image_std.unwrap_or(unset.std),
            source: if is_set { Some("your settings") } else { unset.source },
            resampling: unset.resampling,
            unset: Some(unset.into()),
        })
    }

    pub fn described(self, dataset_info: &mut DatasetInfo) -> Self {
        let [_, _, channels, scale, mean, std] = self.as_settings();
        let fit = self.fit.described(self.size);
        let source = self.source.map_or("a guess".into(), |source| format!("from {source}"));
        dataset_info.preprocessing =
            format!("{fit}, {}, × {scale}, mean {mean}, std {std} ({source})", channels.to_uppercase());
        dataset_info.is_guessed = self.source.is_none();
        dataset_info.is_size_guessed = self.is_size_guessed;
        let names = ["size", "fit", "channels", "scale", "mean", "std"].map(|name| format!("image-{name}"));
        dataset_info.defaults = names.into_iter().zip(self.unset.as_deref().unwrap_or(&self).as_settings()).collect();
        self
    }

    fn as_settings(&self) -> [String; 6] {
        let numbers = |numbers: [f64; 3]| {
            let shown = if numbers == [numbers[0]; 3] { &numbers[..1] } else { &numbers };
            shown.iter().map(|number| ((number * 1e4).round() / 1e4).to_string()).collect::<Vec<_>>().join(",")
        };
        let fit = self.fit.as_setting();
        let size = format!("{}x{}", self.size[0], self.size[1]);
        let channels = if self.is_bgr { "bgr" } else { "rgb" };
        [size, fit.to_string(), channels.into(), scale_as_text(self.scale), numbers(self.mean), numbers(self.std)]
    }

    pub fn prepare(&self, image: &Pixels, spec: &InputSpec) -> Result<Prepared, ExampleError> {
        let (sides, channels) = sides_and_channels(spec)?;
        let geometry = self.fit.geometry(image.sides, self.size, sides.map(Axis::firm));
        let resized = geometry.resized;
        let [height, width] = geometry.frame;
        let [top, left] = geometry.offsets;
        let pixels = self.resize(image, resized).ok_or(ExampleError::LongImage)?;
        let is_channels_last = spec.has_after(AxisRole::Channels, AxisRole::Side);
        let factors = self.std.map(|std| (self.scale / std) as f32);
        let offsets = [0, 1, 2].map(|at| (self.mean[at] / self.std[at]) as f32);
        let mut values = vec![0.0; channels * height * width];
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let rgb = match (geometry.pixel_at([y, x]), geometry.padding) {
                (Some(at), _) => &pixels[4 * at..][..3],
                (None, Padding::Zeros) => continue,
                (None, Padding::Black) => &[0; 3],
                (None, Padding::Grey | Padding::Mirror) => &[GREY; 3],
            };
            for channel in 0..channels {
                let value = match channels {
                    1 => rgb.iter().zip(LUMA).map(|(&value, weight)| f32::from(value) * weight).sum::<f32>().round(),
                    _ => rgb[if self.is_bgr { 2 - channel } else { channel }].into(),
                };
                let at = if is_channels_last {
                    (y * width + x) * channels + channel
                } else {
                    (channel * height + y) * width + x
                };
                values[at] = value * factors[channel] - offsets[channel];
            }
        }
        let own = [(AxisRole::Channels, channels), (AxisRole::Side, height), (AxisRole::Side, width)];
        let place = [left, top, resized[1] as i32, resized[0] as i32];
        let fed = Fed {
            figure: Some(Figure {
                width: width as u32,
                height: height as u32,
                image: Some(place),
                orientation: image.orientation,
                shapes: Vec::new(),
            }),
            caption: format!("{} × {}, fed at {height} × {width}", image.sides[0], image.sides[1]),
            ..Fed::default()
        };
        let arrays = Tensors::from([(spec.port.name.clone(), spec.fill(DType::F32, &own, values))]);
        Ok(Prepared { arrays, valid: Some(Unpadded::ALL), fed, was_cut: false })
    }

    fn resize(&self, image: &Pixels, [height, width]: Sides) -> Option<Vec<u8>> {
        (height.max(image.sides[0]) as u64 * width as u64 <= MOST_PIXELS).then_some(())?;
        let options = ResizeOptions::new().resize_alg(self.resampling).use_alpha(false);
        let resized = |rgba: &[u8], from: Sides, to: Sides| {
            let from = ImageRef::new(from[1] as u32, from[0] as u32, rgba, PixelType::U8x4).ok()?;
            let mut to = Image::new(to[1] as u32, to[0] as u32, PixelType::U8x4);
            Resizer::new().resize(&from, &mut to, &options).ok()?;
            Some(to.into_vec())
        };
        // The width first, as Pillow does it. Each pass clips at sharp edges, so their order shows.
        let between = [image.sides[0], width];
        resized(&resized(&image.rgba, image.sides, between)?, between, [height, width])
    }
}

fn sides_and_channels(spec: &InputSpec) -> Result<([Axis; 2], usize), ExampleError> {
    let sides = spec.axes(AxisRole::Side).collect::<Vec<_>>();
    let channels = spec.axis(AxisRole::Channels).map_or(1, |axis| axis.size);
    let sides = sides.try_into().ok().filter(|_| matches!(channels, 1 | 3));
    Ok((sides.ok_or_else(|| spec.unfit_for("a grey or a colour image"))?, channels))
}
