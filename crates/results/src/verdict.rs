//! What a comparison or a race of the engines came to, in words.

use contract::format::percent;
use contract::reports::{Cell, Purpose, State, Sweep};
use stats::{Comparison, NOISE_BAND, Verdict};

use crate::engines;
use crate::sweep::figures;

#[derive(Debug, PartialEq)]
pub struct Card {
    pub title: String,
    pub lines: Vec<String>,
}

/// `None` until there is something to say. A search has a [`crate::decision`] for each runtime instead.
pub fn card(sweep: &Sweep) -> Option<Card> {
    match sweep.purpose {
        Purpose::Compare => failed_sides(sweep).or_else(|| Some(compared(sweep, sweep.comparison()?))),
        Purpose::FindBest { .. } => None,
        Purpose::Sweep => engines::card(sweep).filter(|_| sweep.finished() == sweep.cells.len()),
    }
}

fn is_source(cell: &Cell) -> bool {
    cell.quality().is_some_and(|quality| quality.is_source)
}

pub(crate) fn agreement(whose: &str, cell: &Cell) -> Option<String> {
    let quality = cell.quality()?;
    let divergence =
        crate::quality::divergence(quality).map(|(nats, caption)| format!("{whose} KL divergence: {nats} {caption}. "));
    let caption = crate::quality::caption(quality);
    Some(format!(
        "{}{whose} agreement with the source: {} ({caption}).",
        divergence.unwrap_or_default(),
        quality.figure()
    ))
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
    let Comparison { pairs, loads, verdict, .. } = comparison;
    let band = percent(NOISE_BAND - 1.0);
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
