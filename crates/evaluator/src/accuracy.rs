//! How often each side is right by the user's labels.

use std::collections::BTreeSet;

use contract::reports::Accuracy;
use data::agreement::{Prediction, Score, nearest};

use crate::answers::transcript;
use crate::dataset::Dataset;

/// `labels` has one for each mark. The error is a sentence for the report.
pub fn of(dataset: &Dataset, marks: &[&Score], labels: &[Option<&str>]) -> Result<Option<Accuracy>, &'static str> {
    let labelled =
        || marks.iter().zip(labels).enumerate().filter_map(|(at, (mark, label))| Some((at, *mark, (*label)?)));
    let Some((_, first, _)) = labelled().find(|(_, mark, _)| mark.predictions[0] != Prediction::Nothing) else {
        return Ok(None);
    };
    // For each example: how much each side got right, out of how much.
    let (scores, measure): (Vec<([f64; 2], f64)>, &str) = match &first.predictions[0] {
        Prediction::Vector(_) => {
            let neighbours = [0, 1].map(|side| nearest(marks, side));
            let score = |(at, _, label): (usize, &Score, &str)| {
                let is_right =
                    |side: usize| neighbours[side][at].is_some_and(|(other, _)| labels[other] == Some(label));
                (at < neighbours[0].len()).then(|| ([0, 1].map(|side| f64::from(is_right(side))), 1.0))
            };
            (labelled().filter_map(score).collect(), "the nearest other example has the same label")
        }
        Prediction::Tokens(tokens, width) if transcript(dataset, tokens, *width).is_some() => {
            let score = |(_, mark, label): (usize, &Score, &str)| {
                let wanted = words(label);
                let errors = |predictions: &Prediction| {
                    let heard = if let Prediction::Tokens(tokens, width) = predictions {
                        transcript(dataset, tokens, *width)
                    } else {
                        None
                    };
                    strsim::generic_levenshtein(&wanted, &words(&heard.unwrap_or_default()))
                };
                (
                    mark.predictions.each_ref().map(|predictions| wanted.len() as f64 - errors(predictions) as f64),
                    wanted.len() as f64,
                )
            };
            (labelled().map(score).collect(), "1 − the word error rate")
        }
        Prediction::Classes(_) | Prediction::Score(_) | Prediction::Boxes(_) => {
            let names: BTreeSet<&str> = labelled().map(|(.., label)| label).collect();
            let count = if matches!(first.predictions[0], Prediction::Score(_)) {
                Some(2)
            } else {
                first.classes.or(dataset.request.clues.classes)
            };
            let (classes, measure) = classes_of(&names, &dataset.companions.classes, count).ok_or(UNMATCHED)?;
            let score = |(_, mark, label): (usize, &Score, &str)| {
                let wanted = &classes[names.iter().position(|name| *name == label)?];
                let is_right =
                    |predictions: &Prediction| top_class(predictions).is_some_and(|class| wanted.contains(&class));
                (!wanted.is_empty())
                    .then(|| (mark.predictions.each_ref().map(|predictions| f64::from(is_right(predictions))), 1.0))
            };
            (labelled().filter_map(score).collect(), measure)
        }
        _ => return Err("The labels were not used, since this task's answers are neither classes nor transcripts."),
    };
    let whole: f64 = scores.iter().map(|score| score.1).sum();
    let [source, build] = [0, 1].map(|side| (scores.iter().map(|score| score.0[side]).sum::<f64>() / whole).max(0.0));
    Ok((whole > 0.0).then(|| Accuracy { labelled: scores.len(), source, build, measure: measure.into() }))
}

const UNMATCHED: &str = "The labels were not used, since they are neither the names nor the numbers of the model's \
                         classes. Add its config.json, or a labels.txt with a class on each line.";

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn top_class(predictions: &Prediction) -> Option<usize> {
    match predictions {
        Prediction::Classes(classes) => Some(classes.first()?.0),
        Prediction::Boxes(boxes) => Some(boxes.first()?.class),
        Prediction::Score(logit) => Some(usize::from(*logit > 0.0)),
        _ => None,
    }
}

/// For each label, the classes that it may mean, and how they were matched.
fn classes_of(
    labels: &BTreeSet<&str>,
    names: &[String],
    count: Option<usize>,
) -> Option<(Vec<Vec<usize>>, &'static str)> {
    // ImageNet's names list synonyms, and some lists start each with its WordNet id.
    let aliases = |name: &String| {
        let id = name
            .split_once(' ')
            .filter(|(id, _)| id.len() == 9 && id[id.ceil_char_boundary(1)..].parse::<u32>().is_ok());
        let rest = id.map_or(name.as_str(), |(_, rest)| rest);
        rest.split(',').chain([name.as_str()]).chain(id.map(|(id, _)| id)).map(words).collect::<Vec<_>>()
    };
    let aliases: Vec<Vec<Vec<String>>> = names.iter().map(aliases).collect();
    let by_name = |label: &&str| {
        let label = words(label);
        (0..names.len()).filter(|&class| aliases[class].contains(&label)).collect::<Vec<_>>()
    };
    let named: Vec<Vec<usize>> = labels.iter().map(by_name).collect();
    if named.iter().any(|classes| !classes.is_empty()) {
        return Some((named, "the top class has the label's name"));
    }
    let is_class =
        |number: &f64| number.fract() == 0.0 && (0.0..count.map_or(f64::MAX, |count| count as f64)).contains(number);
    let numbers =
        labels.iter().map(|label| Some(vec![label.parse().ok().filter(is_class)? as usize])).collect::<Option<_>>();
    let in_order = || (count == Some(labels.len())).then(|| (0..labels.len()).map(|class| vec![class]).collect());
    let numbers = numbers.map(|classes| (classes, "the top class has the label's number"));
    numbers.or_else(|| Some((in_order()?, "the top class is the label's place in alphabetical order")))
}
