//! The examples of one run, each with the source's answer and the build's. It is shown, and is in no report.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Worst first.
    pub entries: Vec<Entry>,
    /// A sentence for each example that could not be used.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The example's place among those that were gathered.
    pub index: usize,
    pub name: String,
    pub label: Option<String>,
    /// `None` where neither side found anything.
    pub agreement: Option<f64>,
    pub fed: Fed,
    /// The source's, and the build's.
    pub answers: [Answer; 2],
}

/// An example as the model got it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fed {
    pub text: Option<String>,
    pub tokens: Vec<String>,
    /// An image's place in the model's input, or a sound's wave or spectrogram.
    pub figure: Option<Figure>,
    /// Its sizes, and whether it was cut or padded.
    pub caption: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub lines: Vec<String>,
    /// Drawn over the example's figure.
    pub shapes: Vec<Shape>,
    /// Whether the evaluator holds it as a sound.
    pub is_sound: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub width: u32,
    pub height: u32,
    /// The left, top, width and height of the user's image. What lies outside the figure was cropped.
    pub image: Option<[i32; 4]>,
    /// How that image's file is to be turned, where a browser may not do it.
    pub orientation: Orientation,
    pub shapes: Vec<Shape>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// As SVG writes it, in the figure's units.
    pub path: String,
    pub ink: Ink,
    /// The left, the top, and the words.
    pub caption: Option<(f32, f32, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ink {
    /// A box of this class, which the other side has too.
    Matched(usize),
    Unmatched(usize),
    /// The area of this class.
    Area(usize),
    /// A strength, from 0 to 1.
    Level(f32),
}

/// The steps that make a stored image upright, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orientation {
    pub transposes: bool,
    pub flips_x: bool,
    pub flips_y: bool,
}

impl Orientation {
    pub fn of_exif(tag: u32) -> Self {
        Self {
            transposes: matches!(tag, 5..=8),
            flips_x: matches!(tag, 2 | 3 | 6 | 7),
            flips_y: matches!(tag, 3 | 4 | 7 | 8),
        }
    }

    pub fn is_upright(self) -> bool {
        self == Self::default()
    }
}
