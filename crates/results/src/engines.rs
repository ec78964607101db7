//! A sweep of one build over engines and devices: what each costs to fetch, to start and to run.

use contract::format::{bytes, duration};
use contract::reports::{Purpose, Report, Sweep, WarningKind};

use crate::verdict::Card;

pub const HEADER: [&str; 5] = ["Engine", "Load", "First run", "Steady", "Download"];

fn is_race(sweep: &Sweep) -> bool {
    let mut settings = sweep.cells.iter().flat_map(|cell| &cell.settings);
    sweep.purpose == Purpose::Sweep && settings.all(|(name, _)| ["runtime", "ort", "device"].contains(&name.as_str()))
}

/// The load and the first run. A fresh load tells those best, where one was made.
fn start_ms(report: &Report) -> (f64, f64) {
    let phases = &report.phases_ms;
    report.first_answer_ms.map_or((phases.start + phases.load, phases.first_run), |own| (own.load, own.first_run))
}

/// A row under [`HEADER`] for each measured cell. `None` for any other kind of sweep.
pub fn table(sweep: &Sweep) -> Option<Vec<[String; 5]>> {
    let row = |(_, _, report, ms): (_, _, &Report, f64)| {
        let download = report.engine_download_bytes.map_or("–".into(), bytes);
        let (load, first_run) = start_ms(report);
        [report.where_it_ran(), duration(load), duration(first_run), duration(ms), download]
    };
    is_race(sweep).then(|| sweep.measured().map(row).collect())
}

pub(crate) fn card(sweep: &Sweep) -> Option<Card> {
    let runs = || sweep.measured().map(|(_, _, report, ms)| (report, ms));
    let (steadiest, _) = runs().filter(|_| is_race(sweep)).min_by(|a, b| a.1.total_cmp(&b.1))?;
    let to_first = runs().map(|(report, _)| (report, start_ms(report).0 + start_ms(report).1));
    let (soonest, ms) = to_first.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let mut lines =
        vec![format!("The first result came soonest from {}, in {}.", soonest.where_it_ran(), duration(ms))];
    let software = runs().find_map(|(report, _)| report.warning(WarningKind::SoftwareAdapter));
    lines.extend(software.map(|warning| warning.message().to_string()));
    Some(Card { title: format!("Lowest steady time here: {}", steadiest.where_it_ran()), lines })
}
