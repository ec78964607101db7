//! A sweep of one build over engines and devices: what each costs to fetch, to start and to run.

use contract::format::{bytes, duration};
use contract::reports::{Purpose, Report, Sweep, WarningKind};

use crate::verdict::Card;

pub const HEADER: [&str; 5] = ["Engine", "Load", "First run", "Steady", "Download"];

fn is_race(sweep: &Sweep) -> bool {
    let mut settings = sweep.cells.iter().flat_map(|cell| &cell.settings);
    sweep.purpose == Purpose::Sweep && settings.all(|(name, _)| name == "runtime" || name == "device")
}

fn load_ms(report: &Report) -> f64 {
    report.phases_ms.start + report.phases_ms.load
}

/// A row under [`HEADER`] for each measured cell. `None` for any other kind of sweep.
pub fn table(sweep: &Sweep) -> Option<Vec<[String; 5]>> {
    let row = |(_, _, report, ms): (_, _, &Report, f64)| {
        let download = report.engine_download_bytes.map_or("–".into(), bytes);
        [report.where_it_ran(), duration(load_ms(report)), duration(report.phases_ms.first_run), duration(ms), download]
    };
    is_race(sweep).then(|| sweep.measured().map(row).collect())
}

pub(crate) fn card(sweep: &Sweep) -> Option<Card> {
    let runs = || sweep.measured().map(|(_, _, report, ms)| (report, ms));
    let (steadiest, _) = runs().filter(|_| is_race(sweep)).min_by(|a, b| a.1.total_cmp(&b.1))?;
    let to_first = runs().map(|(report, _)| (report, load_ms(report) + report.phases_ms.first_run));
    let (soonest, ms) = to_first.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let mut lines =
        vec![format!("The first result came soonest from {}, in {}.", soonest.where_it_ran(), duration(ms))];
    let software = runs().find_map(|(report, _)| report.warning(WarningKind::SoftwareAdapter));
    lines.extend(software.map(|warning| warning.message().to_string()));
    Some(Card { title: format!("Lowest steady time here: {}", steadiest.where_it_ran()), lines })
}
