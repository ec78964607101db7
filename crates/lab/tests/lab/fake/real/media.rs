//! Decodes the plainest images and sounds, in the browser's place. Other formats, and resampling, are tested there.

use std::io::Cursor;

use bytes::Bytes;
use evaluator::{ImageFile, Pixels};

/// `None` for what is no PNG.
pub fn decode_png(file: &Bytes) -> Option<Pixels> {
    let file = ImageFile::read(file.clone()).ok()?;
    let mut decoder = png::Decoder::new(Cursor::new(&file.bytes));
    decoder.set_transformations(png::Transformations::ALPHA);
    let mut reader = decoder.read_info().ok()?;
    let mut rgba = vec![0; reader.output_buffer_size()?];
    let frame = reader.next_frame(&mut rgba).ok()?;
    assert_eq!(frame.color_type, png::ColorType::Rgba);
    Some(file.upright([frame.height as usize, frame.width as usize], rgba))
}

/// The one channel's first `most_samples`, as `f32`. `None` for what is no WAV.
pub fn decode_wav(file: &[u8], rate: u32, most_samples: usize) -> Option<Bytes> {
    let reader = hound::WavReader::new(file).ok()?;
    assert_eq!((reader.spec().channels, reader.spec().sample_rate), (1, rate));
    let samples =
        reader.into_samples::<i16>().take(most_samples).map_while(Result::ok).map(|sample| f32::from(sample) / 32768.0);
    Some(samples.flat_map(f32::to_le_bytes).collect())
}
