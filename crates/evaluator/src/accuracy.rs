//! How often each side is right by the user's labels.

use std::collections::BTreeSet;

use contract::reports::Accuracy;
use data::agreement::{Prediction, Score, nearest};

use crate::answers::transcript;
use crate::dataset::Dataset;

/// How much of one example the source and the build got right, out of how much.
struct Correct {
    sides: [f64; 2],
    of: f64,
}

impl Correct {
    fn whole(is_right: [bool; 2]) -> Self {
        Self { sides: is_right.map(f64::from), of: 1.0 }
    }
}

/// Each example's part, and what counts as right.
type Measured = (Vec<Correct>, &'static str);

/// `labels` has one for each score. The error is a sentence for the report.
pub fn of(dataset: &Dataset, scores: &[&Score], labels: &[Option<&str>]) -> Result<Option<Accuracy>, &'static str> {
    let labelled: Vec<(&Score, &str)> =
        scores.iter().zip(labels).filter_map(|(score, label)| Some((*score, (*label)?))).collect();
    let Some((first, _)) = labelled.iter().find(|(score, _)| score.predictions[0] != Prediction::Nothing) else {
        return Ok(None);
    };
    let (parts, measure) = match &first.predictions[0] {
        Prediction::Vector(_) => by_neighbours(scores, labels),
        Prediction::Tokens(tokens, width) if transcript(dataset, tokens, *width).is_some() => {
            by_word_errors(dataset, &labelled)
        }
        Prediction::Score(_) => by_top_class(dataset, &labelled, Some(2))?,
        Prediction::Classes(_) | Prediction::Boxes(_) => {
            by_top_class(dataset, &labelled, first.classes.or(dataset.request.clues.classes))?
        }
        Prediction::Tokens(..) | Prediction::Mask(_) | Prediction::Values(..) | Prediction::Nothing => {
            return Err("The labels were not used, since this task's answers are neither classes nor transcripts.");
        }
    };
    let whole: f64 = parts.iter().map(|part| part.of).sum();
    let [source, build] = [0, 1].map(|side| (parts.iter().map(|part| part.sides[side]).sum::<f64>() / whole).max(0.0));
    Ok((whole > 0.0).then(|| Accuracy { labelled: parts.len(), source, build, measure: measure.into() }))
}

fn by_neighbours(scores: &[&Score], labels: &[Option<&str>]) -> Measured {
    let [of_source, of_build] = [0, 1].map(|side| nearest(scores, side));
    let labelled = of_source.into_iter().zip(of_build).zip(labels).filter(|(_, label)| label.is_some());
    let parts = labelled.map(|((of_source, of_build), label)| {
        Correct::whole([of_source, of_build].map(|nearest| nearest.is_some_and(|(other, _)| labels[other] == *label)))
    });
    (parts.collect(), "the nearest other example has the same label")
}

fn by_word_errors(dataset: &Dataset, labelled: &[(&Score, &str)]) -> Measured {
    let part = |&(score, label): &(&Score, &str)| {
        let wanted = words(label);
        let errors = |prediction: &Prediction| {
            let text = if let Prediction::Tokens(tokens, width) = prediction {
                transcript(dataset, tokens, *width)
            } else {
                None
            };
            strsim::generic_levenshtein(&wanted, &words(&text.unwrap_or_default()))
        };
        let of = wanted.len() as f64;
        Correct { sides: score.predictions.each_ref().map(|prediction| of - errors(prediction) as f64), of }
    };
    (labelled.iter().map(part).collect(), "1 − the word error rate")
}

/// `count` is how many classes the model has.
fn by_top_class(
    dataset: &Dataset,
    labelled: &[(&Score, &str)],
    count: Option<usize>,
) -> Result<Measured, &'static str> {
    let names: BTreeSet<&str> = labelled.iter().map(|&(_, label)| label).collect();
    let (classes, measure) = classes_of(&names, &dataset.companions.classes, count).ok_or(UNMATCHED)?;
    let part = |&(score, label): &(&Score, &str)| {
        let wanted = &classes[names.iter().position(|name| *name == label)?];
        let is_right = |prediction: &Prediction| top_class(prediction).is_some_and(|class| wanted.contains(&class));
        (!wanted.is_empty()).then(|| Correct::whole(score.predictions.each_ref().map(is_right)))
    };
    Ok((labelled.iter().filter_map(part).collect(), measure))
}

const UNMATCHED: &str = "The labels were not used, since they are neither the names nor the numbers of the model's \
                         classes. Add its config.json, or a labels.txt with a class on each line.";

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn top_class(prediction: &Prediction) -> Option<usize> {
    match prediction {
        Prediction::Classes(classes) => Some(classes.first()?.0),
        Prediction::Boxes(boxes) => Some(boxes.first()?.class),
        Prediction::Score(logit) => Some(usize::from(*logit > 0.0)),
        Prediction::Nothing
        | Prediction::Vector(_)
        | Prediction::Tokens(..)
        | Prediction::Mask(_)
        | Prediction::Values(..) => None,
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
