//! A build as users download it: its size once it is gzipped, and an archive of it with its companions.

use std::io::{Cursor, Write};

use bytes::Bytes;
use contract::protocol::UserError;
use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Gzip looks back no further, so a slice of this size packs as it would in its place.
const SLICE_BYTES: u64 = 32 << 10;
const SLICES: u64 = 192;

/// Exact up to 6 MB. A larger file would take longer than its comparison, and is sampled at even steps.
pub fn gzip_bytes(chunks: &[Bytes]) -> u64 {
    let total: u64 = chunks.iter().map(|chunk| chunk.len() as u64).sum();
    let step = (total / SLICES).max(SLICE_BYTES);
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let mut at = 0;
    for mut rest in chunks.iter().map(Bytes::as_ref) {
        while !rest.is_empty() {
            let is_sampled = at % step < SLICE_BYTES;
            let (piece, after) =
                rest.split_at(((if is_sampled { SLICE_BYTES } else { step } - at % step) as usize).min(rest.len()));
            packer.write_all(if is_sampled { piece } else { &[] }).expect("memory takes any write");
            rest = after;
            at += piece.len() as u64;
        }
    }
    let packed = packer.finish().expect("memory takes any write").len();
    let read = total / step * SLICE_BYTES + (total % step).min(SLICE_BYTES);
    (packed as f64 * total as f64 / read.max(1) as f64).round() as u64
}

#[derive(Debug, thiserror::Error)]
#[error("The files could not be zipped ({0}).")]
pub struct NotZipped(#[from] zip::result::ZipError);

impl UserError for NotZipped {}

pub fn archive(paths: &[String], files: &[Bytes]) -> Result<Vec<u8>, NotZipped> {
    let room = files.iter().map(|file| file.len() + 1024).sum();
    let mut archive = ZipWriter::new(Cursor::new(Vec::with_capacity(room)));
    for (path, file) in paths.iter().zip(files) {
        archive.start_file(path, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        archive.write_all(file).map_err(zip::result::ZipError::from)?;
    }
    Ok(archive.finish()?.into_inner())
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_gzipped_size_is_exact_for_a_small_file_and_near_for_a_large_one() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for (length, tolerance) in [(500_000, 0.001), (5_000_000, 0.01)] {
            let chunks = [(255, length), (15, length / 2 + 7), (1, length / 3)]
                .map(|(most, length)| (0..length).map(|_| rng.random_range(0..=most)).collect::<Bytes>());
            let mut whole = GzEncoder::new(Vec::new(), Compression::default());
            whole.write_all(&chunks.concat()).unwrap();
            let ratio = gzip_bytes(&chunks) as f64 / whole.finish().unwrap().len() as f64;
            assert!((ratio - 1.0).abs() < tolerance, "{ratio}");
        }
    }
}
