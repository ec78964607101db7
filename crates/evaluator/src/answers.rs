//! One side's answer, in the model's own words and as shapes.

use std::collections::BTreeMap;

use contract::format::{first_few, number, percent};
use contract::protocol::review::{Answer, Figure};
use data::agreement::{BoundingBox, Prediction};

use crate::dataset::Dataset;
use crate::drawing;
use crate::text::shortened;

const LINES_SHOWN: usize = 6;
const BOXES_DRAWN: usize = 40;

/// An embedding's words wait for the other examples.
pub fn describe(dataset: &Dataset, prediction: &Prediction, side: usize, figure: Option<&Figure>) -> Answer {
    let class = |class: usize| dataset.companions.class(class);
    let mut shapes = Vec::new();
    let mut lines: Vec<String> = match prediction {
        Prediction::Vector(_) => return Answer::default(),
        Prediction::Nothing => vec!["No answer".into()],
        Prediction::Classes(classes) => {
            classes.iter().map(|&(at, share)| format!("{} {}", percent(share.into()), class(at))).collect()
        }
        Prediction::Score(score) => vec![format!("Score {}", number((*score).into()))],
        Prediction::Tokens(tokens, width) => vec![shortened(&spell(dataset, tokens, *width))],
        Prediction::Values(output, values) => {
            vec![format!(
                "{output}: {}, …",
                values.iter().map(|&value| number(value.into())).collect::<Vec<_>>().join(", ")
            )]
        }
        Prediction::Boxes(boxes) => {
            shapes = boxes.iter().take(BOXES_DRAWN).map(|found| drawing::outline(found, class(found.class))).collect();
            let line = |found: &BoundingBox| {
                let fate = if found.is_matched { "" } else { [" (lost)", " (gained)"][side] };
                format!("{} {}{fate}", percent(found.score.into()), class(found.class))
            };
            let (matched, unmatched): (Vec<&BoundingBox>, Vec<&BoundingBox>) =
                boxes.iter().partition(|found| found.is_matched);
            unmatched.into_iter().chain(matched).map(line).collect()
        }
        Prediction::Mask(mask) => {
            shapes = figure.map(|figure| drawing::mask(mask, figure)).unwrap_or_default();
            let mut areas: BTreeMap<u16, usize> = BTreeMap::new();
            mask.classes.iter().filter(|&&class| class != 0).for_each(|&class| *areas.entry(class).or_default() += 1);
            let mut areas = Vec::from_iter(areas);
            areas.sort_by_key(|&(_, cells)| std::cmp::Reverse(cells));
            let line = |(at, cells): (u16, usize)| {
                format!("{} {}", percent(cells as f64 / mask.classes.len() as f64), class(at.into()))
            };
            areas.into_iter().map(line).collect()
        }
    };
    lines.retain(|line| !line.trim().is_empty());
    let lines = if lines.is_empty() { vec!["Nothing found".into()] } else { first_few(lines, LINES_SHOWN) };
    Answer { lines, shapes, is_sound: false }
}

/// What a CTC model's tokens spell, if it is one and its letters are known.
pub fn transcript(dataset: &Dataset, tokens: &[usize], width: usize) -> Option<String> {
    let letters = Some(&dataset.companions.letters)
        .filter(|letters| dataset.texts().is_none() && letters.len().abs_diff(width) <= 2)?;
    let runs = tokens.chunk_by(|a, b| a == b).filter_map(|run| letters.get(run[0]));
    Some(runs.map(String::as_str).collect::<String>().trim().into())
}

fn spell(dataset: &Dataset, tokens: &[usize], width: usize) -> String {
    let tags = || {
        (dataset.companions.classes.len() == width)
            .then(|| tokens.iter().map(|&tag| dataset.companions.class(tag)).collect())
    };
    let words = || dataset.texts()?.spell(tokens, width);
    let each: Vec<String> = tags().or_else(words).unwrap_or_else(|| tokens.iter().map(usize::to_string).collect());
    transcript(dataset, tokens, width).unwrap_or_else(|| {
        each.iter().map(|word| word.replace('\n', "⏎").trim().to_string()).collect::<Vec<_>>().join(" ")
    })
}
