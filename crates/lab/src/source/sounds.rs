//! Decodes as much of a sound's file as is needed. A browser decodes all that it is given, and an hour takes gigabytes.

use contract::protocol::UserError;
use contract::protocol::evaluator::LONGEST_STREAM_SECONDS;

use crate::host::{File, Lab};

const MINUTES: usize = LONGEST_STREAM_SECONDS / 60;

#[derive(Debug, thiserror::Error)]
pub(super) enum SoundError {
    #[error("This browser cannot decode it as a sound. If it is whole, convert it to WAV or FLAC.")]
    NoSound,
    #[error("A stream may last {MINUTES} minutes, and this sound is longer. Bring a piece of it.")]
    LongStream,
    #[error(
        "It lasts over {MINUTES} minutes, and its start cannot be decoded alone. Bring a piece of it, or convert it to FLAC."
    )]
    NotInPart,
}

impl UserError for SoundError {}

/// Each channel's first `seconds`, and one sample more, which tells that it was cut.
pub(super) async fn decode(
    lab: &Lab,
    file: &File,
    rate: u32,
    seconds: usize,
    is_streamed: bool,
) -> Result<Vec<File>, SoundError> {
    let host = &lab.host;
    let whole_seconds = host.sound_seconds(file).await.unwrap_or_default();
    let longest = LONGEST_STREAM_SECONDS as f64;
    (!is_streamed || whole_seconds <= longest).then_some(()).ok_or(SoundError::LongStream)?;
    let samples = seconds * rate as usize + 1;
    // A format that packs silence tightly needs more or less of the file than its share of the time.
    let mut share = 1.25 * seconds as f64 / whole_seconds;
    while share < 0.5 && share * whole_seconds <= longest {
        let start = host.slice(file, 0..(share * host.size(file) as f64) as u64);
        let is_enough = |channels: &Vec<File>| channels.first().is_some_and(|own| host.size(own) >= 4 * samples as u64);
        if let Some(channels) = host.decode_sound(&start, rate, samples).await.filter(is_enough) {
            return Ok(channels);
        }
        share *= 2.0;
    }
    (whole_seconds <= longest).then_some(()).ok_or(SoundError::NotInPart)?;
    host.decode_sound(file, rate, samples).await.ok_or(SoundError::NoSound)
}
