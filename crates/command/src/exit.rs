//! From what the browsers answered to what is printed and written, and the exit code.

use std::fmt::Display;

use contract::format::first_few;
use contract::protocol::command::{JobOutput, JobResult};
use contract::reports::Outcome;
use contract::settings::Artifact;
use results::devices::Grid;
use results::modules::Profile;
use results::{decision, runs, sweep, table};
use serde::{Deserialize, Serialize};

use crate::document::{Block, Colours, Tone, to_markdown, to_text, visible_lines};
use crate::flags::Format;
use crate::invocation::{Action, Invocation};
use crate::{evidence, remedies, render};

/// Of the examples that were left out.
const MOST_NAMED: usize = 20;

/// The graver, the higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    NotPassed = 1,
    Misused = 2,
    RunFailed = 3,
}

#[derive(Debug, Default, Serialize)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
    /// Paths, and their text.
    pub files: Vec<(String, String)>,
    /// Whether the build that the page sent is to be kept.
    pub saves: bool,
    pub code: u8,
}

/// What one browser, or one saved file, came to.
#[derive(Deserialize)]
pub struct Answer {
    /// Which of several it is.
    pub from: Option<String>,
    pub result: JobResult,
    /// The JSON of what a sweep had measured, if it did not end.
    pub partial: Option<String>,
    /// Why the disk did not take what `--save` was to get.
    pub write_error: Option<String>,
}

fn error(message: String) -> Block {
    Block::Flagged("Error", Tone::Bad, message)
}

impl Printed {
    pub(crate) fn refusal(why: impl Display, colours: Colours) -> Self {
        Self {
            stderr: to_text(&[error(why.to_string())], colours.stderr),
            code: Exit::Misused as u8,
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Conclusion {
    outcomes: Vec<Outcome>,
    rulings: Vec<Block>,
    /// Warnings and errors.
    notes: Vec<Block>,
    exits: Vec<Exit>,
    /// Of the last answer.
    output: JobOutput,
    write_error: Option<String>,
}

/// Where the output goes.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Stdout,
    /// It may be passed on, so it quotes no example unless `report-text` asks.
    File,
}

impl Invocation {
    pub fn conclude(&self, answers: Vec<Answer>) -> Printed {
        let mut conclusion = Conclusion::default();
        let idle = "--iterations had no effect: interleaved runs go on until their ratio is known.";
        conclusion
            .notes
            .extend(self.has_idle_iterations().then(|| Block::Flagged("Warning", Tone::Doubtful, idle.into())));
        answers.into_iter().for_each(|answer| self.weigh(answer, &mut conclusion));
        let saved = self.saved(&mut conclusion);
        let mut printed = Printed { saves: saved.is_some(), ..Printed::default() };
        printed.code = conclusion.exits.iter().copied().max().unwrap_or(Exit::Success) as u8;
        if !conclusion.outcomes.is_empty() {
            let stdout = self.render(&conclusion, self.format, Place::Stdout);
            // The byte-order mark is for Excel, and would confuse a pipe.
            printed.stdout = stdout.trim_start_matches('\u{feff}').into();
            let file = |path: &String| (path.clone(), self.render(&conclusion, self.format_of(path), Place::File));
            printed.files = self.plan.outputs.iter().map(file).collect();
        }
        let rulings = if self.format == Format::Text { Vec::new() } else { conclusion.rulings };
        let saved = saved.map(|what| Block::Flagged("Saved", Tone::Good, what));
        let left_out = first_few(conclusion.output.left_out, MOST_NAMED).into_iter();
        let left_out = left_out.map(|example| Block::Flagged("Left out", Tone::Doubtful, example));
        let blocks = Vec::from_iter(left_out.chain(conclusion.notes).chain(rulings).chain(saved));
        printed.stderr = to_text(&blocks, self.colours.stderr);
        printed
    }

    fn weigh(&self, Answer { from, result, partial, write_error }: Answer, conclusion: &mut Conclusion) {
        let about = |message: &str| from.as_ref().map_or(message.into(), |from| format!("{from}: {message}"));
        conclusion.write_error = write_error;
        let read = match result {
            JobResult::Done(output) => {
                conclusion.output = *output;
                Outcome::all_from_json(&conclusion.output.outcome).map_err(|error| (Exit::Misused, error.to_string()))
            }
            JobResult::Refused(cause, remedy) => Err((Exit::Misused, remedies::of_failure(&cause, remedy))),
            JobResult::Failed(cause, remedy) => Err((Exit::RunFailed, remedies::of_failure(&cause, remedy))),
        };
        let outcomes = read.unwrap_or_else(|(exit, message)| {
            conclusion.notes.push(error(about(&message)));
            conclusion.exits.push(exit);
            partial.and_then(|json| Outcome::all_from_json(&json).ok()).unwrap_or_default()
        });
        for mut outcome in outcomes {
            let warnings = render::warnings(&outcome).into_iter();
            conclusion.notes.extend(warnings.map(|warning| Block::Flagged("Warning", Tone::Doubtful, about(&warning))));
            for ruling in self.gates.rule(&mut outcome) {
                let (word, tone) =
                    if ruling.exit == Exit::Success { ("Passed", Tone::Good) } else { ("Failed", Tone::Bad) };
                conclusion.rulings.push(Block::Flagged(word, tone, about(&ruling.text)));
                // Showing a saved failure is no failure.
                conclusion.exits.extend((self.plan.action == Action::Run).then_some(ruling.exit));
            }
            conclusion.outcomes.push(outcome);
        }
    }

    /// What `--save` gets. A build that failed a check or a gate is not kept.
    fn saved(&self, conclusion: &mut Conclusion) -> Option<String> {
        let path = self.plan.save.as_ref()?;
        let outcome = conclusion.outcomes.first()?;
        let has_passed = conclusion.exits.iter().all(|&exit| exit == Exit::Success);
        let chosen = outcome.chosen(self.save?.runtime).filter(|(_, report)| has_passed && !report.simulated);
        let (exit, why) = match (chosen, conclusion.output.not_saved.take()) {
            (None, _) if outcome.sweep().is_some_and(|sweep| sweep.partial) => {
                (Exit::RunFailed, ", since the search did not end.".into())
            }
            (None, _) => (Exit::NotPassed, ", since no build has run and passed every check and gate.".into()),
            _ if conclusion.write_error.is_some() => {
                (Exit::RunFailed, format!(" ({}). Make room, or choose another path.", conclusion.write_error.take()?))
            }
            (Some(_), Some(why)) => (Exit::Misused, format!(". {why}")),
            (Some((winner, report)), None) => {
                let build = outcome.sweep().zip(winner).map_or(report.build.arithmetic.clone(), |(sweep, winner)| {
                    let cell = &sweep.cells[winner];
                    format!("{}, the winner on {}", decision::build_label(cell), decision::runtime_name(&cell.config))
                });
                let size = decision::size(report);
                return Some(match self.save?.artifact {
                    Artifact::Inputs | Artifact::Outputs => format!("{path} (the tensors of the timed run; {build})"),
                    _ => format!("{path} ({build}; {size})"),
                });
            }
        };
        conclusion.notes.push(error(format!("{path} was not written{why}")));
        conclusion.exits.push(exit);
        None
    }

    fn format_of(&self, path: &str) -> Format {
        match path.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "json" => Format::Json,
            "csv" => Format::Csv,
            "md" | "markdown" => Format::Markdown,
            _ if self.format == Format::Text => Format::Json,
            _ => self.format,
        }
    }

    fn render(
        &self,
        Conclusion { outcomes, rulings, notes, output, .. }: &Conclusion,
        format: Format,
        place: Place,
    ) -> String {
        let has_colours = place == Place::Stdout && self.colours.stdout;
        let quotes_examples = place == Place::Stdout || self.job.config.report_text;
        // The shape of the output follows from the command line, and not from which devices answered.
        let alone = outcomes.first().filter(|_| outcomes.len() == 1 && self.plan.webdrivers.len() < 2);
        let grid = Grid::of(outcomes);
        let blocks = |one: &Outcome| {
            let mut shown = one.clone();
            if let Outcome::Report(report) = &mut shown {
                report
                    .generation
                    .iter_mut()
                    .for_each(|made| made.withheld = output.withheld.clone().filter(|_| quotes_examples));
            }
            let mut blocks = render::outcome(&shown, self.top_k);
            blocks.extend(evidence::of(
                one,
                self.save.and_then(|save| save.runtime),
                &output.worst_examples,
                quotes_examples,
            ));
            blocks
        };
        match (format, alone) {
            (Format::Json, Some(outcome)) => outcome.to_json() + "\n",
            (Format::Json, None) => Outcome::list_to_json(outcomes) + "\n",
            (Format::Csv, Some(outcome)) => visible_lines(&csv(outcome)),
            (Format::Csv, None) => visible_lines(&grid.to_csv()),
            (Format::Markdown, _) => {
                let body = alone.map_or_else(|| visible_lines(&grid.to_markdown()), |one| to_markdown(&blocks(one)));
                [body, to_markdown(rulings), to_markdown(notes)]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n")
            }
            (Format::Text, _) => {
                let body = alone.map_or_else(|| render::devices(&grid), blocks);
                let gap = if rulings.is_empty() { "" } else { "\n" };
                format!("{}{gap}{}", to_text(&body, has_colours), to_text(rulings, has_colours))
            }
        }
    }
}

/// The page's own export of it.
fn csv(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Sweep(found) => table::to_csv(&sweep::table(found)),
        Outcome::Report(report) if !report.operators.is_empty() => results::operators::to_csv(&report.operators),
        Outcome::Report(report) if !report.modules.is_empty() => Profile::csv_of(report),
        Outcome::Report(_) => table::to_csv(&runs::table(&runs::reports(outcome))),
    }
}
