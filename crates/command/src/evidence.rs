//! What stands behind an agreement: the task's other figures, what was guessed, and the worst examples.

use contract::protocol::review::Entry;
use contract::reports::{Outcome, format_agreement};
use contract::settings::Runtime;
use results::quality;

use crate::document::{Block, Tone};
use crate::render::mark;

/// Of the run that the gates are about. In a search, that is `runtime`'s winner.
pub(crate) fn of(outcome: &Outcome, runtime: Option<Runtime>, worst: &[Entry], quotes_examples: bool) -> Vec<Block> {
    let Some((cell, report)) = outcome.gated(runtime) else { return Vec::new() };
    let guessed = |what: String| Block::Flagged("Guessed", Tone::Doubtful, what);
    let sizes = Some(report.inputs.guesses()).filter(|sizes| !sizes.is_empty() && !report.simulated);
    let mut blocks = Vec::new();
    // A source agrees with itself, but its accuracy is news.
    if let Some(found) = report.quality.as_ref().filter(|found| !found.is_source || found.accuracy.is_some()) {
        let whose = outcome.sweep().zip(cell).map(|(sweep, cell)| format!(" of {}", mark(sweep, cell)));
        blocks.push(Block::Heading(format!("Agreement{} with the source", whose.unwrap_or_default())));
        blocks.push(Block::Facts(quality::facts(found)));
        blocks.extend(found.notes.iter().cloned().map(Block::Line));
    }
    blocks.extend(sizes.map(|sizes| guessed(format!("The sizes {}.", sizes.join(", ")))));
    let recipe =
        report.quality.as_ref().filter(|found| found.is_guessed).and_then(|found| found.preprocessing.as_ref());
    blocks.extend(recipe.map(|words| guessed(format!("The preprocessing. {words}."))));
    blocks.extend((!worst.is_empty()).then(|| Block::Heading("Worst examples".into())));
    if quotes_examples {
        blocks.extend(worst.iter().flat_map(example));
    } else {
        blocks.extend(
            worst.iter().map(|entry| Block::Line(format!("{}  Example {}", figure(entry.agreement), entry.index + 1))),
        );
        blocks.extend(
            (!worst.is_empty())
                .then(|| Block::Line("With --report-text, this file has their names and answers too.".into())),
        );
    }
    blocks
}

fn example(Entry { name, label, agreement, fed, answers, .. }: &Entry) -> [Block; 2] {
    let [source, build] = answers.each_ref().map(|answer| Some(answer.lines.join("; ")).filter(|own| !own.is_empty()));
    let text = fed.text.as_ref().map(|text| text.replace('\n', " ||| "));
    let facts = [("Text", text), ("Label", label.clone()), ("Source", source), ("Build", build)];
    [
        Block::Line(format!("{}  {name}", figure(*agreement))),
        Block::Details(facts.into_iter().filter_map(|(title, value)| Some((title, value?))).collect()),
    ]
}

fn figure(agreement: Option<f64>) -> String {
    agreement.map_or("–".into(), format_agreement)
}
