//! One side's answer, in the model's own words and as shapes.

use std::collections::BTreeMap;

use contract::format::{first_few, number, percent};
use contract::protocol::review::{Answer, Figure};
use data::agreement::{BoundingBox, Entity, Prediction, Score};

use crate::dataset::Dataset;
use crate::drawing;
use crate::text::shortened;

const LINES_SHOWN: usize = 6;
const BOXES_DRAWN: usize = 40;

/// An embedding's words wait for the other examples.
pub fn describe(dataset: &Dataset, example: usize, score: &Score, side: usize, figure: Option<&Figure>) -> Answer {
    let class = |class: usize| dataset.companions.class(class);
    let likelihood = |&(at, share): &(usize, f32)| format!("{} {}", percent(share.into()), class(at));
    let fate = |is_matched: bool| if is_matched { "" } else { [" (lost)", " (gained)"][side] };
    let mut shapes = Vec::new();
    let mut lines: Vec<String> = match &score.predictions[side] {
        Prediction::Vector(_) => return Answer::default(),
        Prediction::Nothing => vec!["No answer".into()],
        Prediction::Classes(classes) => classes.iter().map(likelihood).chain(lead(classes)).collect(),
        Prediction::Labels(labels) => labels.iter().map(likelihood).collect(),
        Prediction::Scores(scores) => {
            let rank = score.ranks.map(|ranks| format!("Number {} for its query", ranks[side]));
            rank.into_iter().chain([format!("Score {}", numbers(scores))]).collect()
        }
        Prediction::Tokens(tokens, width) => vec![shortened(&spell(dataset, tokens, *width))],
        Prediction::Text(text) => vec![shortened(text)],
        Prediction::Values(output, values) => vec![format!("{output}: {}, …", numbers(values))],
        Prediction::Entities(entities) => {
            let others =
                if let Prediction::Entities(others) = &score.predictions[1 - side] { &others[..] } else { &[] };
            let line = |entity @ Entity { kind, tokens }: &Entity| {
                let text = dataset.texts().and_then(|texts| texts.span(example, tokens.clone()));
                let text = text.unwrap_or_else(|| format!("tokens {} to {}", tokens.start + 1, tokens.end));
                format!("{kind}: {text}{}", fate(others.contains(entity)))
            };
            let (matched, unmatched): (Vec<&Entity>, Vec<&Entity>) =
                entities.iter().partition(|own| others.contains(own));
            unmatched.into_iter().chain(matched).map(line).collect()
        }
        Prediction::Boxes(boxes) => {
            shapes = boxes.iter().take(BOXES_DRAWN).map(|found| drawing::outline(found, class(found.class))).collect();
            let line = |found: &BoundingBox| {
                format!("{} {}{}", percent(found.score.into()), class(found.class), fate(found.is_matched))
            };
            let (matched, unmatched): (Vec<&BoundingBox>, Vec<&BoundingBox>) =
                boxes.iter().partition(|found| found.is_matched);
            unmatched.into_iter().chain(matched).map(line).collect()
        }
        Prediction::Mask(mask) => {
            shapes = figure.map(|figure| drawing::mask(mask, figure)).unwrap_or_default();
            let mut areas: BTreeMap<u16, usize> = BTreeMap::new();
            let classes = mask.classes();
            classes.iter().filter(|&&class| class != 0).for_each(|&class| *areas.entry(class).or_default() += 1);
            let mut areas = Vec::from_iter(areas);
            areas.sort_by_key(|&(_, cells)| std::cmp::Reverse(cells));
            let line = |(at, cells): (u16, usize)| {
                format!("{} {}", percent(cells as f64 / classes.len() as f64), class(at.into()))
            };
            areas.into_iter().map(line).collect()
        }
    };
    lines.retain(|line| !line.trim().is_empty());
    let lines = if lines.is_empty() { vec!["Nothing found".into()] } else { first_few(lines, LINES_SHOWN) };
    Answer { lines, shapes, is_sound: false }
}

/// Two answers that both read as 100% can still differ in this.
fn lead(classes: &[(usize, f32)]) -> Option<String> {
    let [(_, first), (_, second), ..] = *classes else { return None };
    (first > 0.999 && second > 0.0).then(|| format!("Ahead by {} in logits", number((first / second).ln().into())))
}

/// A tensor's first values.
pub fn numbers(values: &[f32]) -> String {
    first_few(values.iter().map(|&value| number(value.into())), LINES_SHOWN).join(", ")
}

fn spell(dataset: &Dataset, tokens: &[usize], width: usize) -> String {
    let tags = || {
        (dataset.companions.classes.len() == width)
            .then(|| tokens.iter().map(|&tag| dataset.companions.class(tag)).collect())
    };
    let words = || dataset.texts()?.spell(tokens, width);
    let each: Vec<String> = tags().or_else(words).unwrap_or_else(|| tokens.iter().map(usize::to_string).collect());
    each.iter().map(|word| word.replace('\n', "⏎").trim().to_string()).collect::<Vec<_>>().join(" ")
}
