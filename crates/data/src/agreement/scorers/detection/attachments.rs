//! What comes with a box: keypoints, a mask, or other values such as an angle.

use tensor::{Tensor, Tensors};

use super::boxes::{Find, area};
use super::layouts::Layout;
use crate::agreement::candidates::Candidates;
use crate::agreement::math::are_shares;
use crate::agreement::padding::Case;
use crate::inputs::mentions;

/// How far people's labels of each of COCO's keypoints scatter, in thousandths of the person's size.
const COCO_SIGMAS: [u8; 17] = [26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89];
/// The share of its box that a person covers, as Ultralytics takes it.
const COVERED: f32 = 0.53;
/// A confidence that moves further has changed its mind.
const LARGEST_CONFIDENCE_CHANGE: f32 = 0.25;

#[derive(Debug)]
pub struct Attachments {
    columns: Columns,
    /// Outputs that have an entry for each box.
    masks: Option<String>,
    keypoints: Option<String>,
}

/// What the columns after a box's classes hold.
#[derive(Debug, PartialEq)]
enum Columns {
    /// Of so many values each.
    Keypoints(usize),
    /// The weights of the maps in this output, whose sum is the mask.
    Coefficients(String),
    Values,
}

/// YOLO's prototype masks, and how many it has.
pub fn prototypes<'a>(candidates: &Candidates<'a>) -> Option<(&'a String, usize)> {
    let maps = |output: &Tensor| match output.shape[..] {
        [1, count, height, width] if count.min(height).min(width) > 1 => Some(count),
        _ => None,
    };
    candidates.outputs.iter().find_map(|(name, output)| Some((name, maps(output)?)))
}

impl Attachments {
    pub fn of(candidates: &Candidates, layout: &Layout) -> Self {
        let (rows, further) = layout.extent(candidates.outputs);
        let stated = candidates.clues.keypoint_width.filter(|&width| width > 1 && further.is_multiple_of(width));
        let columns = match (prototypes(candidates), stated.or(further.is_multiple_of(3).then_some(3))) {
            (Some((name, count)), _) if count == further => Columns::Coefficients(name.clone()),
            (_, Some(width)) if further > 0 => Columns::Keypoints(width),
            _ => Columns::Values,
        };
        let of_each_box = |words: &[&str]| {
            let fits = |output: &Tensor| matches!(output.shape[..], [own, _, _, ..] | [1, own, _, _] if own == rows);
            let mut outputs = candidates.outputs.iter();
            outputs.find(|(name, output)| mentions(name, words) && fits(output)).map(|(name, _)| name.clone())
        };
        Self { columns, masks: of_each_box(&["mask"]), keypoints: of_each_box(&["keypoint"]) }
    }

    pub fn outputs(&self) -> impl Iterator<Item = String> {
        let prototypes = if let Columns::Coefficients(name) = &self.columns { Some(name) } else { None };
        prototypes.into_iter().chain(&self.masks).chain(&self.keypoints).cloned()
    }

    pub fn has_prototypes(&self) -> bool {
        matches!(self.columns, Columns::Coefficients(_))
    }

    pub fn name(&self) -> Option<&'static str> {
        let has_keypoints = self.keypoints.is_some() || matches!(self.columns, Columns::Keypoints(_));
        (self.masks.is_some() || self.has_prototypes()).then_some("masks").or(has_keypoints.then_some("keypoints"))
    }

    /// `None` where `outputs` lack them.
    pub fn add(&self, mut finds: Vec<Find>, case: &Case, outputs: &Tensors) -> Option<Vec<Find>> {
        match &self.columns {
            Columns::Keypoints(width) => {
                finds
                    .iter_mut()
                    .for_each(|find| find.bounds.keypoints = points(&std::mem::take(&mut find.rest), *width));
            }
            Columns::Coefficients(name) => add_masks(&mut finds, outputs.get(name)?, case)?,
            Columns::Values => {}
        }
        if let Some(name) = &self.masks {
            let masks = outputs.get(name)?;
            let values = masks.to_f32s();
            let border = if are_shares(&values) { 0.5 } else { 0.0 };
            for find in &mut finds {
                find.mask = entry(masks, &values, find.row)?.iter().map(|&value| value > border).collect();
            }
        }
        if let Some(name) = &self.keypoints {
            let keypoints = outputs.get(name)?;
            let values = keypoints.to_f32s();
            for find in &mut finds {
                find.bounds.keypoints = points(entry(keypoints, &values, find.row)?, *keypoints.shape.last()?);
            }
        }
        Some(finds)
    }
}

/// One box's part of an output whose last two axes are its own.
fn entry<'a>(output: &Tensor, values: &'a [f32], row: usize) -> Option<&'a [f32]> {
    let size: usize = output.shape.iter().rev().take(2).product();
    values.get(row * size..(row + 1) * size)
}

fn points(values: &[f32], width: usize) -> Vec<[f32; 3]> {
    let point = |own: &[f32]| Some([own[0], *own.get(1)?, own.get(2).copied().unwrap_or(1.0)]);
    values.chunks(width.max(1)).filter_map(point).collect()
}

/// As Ultralytics makes them, inside their boxes.
fn add_masks(finds: &mut [Find], prototypes: &Tensor, case: &Case) -> Option<()> {
    let [1, _, height, width] = prototypes.shape[..] else { return None };
    let maps = prototypes.to_f32s();
    let frame = case.frame.unwrap_or([4 * height, 4 * width]);
    for find in finds {
        let weights = std::mem::take(&mut find.rest);
        let [left, top, right, bottom] = find.bounds.edges;
        let is_covered = |cell: usize| {
            let x = (cell % width * frame[1]) as f32 / width as f32;
            let y = (cell / width * frame[0]) as f32 / height as f32;
            let terms = weights.iter().zip(maps.iter().skip(cell).step_by(height * width));
            (left..right).contains(&x) && (top..bottom).contains(&y) && terms.map(|(a, b)| a * b).sum::<f32>() > 0.0
        };
        find.mask = (0..height * width).map(is_covered).collect();
    }
    Some(())
}

/// From 0 to 1, of whichever attachment agrees least.
pub fn likeness(source: &Find, build: &Find) -> f32 {
    let all = [mask_overlap(source, build), keypoint_similarity(source, build), of_values(&source.rest, &build.rest)];
    all.into_iter().map(|own| own.max(0.0)).fold(1.0, f32::min)
}

fn mask_overlap(source: &Find, build: &Find) -> f32 {
    let cells = || source.mask.iter().zip(&build.mask);
    let either = cells().filter(|(a, b)| **a || **b).count();
    if either == 0 { 1.0 } else { cells().filter(|(a, b)| **a && **b).count() as f32 / either as f32 }
}

/// COCO's measure, over the keypoints that either side sees.
fn keypoint_similarity(source: &Find, build: &Find) -> f32 {
    let [wanted, given] = [source, build].map(|find| &find.bounds.keypoints);
    let size = COVERED * area(source.bounds.edges) + 1e-7;
    let similarity = |(at, (a, b)): (usize, (&[f32; 3], &[f32; 3]))| {
        let sigma = if wanted.len() == 17 { f32::from(COCO_SIGMAS[at]) / 1000.0 } else { 1.0 / wanted.len() as f32 };
        let distance = (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2);
        let is_as_sure = (a[2] - b[2]).abs() <= LARGEST_CONFIDENCE_CHANGE;
        if is_as_sure { (-distance / (8.0 * sigma * sigma * size)).exp() } else { 0.0 }
    };
    let seen = wanted.iter().zip(given).enumerate().filter(|(_, (a, b))| a[2] > 0.5 || b[2] > 0.5);
    let each: Vec<f32> = seen.map(similarity).collect();
    if each.is_empty() { 1.0 } else { each.iter().sum::<f32>() / each.len() as f32 }
}

/// Their concordance. An angle may be near zero, so small values are held to the scale of 1.
fn of_values(source: &[f32], build: &[f32]) -> f32 {
    let pairs = || source.iter().zip(build);
    1.0 - pairs().map(|(a, b)| (a - b).powi(2)).sum::<f32>() / pairs().map(|(a, b)| a * a + b * b).sum::<f32>().max(1.0)
}
