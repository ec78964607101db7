//! How detectors lay their boxes out, and how each layout is read.

use tensor::{Tensor, Tensors, top};

use super::attachments::prototypes;
use super::boxes::{self, Find};
use crate::agreement::candidates::{Candidates, names_features};
use crate::agreement::math::{are_shares, is_distribution, sigmoid, softmax};
use crate::agreement::padding::Case;
use crate::agreement::score::BoundingBox;
use crate::agreement::scorer::Evidence;
use crate::inputs::mentions;

/// The defaults of Ultralytics, and of the Transformers pipeline.
const LEAST_YOLO_SCORE: f32 = 0.25;
const LEAST_SCORE: f32 = 0.5;
const STRIDES: [usize; 4] = [8, 16, 32, 64];
/// Those that score each class by itself, and so have no class for "nothing".
const WITH_SIGMOID: [&str; 8] = ["rt_detr", "rtdetr", "conditional", "deformable", "dab", "fine", "owl", "grounding"];

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// DETR: logits for each query, and its box's centre and size as shares of the image.
    Queries { logits: String, boxes: String, has_sigmoid: bool },
    /// YOLO: for each anchor a centre, a size, perhaps a score for there being anything, and one for each class.
    Anchors { output: String, is_transposed: bool, has_objectness: bool, classes: usize, coding: Coding },
    /// After suppression: a box, a score and a class at the start of each row. The box is its corners, unless it
    /// `is_centred`, as RT-DETR's centre and size are.
    Rows { output: String, is_centred: bool },
    /// Corners in one output, their scores in another or in a fifth column, and perhaps their classes.
    Apart { boxes: String, scores: Option<String>, labels: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    /// In pixels, from as many anchors as the image has cells.
    OfCells,
    /// YOLOX: from the anchor's cell, in strides, with the size's logarithm.
    Offsets,
    /// In shares of the image, from queries that each find another thing.
    OfQueries,
    /// Nothing but the task says that these are boxes.
    Unproven,
}

/// The column, row and stride of each cell of the first `levels` maps.
fn cells([height, width]: [usize; 2], levels: usize) -> impl Iterator<Item = [f32; 3]> {
    STRIDES.into_iter().take(levels).flat_map(move |stride| {
        let columns = width.div_ceil(stride);
        (0..height.div_ceil(stride) * columns).map(move |at| [at % columns, at / columns, stride].map(|n| n as f32))
    })
}

/// The rows and columns of an output that is a table, with or without a batch of one.
fn table(output: &Tensor) -> Option<(usize, usize)> {
    if let [1, rows, columns] | [rows, columns] = output.shape[..] { Some((rows, columns)) } else { None }
}

impl Layout {
    pub fn of(candidates: &Candidates) -> Option<Self> {
        let Candidates { clues, outputs, .. } = candidates;
        let find = |words: &[&str], fits: &dyn Fn(&Tensor) -> bool| {
            outputs.iter().find(|(name, output)| mentions(name, words) && fits(output)).map(|(name, _)| name.clone())
        };
        let Some(boxes) = find(&["box", "dets"], &|output| matches!(table(output), Some((_, 4 | 5)))) else {
            let of_table = |(name, output): (&String, &Tensor)| {
                Self::of_rows(candidates, name, output).or_else(|| Self::of_anchors(candidates, name, output))
            };
            return outputs.iter().filter(|(_, output)| output.dtype.is_float()).find_map(of_table);
        };
        let (rows, columns) = table(&outputs[&boxes])?;
        if let Some(logits) = find(&["logit"], &|output| table(output).is_some_and(|(own, _)| own == rows)) {
            let by_count = clues.classes.is_some() && clues.classes == outputs[&logits].shape.last().copied();
            return Some(Self::Queries { logits, boxes, has_sigmoid: by_count || candidates.says(&WITH_SIGMOID) });
        }
        let scores = find(&["score", "conf", "prob"], &|output| output.dtype.is_float());
        let labels =
            find(&["label", "class"], &|output| output.len() == rows).filter(|name| Some(name) != scores.as_ref());
        (scores.is_some() || columns == 5).then_some(Self::Apart { boxes, scores, labels })
    }

    fn of_rows(candidates: &Candidates, name: &str, output: &Tensor) -> Option<Self> {
        let (rows, columns) = table(output).filter(|&(_, columns)| columns >= 6)?;
        let is_cell_count = |count: usize| is_cell_count(candidates.case, count);
        let is_gridded = is_cell_count(rows) || (columns > 6 && (is_cell_count(columns) || is_cell_count(rows / 3)));
        let values = output.to_f32s();
        let has_class = |row: &[f32]| row[5] >= 0.0 && row[5].fract() == 0.0 && are_shares(&row[4..5]);
        // One vector of logits or features may have a zero in the class's place.
        let is_vector = rows == 1 && (columns > 6 || mentions(name, &["logit"]));
        (!is_gridded && !is_vector && values.chunks(columns).all(has_class)).then_some(())?;
        let is_no_corner = |row: &[f32]| row[4] > 0.0 && (row[2] < row[0] || row[3] < row[1]);
        let are_of_image = values.chunks(columns).all(|row| are_shares(&row[..4]));
        let is_centred =
            candidates.says(&["rtdetr", "obb"]) || (are_of_image && values.chunks(columns).any(is_no_corner));
        Some(Self::Rows { output: name.into(), is_centred })
    }

    fn of_anchors(candidates: &Candidates, name: &str, output: &Tensor) -> Option<Self> {
        let (rows, columns) = table(output).filter(|_| output.shape.len() == 3)?;
        let values = output.to_f32s();
        let stated = candidates.clues.classes;
        let is_cell_count = |count: usize| is_cell_count(candidates.case, count);
        let has_queries = candidates.says(&["rtdetr"]);
        let has_three_anchors = rows % 3 == 0 && is_cell_count(rows / 3);
        let is_transposed =
            !has_queries && !is_cell_count(rows) && !has_three_anchors && (is_cell_count(columns) || rows < columns);
        let (anchors, width) = if is_transposed { (columns, rows) } else { (rows, columns) };
        let is_gridded = !has_queries && (is_cell_count(anchors) || has_three_anchors);
        // Masks' coefficients or keypoints may follow the classes.
        let coefficients = prototypes(candidates).map_or(0, |(_, count)| count);
        let has_objectness = !is_transposed
            && !has_queries
            && stated.map_or(is_gridded, |classes| [5, 5 + coefficients].map(|rest| rest + classes).contains(&width));
        let first = 4 + usize::from(has_objectness);
        let room = width.checked_sub(first).filter(|&room| room > 0)?;
        let holds_scores = |column: &usize| {
            let at = |anchor: usize| if is_transposed { column * anchors + anchor } else { anchor * width + column };
            (0..anchors).all(|anchor| are_shares(&values[at(anchor)..][..1]))
        };
        let by_values = (first..width).take_while(holds_scores).count();
        let fits = |classes: &usize| (1..=room).contains(classes);
        let classes = stated.filter(fits).or(Some(by_values).filter(fits)).unwrap_or(room);
        let is_small = || values.iter().step_by(width).all(|x| x.abs() < 2.0 * STRIDES[0] as f32);
        let coding = match is_gridded {
            true if has_objectness && !has_three_anchors && is_small() => Coding::Offsets,
            true => Coding::OfCells,
            false if has_queries => Coding::OfQueries,
            false => Coding::Unproven,
        };
        Some(Self::Anchors { output: name.into(), is_transposed, has_objectness, classes, coding })
    }

    pub fn evidence(&self, candidates: &Candidates) -> Evidence {
        match self {
            Self::Queries { .. } | Self::Apart { .. } => Evidence::Certain,
            Self::Anchors { coding, .. } => Evidence::likely_if(*coding != Coding::Unproven),
            Self::Rows { output, .. } => {
                let is_of_image = candidates.case.frame.is_some() && !names_features(output);
                Evidence::likely_if(is_of_image || self.extent(candidates.outputs).1 == 0)
            }
        }
    }

    /// How many boxes `outputs` have room for, and how many columns follow each one's classes.
    pub fn extent(&self, outputs: &Tensors) -> (usize, usize) {
        let (rows, columns) = table(&outputs[&self.outputs()[0]]).unwrap_or_default();
        match *self {
            Self::Queries { .. } | Self::Apart { .. } => (rows, 0),
            Self::Rows { .. } => (rows, columns - 6),
            Self::Anchors { is_transposed, has_objectness, classes, .. } => {
                let (anchors, width) = if is_transposed { (columns, rows) } else { (rows, columns) };
                (anchors, width - 4 - usize::from(has_objectness) - classes)
            }
        }
    }

    pub fn outputs(&self) -> Vec<String> {
        match self.clone() {
            Self::Queries { logits, boxes, .. } => vec![logits, boxes],
            Self::Anchors { output, .. } | Self::Rows { output, .. } => vec![output],
            Self::Apart { boxes, scores, labels } => [Some(boxes), scores, labels].into_iter().flatten().collect(),
        }
    }

    /// `None` where `outputs` are not in this layout.
    pub fn read(&self, case: &Case, outputs: &Tensors) -> Option<Vec<Find>> {
        let rows_of = |name: &String| Some((outputs.get(name)?.to_f32s(), table(outputs.get(name)?)?));
        let mut all = Vec::new();
        let mut add = |row: usize, class: usize, score: f32, edges: [f32; 4], rest: &[f32]| {
            let bounds = BoundingBox { class, score, edges, ..BoundingBox::default() };
            all.push(Find { bounds, row, rest: rest.into(), mask: Vec::new() });
        };
        let mut suppresses = false;
        match self {
            Self::Queries { logits, boxes, has_sigmoid } => {
                let (logits, (_, classes)) = rows_of(logits)?;
                let (boxes, _) = rows_of(boxes)?;
                for (at, (logits, &place)) in logits.chunks(classes.max(1)).zip(boxes.as_chunks().0).enumerate() {
                    let mut scores =
                        if *has_sigmoid { logits.iter().copied().map(sigmoid).collect() } else { softmax(logits) };
                    scores.truncate(classes - usize::from(!has_sigmoid));
                    if let Some(class) = top(&scores).filter(|&class| scores[class] > LEAST_SCORE) {
                        add(at, class, scores[class], corners(place), &[]);
                    }
                }
            }
            &Self::Anchors { ref output, is_transposed, has_objectness, classes, coding } => {
                let (values, (rows, columns)) = rows_of(output)?;
                let (anchors, width) = if is_transposed { (columns, rows) } else { (rows, columns) };
                let first_class = Some(4 + usize::from(has_objectness)).filter(|first| first + classes <= width)?;
                let mut cells = cells(case.frame.unwrap_or_default(), STRIDES.len());
                let mut row = Vec::new();
                for anchor in 0..anchors {
                    row.clear();
                    row.extend(
                        (0..width)
                            .map(|at| values[if is_transposed { at * anchors + anchor } else { anchor * width + at }]),
                    );
                    let mut place = [row[0], row[1], row[2], row[3]];
                    if let (Coding::Offsets, Some([x, y, stride])) = (coding, cells.next()) {
                        place = [place[0] + x, place[1] + y, place[2].exp(), place[3].exp()].map(|n| n * stride);
                    }
                    let Some(class) = top(&row[first_class..][..classes]) else { continue };
                    let score = row[first_class + class] * if has_objectness { row[4] } else { 1.0 };
                    if score > LEAST_YOLO_SCORE {
                        add(anchor, class, score, corners(place), &row[first_class + classes..]);
                    }
                }
                suppresses = coding != Coding::OfQueries;
            }
            Self::Rows { output, is_centred } => {
                let (values, (_, columns)) = rows_of(output).filter(|(_, (_, columns))| *columns >= 6)?;
                for (at, row) in values.chunks(columns).enumerate().filter(|(_, row)| row[4] > LEAST_YOLO_SCORE) {
                    let place = [row[0], row[1], row[2], row[3]];
                    add(at, row[5] as usize, row[4], if *is_centred { corners(place) } else { place }, &row[6..]);
                }
            }
            Self::Apart { boxes: name, scores, labels } => {
                let (boxes, (rows, columns)) = rows_of(name).filter(|(_, (_, columns))| *columns >= 4)?;
                let fifths = || boxes.iter().skip(4).step_by(columns).copied().collect();
                let scores: Vec<f32> =
                    scores.as_ref().map_or_else(|| Some(fifths()), |name| Some(outputs.get(name)?.to_f32s()))?;
                let labels =
                    labels.as_ref().and_then(|name| outputs.get(name)).map(Tensor::to_f32s).unwrap_or_default();
                let each = (scores.len() / rows.max(1)).max(1);
                let are_logits = !are_shares(&scores);
                for (at, (place, scores)) in boxes.chunks(columns).zip(scores.chunks(each)).enumerate() {
                    // Classes that share out a whole start with the background.
                    let first = usize::from(is_distribution(scores));
                    let Some(best) = top(&scores[first..]).map(|best| best + first) else { continue };
                    let score = if are_logits { sigmoid(scores[best]) } else { scores[best] };
                    // TensorFlow's detectors put y before x.
                    let order = if name.starts_with("detection_boxes") { [1, 0, 3, 2] } else { [0, 1, 2, 3] };
                    if score > LEAST_SCORE {
                        add(
                            at,
                            labels.get(at).map_or(best, |&label| label as usize),
                            score,
                            order.map(|at| place[at]),
                            &[],
                        );
                    }
                }
                suppresses = labels.is_empty();
            }
        }
        all.retain(|find| find.bounds.edges.iter().all(|edge| edge.is_finite()));
        let are_of_image = matches!(self, Self::Queries { .. })
            || all.iter().flat_map(|find| find.bounds.edges).all(|edge| edge < 2.0);
        if let (true, Some([height, width])) = (are_of_image, case.frame.map(|frame| frame.map(|side| side as f32))) {
            for Find { bounds, .. } in &mut all {
                bounds.edges = std::array::from_fn(|at| bounds.edges[at] * [width, height][at % 2]);
            }
        }
        Some(boxes::best(all, suppresses))
    }
}

fn is_cell_count(case: &Case, count: usize) -> bool {
    case.frame.is_some_and(|frame| (3..=4).any(|levels| cells(frame, levels).count() == count))
}

fn corners([x, y, width, height]: [f32; 4]) -> [f32; 4] {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}
