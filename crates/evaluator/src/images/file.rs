//! What an image's header says before it is decoded: its size, and how it is to be turned.

use bytes::Bytes;
use contract::protocol::evaluator::MOST_PIXELS;
use contract::protocol::review::Orientation;
use img_parts::png::Png;
use img_parts::webp::WebP;

use super::geometry::Sides;
use crate::error::ExampleError;

/// Opaque, with four bytes for each pixel.
pub struct Pixels {
    pub sides: Sides,
    pub rgba: Vec<u8>,
    /// How they were turned to be upright.
    pub orientation: Orientation,
}

/// Every browser turns a JPEG and an AVIF. They differ on a PNG and a WebP, so those lose their tag and are turned here.
pub struct ImageFile {
    /// For the browser to decode.
    pub bytes: Bytes,
    orientation: Orientation,
}

impl ImageFile {
    pub fn read(bytes: Bytes) -> Result<Self, ExampleError> {
        if let Ok(size) = imagesize::blob_size(&bytes) {
            Self::admit([size.height, size.width])?;
        }
        let untagged = untagged_png(&bytes).or_else(|| untagged_webp(&bytes));
        let (bytes, orientation) = untagged.unwrap_or((bytes, Orientation::default()));
        Ok(Self { bytes, orientation })
    }

    pub fn admit([height, width]: Sides) -> Result<(), ExampleError> {
        let fits = height as u64 * width as u64 <= MOST_PIXELS;
        fits.then_some(()).ok_or(ExampleError::LargeImage(height, width))
    }

    /// From what [`ImageFile::bytes`] decodes to.
    pub fn upright(&self, stored: Sides, rgba: Vec<u8>) -> Pixels {
        let orientation = self.orientation;
        if orientation.is_upright() {
            return Pixels { sides: stored, rgba, orientation };
        }
        let [height, width] = if orientation.transposes { [stored[1], stored[0]] } else { stored };
        let mut turned = Vec::with_capacity(rgba.len());
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let x = if orientation.flips_x { width - 1 - x } else { x };
            let y = if orientation.flips_y { height - 1 - y } else { y };
            let at = if orientation.transposes { x * stored[1] + y } else { y * stored[1] + x };
            turned.extend_from_slice(&rgba[4 * at..][..4]);
        }
        Pixels { sides: [height, width], rgba: turned, orientation }
    }
}

fn untagged_png(bytes: &Bytes) -> Option<(Bytes, Orientation)> {
    let mut png = Png::from_bytes(bytes.clone()).ok()?;
    let orientation = orientation_in(png.chunk_by_type(*b"eXIf")?.contents())?;
    png.remove_chunks_by_type(*b"eXIf");
    Some((png.encoder().bytes(), orientation))
}

fn untagged_webp(bytes: &Bytes) -> Option<(Bytes, Orientation)> {
    let mut webp = WebP::from_bytes(bytes.clone()).ok()?;
    let orientation = orientation_in(webp.chunk_by_id(*b"EXIF")?.content().data()?)?;
    webp.remove_chunks_by_id(*b"EXIF");
    Some((webp.encoder().bytes(), orientation))
}

/// Some programs write JPEG's prefix in the other formats too.
fn orientation_in(exif: &[u8]) -> Option<Orientation> {
    let (fields, _) = exif::parse_exif(exif.strip_prefix(b"Exif\0\0").unwrap_or(exif)).ok()?;
    let field =
        fields.iter().find(|field| field.tag == exif::Tag::Orientation && field.ifd_num == exif::In::PRIMARY)?;
    field.value.get_uint(0).map(Orientation::of_exif)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_image_is_refused_from_its_header_alone() {
        let gif = [&b"GIF89a"[..], &20_000_u16.to_le_bytes(), &20_000_u16.to_le_bytes(), &[0; 8]].concat();
        let side = 30_000_u32.to_be_bytes();
        let png = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &side, &side, &[0; 9]].concat();
        let refusals = [gif, png].map(|header| ImageFile::read(header.into()).err().unwrap().to_string());
        assert!(refusals[0].contains("20000 × 20000") && refusals[1].contains("30000 × 30000"), "{refusals:?}");
    }
}
