//! Boxes, masks and sounds as the shapes that the page draws.

use std::collections::BTreeMap;
use std::fmt::Write;

use contract::protocol::review::{Figure, Ink, Shape};
use data::agreement::{BoundingBox, Mask};

const SOUND_COLUMNS: usize = 120;
const SOUND_ROWS: usize = 40;
const LEVELS: f32 = 5.0;

/// For each value but 0, a path over the cells that have it. A cell is `cell` wide and high.
fn areas(cells: &[u16], width: usize, cell: [f32; 2]) -> BTreeMap<u16, String> {
    let mut paths: BTreeMap<u16, String> = BTreeMap::new();
    let at = |cells: usize, axis: usize| (cells as f32 * cell[axis]).round();
    for (y, row) in cells.chunks(width.max(1)).enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| a == b) {
            let left = at(x, 0);
            let right = at(x + run.len(), 0);
            let top = at(y, 1);
            let bottom = at(y + 1, 1);
            if run[0] != 0 {
                _ = write!(paths.entry(run[0]).or_default(), "M{left} {top}H{right}V{bottom}H{left}z");
            }
            x += run.len();
        }
    }
    paths
}

pub fn mask(mask: &Mask, figure: &Figure) -> Vec<Shape> {
    let classes = mask.classes();
    let cell =
        [figure.width as f32 / mask.width as f32, (figure.height as usize * mask.width) as f32 / classes.len() as f32];
    let shape = |(class, path): (u16, String)| Shape { path, ink: Ink::Area(class.into()), caption: None };
    areas(&classes, mask.width, cell).into_iter().map(shape).collect()
}

pub fn outline(found: &BoundingBox, caption: String) -> Shape {
    let [left, top, right, bottom] = found.edges.map(f32::round);
    let ink = if found.is_matched { Ink::Matched(found.class) } else { Ink::Unmatched(found.class) };
    let seen = found.keypoints.iter().filter(|[.., confidence]| *confidence > 0.5);
    let marks: String = seen.map(|[x, y, _]| format!("M{x:.0} {y:.0}m-1 -1h2v2h-2z")).collect();
    Shape {
        path: format!("M{left} {top}H{right}V{bottom}H{left}z{marks}"),
        ink,
        caption: Some((left.max(0.0), top.max(0.0), caption)),
    }
}

/// `levels` are from 0 to 1, by column and by row from the top.
fn of_sound(levels: impl Fn(usize, usize) -> f32) -> Figure {
    let cells = (0..SOUND_ROWS * SOUND_COLUMNS)
        .map(|at| (levels(at % SOUND_COLUMNS, at / SOUND_COLUMNS) * LEVELS).round() as u16);
    let shape =
        |(level, path): (u16, String)| Shape { path, ink: Ink::Level(f32::from(level) / LEVELS), caption: None };
    let shapes = areas(&cells.collect::<Vec<_>>(), SOUND_COLUMNS, [1.0; 2]).into_iter().map(shape).collect();
    Figure { width: SOUND_COLUMNS as u32, height: SOUND_ROWS as u32, shapes, ..Figure::default() }
}

/// A sample of 1 reaches the edge.
pub fn wave(samples: &[f32]) -> Figure {
    let peak = |chunk: &[f32]| chunk.iter().fold(0.0, |peak: f32, sample| peak.max(sample.abs()));
    let peaks: Vec<f32> = samples.chunks(samples.len().div_ceil(SOUND_COLUMNS).max(1)).map(peak).collect();
    let half = SOUND_ROWS / 2;
    of_sound(|x, y| f32::from(peaks.get(x).is_some_and(|peak| y.abs_diff(half) as f32 <= peak * half as f32)))
}

/// Of the first `unpadded` of the `frames` in each band.
pub fn spectrogram(features: &[f32], frames: usize, unpadded: usize) -> Figure {
    let bands = features.len() / frames.max(1);
    let loudest = features.iter().copied().fold(f32::MIN, f32::max);
    let at = |x: usize, y: usize| {
        (SOUND_ROWS - 1 - y) * bands / SOUND_ROWS * frames + x * unpadded.min(frames) / SOUND_COLUMNS
    };
    of_sound(|x, y| features.get(at(x, y)).map_or(0.0, |value| (1.0 - (loudest - value) / 1.5).max(0.0)))
}
