//! How often each side is right by the user's labels.

use std::collections::{BTreeMap, BTreeSet};

use contract::reports::Accuracy;
use contract::settings::Task;
use data::agreement::{Prediction, Score, concordance, nearest, probabilities, word_errors};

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

/// The names of a model's classes, and how many it has.
#[derive(Default)]
pub struct Classes<'a> {
    pub names: &'a [String],
    pub count: Option<usize>,
}

/// `labels` has one for each score. The error is a sentence for the report.
pub fn of(
    task: Task,
    classes: Classes,
    scores: &[Score],
    labels: &[Option<&str>],
) -> Result<Option<Accuracy>, &'static str> {
    let labelled: Vec<(&Score, &str)> =
        scores.iter().zip(labels).filter_map(|(score, label)| Some((score, (*label)?))).collect();
    let Some((first, _)) = labelled.iter().find(|(score, _)| score.predictions[0] != Prediction::Nothing) else {
        return Ok(None);
    };
    let classes = Classes { count: first.classes.or(classes.count), ..classes };
    let (parts, measure) = match (task, &first.predictions[0]) {
        (Task::Embedding, _) => by_neighbours(scores, labels),
        (Task::Transcript, _) => by_word_errors(&labelled),
        (Task::Ranking, _) => by_top_hit(&labelled)?,
        (Task::Regression, _) => return by_concordance(&labelled).map(Some),
        (Task::MultiLabel, _) => by_label_sets(&labelled, classes)?,
        (Task::Classification, Prediction::Scores(_)) => {
            by_top_class(&labelled, Classes { count: Some(2), ..classes })?
        }
        (Task::Classification | Task::Detection, _) => by_top_class(&labelled, classes)?,
        (Task::Auto | Task::Tokens | Task::Entities | Task::Segmentation | Task::Tensor, _) => {
            return Err("The labels were not used, since this task's answers are no classes, scores or transcripts.");
        }
    };
    let whole: f64 = parts.iter().map(|part| part.of).sum();
    let shares = [0, 1].map(|side| parts.iter().map(|part| part.sides[side]).sum::<f64>() / whole);
    let [source, build] = shares.map(|share| share.max(0.0));
    let word_error_rates = (task == Task::Transcript).then(|| shares.map(|share| 1.0 - share));
    Ok((whole > 0.0).then(|| Accuracy {
        labelled: parts.len(),
        source,
        build,
        measure: measure.into(),
        word_error_rates,
    }))
}

fn by_neighbours(scores: &[Score], labels: &[Option<&str>]) -> Measured {
    let [of_source, of_build] = [0, 1].map(|side| nearest(scores, side));
    let labelled = of_source.into_iter().zip(of_build).zip(labels).filter(|(_, label)| label.is_some());
    let parts = labelled.map(|((of_source, of_build), label)| {
        Correct::whole([of_source, of_build].map(|nearest| nearest.is_some_and(|(other, _)| labels[other] == *label)))
    });
    (parts.collect(), "the nearest other example has the same label")
}

fn by_word_errors(labelled: &[(&Score, &str)]) -> Measured {
    let part = |&(score, label): &(&Score, &str)| {
        let errors = |own: &Prediction| word_errors(label, if let Prediction::Text(text) = own { text } else { "" });
        let sides = score.predictions.each_ref().map(errors);
        Correct { sides: sides.map(|(errors, words)| words as f64 - errors as f64), of: sides[0].1 as f64 }
    };
    (labelled.iter().map(part).collect(), "1 − the word error rate")
}

fn only_score(prediction: &Prediction) -> Option<f32> {
    if let Prediction::Scores(scores) = prediction { Some(scores[0]).filter(|_| scores.len() == 1) } else { None }
}

fn as_numbers(labelled: &[(&Score, &str)]) -> Result<Vec<f64>, &'static str> {
    let numbers = labelled.iter().map(|(_, label)| label.parse().ok().filter(|number: &f64| number.is_finite()));
    let has_one_score = labelled.iter().any(|(score, _)| only_score(&score.predictions[0]).is_some());
    numbers.collect::<Option<_>>().filter(|_| has_one_score).ok_or(NO_NUMBERS)
}

fn by_concordance(labelled: &[(&Score, &str)]) -> Result<Accuracy, &'static str> {
    let wanted = as_numbers(labelled)?;
    let [source, build] = [0, 1].map(|side| {
        let pair = |((score, _), &wanted): (&(&Score, &str), &f64)| {
            Some([wanted, only_score(&score.predictions[side])?.into()])
        };
        let pairs: Option<Vec<[f64; 2]>> = labelled.iter().zip(&wanted).map(pair).collect();
        pairs.and_then(|pairs| concordance(&pairs)).unwrap_or_default().max(0.0)
    });
    let measure = "the score's concordance with the label".into();
    Ok(Accuracy { labelled: wanted.len(), source, build, measure, word_error_rates: None })
}

fn by_top_hit(labelled: &[(&Score, &str)]) -> Result<Measured, &'static str> {
    let mut queries: BTreeMap<usize, Vec<(&Score, f64)>> = BTreeMap::new();
    for (&(score, _), relevance) in labelled.iter().zip(as_numbers(labelled)?) {
        queries.entry(score.query).or_default().push((score, relevance));
    }
    let part = |passages: Vec<(&Score, f64)>| {
        Correct::whole([0, 1].map(|side| {
            let scored =
                passages.iter().filter_map(|&(own, relevance)| Some((only_score(&own.predictions[side])?, relevance)));
            let top = scored.max_by(|a, b| a.0.total_cmp(&b.0));
            top.is_some_and(|(_, top)| passages.iter().all(|&(_, relevance)| relevance <= top))
        }))
    };
    Ok((queries.into_values().map(part).collect(), "a query's top hit has its highest label"))
}

fn by_label_sets(labelled: &[(&Score, &str)], classes: Classes) -> Result<Measured, &'static str> {
    fn each(label: &str) -> impl Iterator<Item = &str> {
        label.split([',', ';', '|']).map(|own| own.trim_matches([' ', '[', ']', '"'])).filter(|own| !own.is_empty())
    }
    let names: BTreeSet<&str> = labelled.iter().flat_map(|&(_, label)| each(label)).collect();
    let (meant, matched_by) = classes_of(&names, classes.names, classes.count).ok_or(UNMATCHED)?;
    let meant: BTreeMap<&str, Vec<usize>> = names.into_iter().zip(meant).collect();
    let part = |&(score, label): &(&Score, &str)| {
        let wanted: BTreeSet<usize> = each(label).map(|name| meant[name].first().copied()).collect::<Option<_>>()?;
        let is_right = |own: &Prediction| matches!(own, Prediction::Labels(given) if wanted == given.iter().map(|own| own.0).collect());
        Some(Correct::whole(score.predictions.each_ref().map(is_right)))
    };
    let parts = confirmed(labelled.iter().filter_map(part).collect(), matched_by, meant.len())?;
    Ok((parts, "it gives all of the labels, and no other"))
}

fn by_top_class(labelled: &[(&Score, &str)], classes: Classes) -> Result<Measured, &'static str> {
    let names: BTreeSet<&str> = labelled.iter().map(|&(_, label)| label).collect();
    let lone_scores: Vec<f32> = labelled.iter().filter_map(|(score, _)| only_score(&score.predictions[0])).collect();
    // One score has one name, which is that of neither side.
    let known = if lone_scores.is_empty() || classes.names.len() == 2 { classes.names } else { &[] };
    let (classes, measure) = classes_of(&names, known, classes.count).ok_or(UNMATCHED)?;
    let probability = probabilities(&lone_scores);
    let top_class = |prediction: &Prediction| match prediction {
        Prediction::Classes(classes) => Some(classes.first()?.0),
        Prediction::Boxes(boxes) => Some(boxes.first()?.class),
        _ => Some(usize::from(probability(only_score(prediction)?) > 0.5)),
    };
    let part = |&(score, label): &(&Score, &str)| {
        let wanted = &classes[names.iter().position(|name| *name == label)?];
        let is_right = |prediction: &Prediction| top_class(prediction).is_some_and(|class| wanted.contains(&class));
        (!wanted.is_empty()).then(|| Correct::whole(score.predictions.each_ref().map(is_right)))
    };
    Ok((confirmed(labelled.iter().filter_map(part).collect(), measure, names.len())?, measure))
}

/// Labels that were matched by their order alone count only if the source does well by them. In the wrong order, a
/// ruined build would seem the better one.
fn confirmed(parts: Vec<Correct>, matched_by: &str, labels: usize) -> Result<Vec<Correct>, &'static str> {
    let right: f64 = parts.iter().map(|part| part.sides[0]).sum();
    let is_near_chance = right * (labels as f64) < 1.5 * parts.len() as f64;
    if matched_by == IN_ORDER && is_near_chance { Err(UNMATCHED) } else { Ok(parts) }
}

const IN_ORDER: &str = "the top class is the label's place in alphabetical order";
const NO_NUMBERS: &str = "The labels were not used, since they and the model's answer are not one number each.";
const UNMATCHED: &str = "The labels were not used, since they are neither the names nor the numbers of the model's \
                         classes. Use those, and if it has no names, add its config.json or a labels.txt with a class on each line.";

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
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
    numbers.or_else(|| Some((in_order()?, IN_ORDER)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_of_labels_are_matched_by_their_order_only_if_the_source_bears_it_out() {
        let scores = [0, 1].map(|class| {
            let mut score = Score::default();
            score.predictions = [0, 1].map(|_| Prediction::Labels(vec![(class, 0.9)]));
            score
        });
        let accuracy = |labels: [&str; 2]| {
            let found = of(Task::MultiLabel, Classes { names: &[], count: Some(2) }, &scores, &labels.map(Some));
            found.map(|found| found.unwrap().source)
        };
        assert_eq!([accuracy(["a", "b"]), accuracy(["b", "a"])], [Ok(1.0), Err(UNMATCHED)]);
    }
}
