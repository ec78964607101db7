//! What a comparison, a search or a race of the engines came to, in words.

use contract::format::{bytes, duration, number, percent};
use contract::sweep::{Cell, Margin, Purpose, Recommendation, State, Sweep};
use stats::{Comparison, NOISE_BAND, Verdict};

use crate::engines;
use crate::sweep::{figures, speed};

#[derive(Debug, PartialEq)]
pub struct Card {
    pub title: String,
    pub lines: Vec<String>,
}

/// `None` until there is something to say.
pub fn card(sweep: &Sweep) -> Option<Card> {
    let is_over = sweep.finished() == sweep.cells.len();
    match (sweep.purpose, &sweep.recommendation) {
        (Purpose::Compare, _) => failed_sides(sweep).or_else(|| Some(compared(sweep, sweep.comparison()?))),
        (Purpose::FindBest { .. }, Some(best)) => recommended(sweep, best),
        (Purpose::FindBest { .. }, None) => (is_over && sweep.measured().next().is_none()).then(|| Card {
            title: "No build can be recommended".into(),
            lines: vec!["The table says why. Loosen the limits, or tick other builds.".into()],
        }),
        (Purpose::Sweep, _) => engines::card(sweep).filter(|_| is_over),
    }
}

fn is_source(cell: &Cell) -> bool {
    cell.quality().is_some_and(|quality| quality.is_source)
}

fn agreement(whose: &str, cell: &Cell) -> Option<String> {
    let quality = cell.quality()?;
    Some(format!("{whose} agreement with the source: {} ({}).", quality.figure(), crate::quality::caption(quality)))
}

fn failed_sides(sweep: &Sweep) -> Option<Card> {
    let failed = ["A", "B"].into_iter().zip(&sweep.cells).filter_map(|(side, cell)| match &cell.state {
        State::Failed(reason) => Some((side, format!("{side} ({}): {reason}", cell.label()))),
        _ => None,
    });
    let (sides, lines): (Vec<&str>, Vec<String>) = failed.unzip();
    (!sides.is_empty()).then(|| Card { title: format!("No verdict: {} failed", sides.join(" and ")), lines })
}

fn compared(sweep: &Sweep, comparison: Comparison) -> Card {
    let (Comparison { pairs, loads, verdict, .. }, band) = (comparison, percent(NOISE_BAND - 1.0));
    let [a, b] = [0, 1].map(|side| sweep.cells[side].label());
    let meaning = match verdict {
        Verdict::Faster | Verdict::Slower => format!("All of it is more than {band} from 1."),
        Verdict::Same => format!("All of it is within {band} of 1."),
        Verdict::Unclear => format!("A verdict needs all of it within {band} of 1, or all of it beyond."),
    };
    let loads = if loads > 1 { format!(" over {loads} fresh loads") } else { String::new() };
    let mut lines = vec![
        format!("B ({b}) takes {} the time of A ({a}).", figures(&comparison)),
        format!("The interval is at 95%, from {pairs} pairs of blocks{loads}. {meaning}"),
    ];
    lines.extend(
        ["A's", "B's"]
            .into_iter()
            .zip(&sweep.cells)
            .filter_map(|(whose, cell)| agreement(whose, cell).filter(|_| !is_source(cell))),
    );
    Card { title: format!("B against A: {verdict}"), lines }
}

fn recommended(sweep: &Sweep, best: &Recommendation) -> Option<Card> {
    let (cell, (ms, _)) = (&sweep.cells[best.cell], speed(sweep, best.cell)?);
    let (report, error) = (cell.report.as_ref()?, cell.error.map_or("not measurable".into(), number));
    let headline =
        format!("{} · error {error} · {} · {}", duration(ms), bytes(report.build.file_bytes), report.where_it_ran());
    let margins = best.margins.iter().map(|Margin { cell, comparison }| {
        let (other, figures) = (sweep.cells[*cell].label(), figures(comparison));
        format!("It takes {figures} the time of #{} ({other}): {}.", cell + 1, comparison.verdict)
    });
    let alone = best.margins.is_empty().then(|| "No other build was left to race against.".into());
    let lines = std::iter::once(headline).chain(agreement("Its", cell)).chain(margins).chain(alone).collect();
    Some(Card { title: format!("Ship {}", cell.label()), lines })
}
