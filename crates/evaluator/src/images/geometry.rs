//! The size that an image is resized to, and its place in the model's input.

use contract::settings::ImageFit;

/// Height and width.
pub type Sides = [usize; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// Resizes the shorter side to this many times the size, and keeps the centre.
    Crop(f64),
    /// The same, with both sides resized.
    StretchAndCrop(f64),
    Letterbox,
    /// The same, with the image at the top left.
    Corner(Padding),
    Stretch,
    /// The shorter side becomes the smaller size, unless the longer would pass `longest`.
    Keep {
        longest: Option<usize>,
        multiple: Multiple,
    },
    /// Keeps the proportions, and brings to its size whichever side that changes least.
    LeastChange(Multiple),
    /// At the image's own size.
    Own(Multiple),
    /// The same, and mirrored past its edges up to the next multiple of this.
    Mirrored(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    /// YOLO's.
    Grey,
    Black,
    /// Zeros, after normalising.
    Zeros,
    Mirror,
}

/// What each side is rounded to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Multiple {
    Nearest(usize),
    Down(usize),
    Up(usize),
}

pub struct Geometry {
    pub resized: Sides,
    /// Of the model's input.
    pub frame: Sides,
    /// Where the resized image starts in the frame: from the top, and from the left.
    pub offsets: [i32; 2],
    pub padding: Padding,
}

impl Multiple {
    pub fn of(self, side: f64) -> usize {
        let (count, multiple) = match self {
            Self::Nearest(multiple) => ((side / multiple as f64).round_ties_even(), multiple),
            Self::Down(multiple) => ((side / multiple as f64).floor(), multiple),
            Self::Up(multiple) => ((side / multiple as f64).ceil(), multiple),
        };
        (count as usize).max(1).saturating_mul(multiple)
    }
}

impl Fit {
    pub fn as_setting(self) -> ImageFit {
        match self {
            Self::Crop(_) | Self::StretchAndCrop(_) => ImageFit::Crop,
            Self::Letterbox | Self::Corner(_) => ImageFit::Letterbox,
            Self::Stretch => ImageFit::Stretch,
            Self::Keep { .. } | Self::LeastChange(_) | Self::Own(_) | Self::Mirrored(_) => ImageFit::Keep,
        }
    }

    pub fn described(self, [height, width]: Sides) -> String {
        match self {
            Self::Crop(_) | Self::StretchAndCrop(_) => format!("Resized and cropped to {height}x{width}"),
            Self::Letterbox => format!("Letterboxed to {height}x{width}"),
            Self::Corner(_) => format!("Resized and padded to {height}x{width}"),
            Self::Stretch => format!("Stretched to {height}x{width}"),
            Self::Keep { .. } | Self::LeastChange(_) => format!("Resized to {} on the shorter side", height.min(width)),
            Self::Own(_) | Self::Mirrored(_) => "At its own size".into(),
        }
    }

    /// For an `image` that is to be brought to `size`, but for the sides that the model has `firm`.
    pub fn geometry(self, image: Sides, size: Sides, firm: [Option<usize>; 2]) -> Geometry {
        let frame = [0, 1].map(|at| firm[at].unwrap_or(size[at]));
        let own = image.map(|side| side as f64);
        let factors = [0, 1].map(|at| frame[at] as f64 / own[at]);
        let shorter = usize::from(image[1] < image[0]);
        // Transformers rounds the longer side down.
        let with_shorter = |exact: f64| {
            [0, 1].map(|at| if at == shorter { exact.round() } else { exact * own[at] / own[shorter] } as usize)
        };
        let times = |factor: f64| own.map(|side| (side * factor).round() as usize);
        let is_free = self.as_setting() == ImageFit::Keep;
        let (resized, padded) = match (self, firm) {
            // A line of text has a height, and any length.
            (_, [Some(_), None]) if is_free || self == Self::Stretch => (times(factors[0]), None),
            (_, [Some(_), _] | [_, Some(_)]) if is_free => (frame, None),
            (Self::Stretch, _) => (frame, None),
            (Self::Keep { longest, multiple }, _) => {
                let most = longest.map_or(f64::MAX, |longest| longest as f64 * own[shorter] / own[1 - shorter]);
                (with_shorter((frame[0].min(frame[1]) as f64).min(most)).map(|side| multiple.of(side as f64)), None)
            }
            (Self::LeastChange(multiple), _) => {
                let factor = factors[usize::from((1.0 - factors[1]).abs() < (1.0 - factors[0]).abs())];
                (own.map(|side| multiple.of(side * factor)), None)
            }
            (Self::Own(multiple), _) => (own.map(|side| multiple.of(side)), None),
            (Self::Mirrored(multiple), _) => (image, Some(image.map(|side| (side + 1).next_multiple_of(multiple)))),
            (Self::Letterbox | Self::Corner(_), _) => (times(factors[0].min(factors[1])), Some(frame)),
            (Self::StretchAndCrop(margin), _) => {
                (frame.map(|side| (side as f64 * margin + 1e-6) as usize), Some(frame))
            }
            (Self::Crop(margin), _) => {
                let covering = (frame[shorter] as f64).max(frame[1 - shorter] as f64 * own[shorter] / own[1 - shorter]);
                (with_shorter((covering * margin + 1e-6).floor()), Some(frame))
            }
        };
        let resized = resized.map(|side| side.max(1));
        let frame = padded.unwrap_or(resized);
        let (offsets, padding) = match self {
            Self::Corner(padding) => ([0, 0], padding),
            Self::Mirrored(_) => ([0, 0], Padding::Mirror),
            _ => ([0, 1].map(|at| (frame[at] as i32 - resized[at] as i32) / 2), Padding::Grey),
        };
        Geometry { resized, frame, offsets, padding }
    }
}

impl Geometry {
    /// The pixel of the resized image that this row and column of the frame show, counted row by row.
    pub fn pixel_at(&self, place: [usize; 2]) -> Option<usize> {
        let [row, column] = [0, 1].map(|axis| {
            let side = self.resized[axis];
            let own = (place[axis] as i32 - self.offsets[axis]) as usize;
            let mirrored = || (own % (2 * side)).min(2 * side - 1 - own % (2 * side));
            Some(if self.padding == Padding::Mirror { mirrored() } else { own }).filter(|&own| own < side)
        });
        Some(row? * self.resized[1] + column?)
    }
}
