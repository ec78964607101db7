//! Examples that are sound. The browser has decoded and resampled them.

mod mel;

use std::io::Cursor;

use contract::format;
use contract::protocol::evaluator::{DatasetInfo, LONGEST_SOUND_SECONDS};
use contract::protocol::review::Fed;
use contract::reports::{AxisRole, Port};
use contract::settings::ExampleSettings;
use data::agreement::Unpadded;
use data::inputs::{USUAL_RATE, is_sampling_rate, mentions};
use data::workloads::sound::hinted_rate;
use tensor::{DType, Tensor, Tensors};

use crate::companions::{Companions, whole};
use crate::error::ExampleError;
use crate::input_spec::{InputSpec, Prepared};
use crate::{Content, drawing};
use mel::LogMel;

pub struct AudioPreprocessor {
    rate: usize,
    /// To a mean of 0 and a variance of 1.
    normalises: bool,
    log_mel: Option<LogMel>,
}

impl AudioPreprocessor {
    pub fn of(
        settings: &ExampleSettings,
        companions: &Companions,
        spec: &InputSpec,
        dataset_info: &mut DatasetInfo,
    ) -> Result<Self, ExampleError> {
        let config = &companions.preprocessor;
        let kind = config["feature_extractor_type"].as_str();
        let stated_rate = whole(&config["sampling_rate"]);
        let in_metadata = hinted_rate(&spec.port);
        let unset_rate = stated_rate.or(in_metadata).unwrap_or(USUAL_RATE);
        let rate = settings.sample_rate.unwrap_or(unset_rate);
        let log_mel = match (spec.axis(AxisRole::Mel).zip(spec.axis(AxisRole::Frames)), kind) {
            (None, _) => spec.axis(AxisRole::Samples).map(|_| None).ok_or_else(|| spec.unfit_for("a sound"))?,
            (Some(_), Some(kind)) if !mentions(kind, &["whisper"]) => {
                return Err(ExampleError::OtherFeatures(kind.into()));
            }
            (Some((bands, _)), _) => {
                let window = whole(&config["n_fft"]).unwrap_or(400);
                let hop = whole(&config["hop_length"]).unwrap_or(160);
                Some(LogMel::new(rate, window.clamp(16, 8192), hop, bands.size))
            }
        };
        let normalises = config["do_normalize"] == true;
        let is_stated = if log_mel.is_some() {
            kind.is_some()
        } else {
            stated_rate.is_some() || in_metadata.is_some() || settings.sample_rate.is_some()
        };
        let steps = [
            Some(format!("Mono at {} Hz", format::count(rate as u64))),
            normalises.then(|| "normalised".into()),
            log_mel.as_ref().map(|_| "as Whisper's log-mel features".into()),
            spec.is_step.then(|| "its loudest chunk, unless it is streamed".into()),
        ];
        let source = match (is_stated, kind) {
            (false, _) => " (a guess)".into(),
            (true, Some(_)) => format!(" (from {})", companions.preprocessor_file),
            (true, None) => String::new(),
        };
        dataset_info.preprocessing = steps.into_iter().flatten().collect::<Vec<_>>().join(", ") + &source;
        dataset_info.is_guessed = !is_stated;
        dataset_info.sampling_rate = rate as u32;
        dataset_info.defaults = vec![("sample-rate".into(), unset_rate.to_string())];
        Ok(Self { rate, normalises, log_mel })
    }

    pub fn prepare(&self, channels: &[Content], ports: &[Port], spec: &InputSpec) -> Result<Prepared, ExampleError> {
        let mut samples = mono(channels);
        let seconds = |samples: usize| format!("{} s", format::number(samples as f64 / self.rate as f64));
        let frames = spec.axis(AxisRole::Frames).map_or(0, |axis| axis.size);
        let firm = match &self.log_mel {
            Some(log_mel) => Some(frames * log_mel.hop),
            None => spec.axis(AxisRole::Samples).and_then(|axis| axis.firm().or(spec.is_step.then_some(axis.size))),
        };
        (firm.is_some() || samples.len() >= self.rate / 10).then_some(()).ok_or(ExampleError::ShortSound)?;
        let length = firm.unwrap_or(samples.len().min(LONGEST_SOUND_SECONDS * self.rate)).max(1);
        let was_cut = samples.len() > length && !spec.is_step;
        if spec.is_step {
            let energy = |chunk: &&[f32]| chunk.iter().map(|sample| sample * sample).sum::<f32>();
            samples =
                samples.chunks(length).max_by(|a, b| energy(a).total_cmp(&energy(b))).unwrap_or_default().to_vec();
        }
        samples.truncate(length);
        let unpadded = samples.len();
        let wave = drawing::wave(&samples);
        if self.normalises {
            normalise(&mut samples);
        }
        samples.resize(length, 0.0);
        let (main, figure) = match &self.log_mel {
            Some(log_mel) => {
                let features = log_mel.features(&samples, unpadded);
                let figure = drawing::spectrogram(&features, frames, unpadded.div_ceil(log_mel.hop));
                let transposed = || {
                    (0..features.len()).map(|at| features[at % log_mel.bands * frames + at / log_mel.bands]).collect()
                };
                let values = if spec.has_after(AxisRole::Mel, AxisRole::Frames) { transposed() } else { features };
                (spec.fill(DType::F32, &[(AxisRole::Mel, log_mel.bands), (AxisRole::Frames, frames)], values), figure)
            }
            None => (spec.fill(DType::F32, &[(AxisRole::Samples, length)], samples), wave),
        };
        let mut arrays = Tensors::from([(spec.port.name.clone(), main)]);
        for port in ports {
            if is_sampling_rate(port) {
                arrays.insert(port.name.clone(), Tensor::i64s(&vec![1; port.dims().len()], vec![self.rate as i64]));
            } else if mentions(&port.name, &["mask"])
                && port.dims().len() == spec.port.dims().len()
                && self.log_mel.is_none()
            {
                let mask = (0..length).map(|at| i64::from(at < unpadded)).collect();
                arrays.insert(port.name.clone(), spec.fill(DType::I64, &[(AxisRole::Samples, length)], mask));
            }
        }
        let caption = match (was_cut, unpadded < length) {
            (true, _) => format!("cut to {}", seconds(unpadded)),
            (_, true) => format!("{}, padded to {}", seconds(unpadded), seconds(length)),
            _ => seconds(unpadded),
        };
        let fed = Fed { figure: Some(figure), caption, ..Fed::default() };
        Ok(Prepared { arrays, valid: Some(Unpadded::Share(unpadded as f64 / length as f64)), fed, was_cut })
    }
}

pub fn mono(channels: &[Content]) -> Vec<f32> {
    let mut sum = vec![0.0; channels.iter().map(|channel| channel.bytes().len() / 4).max().unwrap_or(0)];
    for channel in channels {
        let samples = channel.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        sum.iter_mut().zip(samples).for_each(|(sum, sample)| *sum += sample / channels.len() as f32);
    }
    sum
}

fn normalise(samples: &mut [f32]) {
    let mean_of = |value: &dyn Fn(f64) -> f64| {
        samples.iter().map(|&sample| value(sample.into())).sum::<f64>() / samples.len() as f64
    };
    let mean = mean_of(&|sample| sample);
    let deviation = (mean_of(&|sample| (sample - mean).powi(2)) + 1e-7).sqrt();
    samples.iter_mut().for_each(|sample| *sample = ((f64::from(*sample) - mean) / deviation) as f32);
}

pub fn wav(samples: &[f32], sample_rate: u32) -> Vec<u8> {
    let spec =
        hound::WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format: hound::SampleFormat::Int };
    let mut file = Cursor::new(Vec::new());
    let write = |mut writer: hound::WavWriter<_>| {
        samples.iter().try_for_each(|sample| writer.write_sample((sample * f32::from(i16::MAX)) as i16))?;
        writer.finalize()
    };
    hound::WavWriter::new(&mut file, spec).and_then(write).expect("memory takes any write");
    file.into_inner()
}
