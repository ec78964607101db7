//! The outcomes of several devices as one table, of builds against devices.

mod naming;

use std::collections::BTreeMap;

use contract::format::duration;
use contract::reports::{CheckStatus, Environment, Outcome, Report};
use indexmap::IndexMap;

use crate::sweep::speed;
use crate::table::{self, Cell};

pub const CAVEAT: &str = "Each time is its own run's median. Runs on different devices cannot be interleaved, so a small difference may be noise.";

#[derive(Default)]
pub struct Grid<'a> {
    pub devices: Vec<Device<'a>>,
    /// What sets each build apart from the others.
    pub builds: Vec<String>,
    /// What they all have in common.
    pub shared: String,
    /// By the build, and then by the device.
    pub runs: BTreeMap<(usize, usize), Run<'a>>,
}

pub struct Device<'a> {
    /// Such as "#1 Chrome 156, Linux".
    pub label: String,
    pub environment: &'a Environment,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub report: &'a Report,
    /// `None` where the outputs were wrong.
    pub ms: Option<f64>,
}

impl Run<'_> {
    /// The time, or why there is none.
    pub fn figure(self) -> String {
        match self.ms {
            None if self.report.check.status == CheckStatus::Failed => "wrong outputs".into(),
            None => "failed".into(),
            Some(ms) if self.report.simulated => format!("about {}, simulated", duration(ms)),
            Some(ms) => duration(ms),
        }
    }

    /// With what really ran, since one request leads to different engines on different devices.
    pub fn described(self) -> String {
        format!("{} ({})", self.figure(), self.report.where_it_ran())
    }
}

fn runs_of(outcome: &Outcome) -> Vec<Run<'_>> {
    let run = |report, ms: Option<f64>| Run { report, ms: ms.filter(|_| report.check.failure().is_none()) };
    match outcome {
        Outcome::Report(report) => vec![run(report, report.latency_ms.p50.or(Some(report.latency_ms.mean)))],
        Outcome::Sweep(sweep) => {
            let cells = sweep.cells.iter().enumerate();
            cells
                .filter_map(|(at, cell)| Some(run(cell.report.as_ref()?, speed(sweep, at).map(|(ms, _)| ms))))
                .collect()
        }
    }
}

impl<'a> Grid<'a> {
    /// A device that ran a build twice gets a second column, since two phones of one make look alike.
    pub fn of(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let mut grid = Self::default();
        let mut builds = IndexMap::<Vec<String>, ()>::new();
        let distinct: IndexMap<String, &Outcome> =
            outcomes.into_iter().map(|outcome| (outcome.key(), outcome)).collect();
        for outcome in distinct.into_values() {
            let mut own = BTreeMap::new();
            for run in runs_of(outcome) {
                own.entry(builds.insert_full(naming::build(run.report), ()).0).or_insert(run);
            }
            let Some(environment) = own.values().next().map(|run| &run.report.environment) else { continue };
            let has_room = |&at: &usize| {
                grid.devices[at].environment.is_same_machine(environment)
                    && own.keys().all(|&build| !grid.runs.contains_key(&(build, at)))
            };
            let device = (0..grid.devices.len()).find(has_room).unwrap_or(grid.devices.len());
            if device == grid.devices.len() {
                let name = outcome.name().map_or_else(|| naming::browser(&environment.browser), String::from);
                grid.devices.push(Device { label: format!("#{} {name}", device + 1), environment });
            }
            grid.runs.extend(own.into_iter().map(|(build, run)| ((build, device), run)));
        }
        (grid.shared, grid.builds) = naming::told_apart(&Vec::from_iter(builds.into_keys()));
        grid
    }

    pub fn spans_machines(&self) -> bool {
        self.devices.iter().any(|device| !device.environment.is_same_machine(self.devices[0].environment))
    }

    /// A header, and a row for each build.
    pub fn table(&self) -> Vec<Vec<Cell>> {
        let header = ["build"].into_iter().chain(self.devices.iter().map(|device| device.label.as_str()));
        let row = |(build, label): (usize, &String)| {
            let cells =
                (0..self.devices.len()).map(|device| self.runs.get(&(build, device)).map(|run| run.described()));
            [Some(label.clone())].into_iter().chain(cells).map(Cell::from).collect()
        };
        [header.map(Cell::from).collect()].into_iter().chain(self.builds.iter().enumerate().map(row)).collect()
    }

    /// A header, and a row for each device.
    pub fn legend(&self) -> Vec<Vec<Cell>> {
        [DEVICE_COLUMNS.map(Cell::from).into()]
            .into_iter()
            .chain(self.devices.iter().map(|device| device.facts()))
            .collect()
    }

    /// A row for each run, which a spreadsheet can pivot.
    pub fn to_csv(&self) -> String {
        let own = ["model", "build", "ran on", "median ms", "kind", "check", "agreement", "judged on"];
        let row = |(&(_, device), &Run { report, ms }): (&(usize, usize), &Run)| {
            let quality = report.quality.as_ref();
            let own = vec![
                report.model.label().into(),
                naming::build(report)[1..].join(" · ").trim_end_matches([' ', '·']).into(),
                report.where_it_ran().into(),
                ms.into(),
                if report.simulated { "simulated" } else { "measured" }.into(),
                report.check.status.to_string().into(),
                quality.and_then(|quality| quality.agreement).into(),
                quality.map(|quality| quality.judged_on()).into(),
            ];
            [own, self.devices[device].facts()].concat()
        };
        let header = own.into_iter().chain(DEVICE_COLUMNS).map(Cell::from).collect();
        table::to_csv(&Vec::from_iter([header].into_iter().chain(self.runs.iter().map(row))))
    }

    pub fn to_markdown(&self) -> String {
        let [builds, devices] = [self.table(), self.legend()].map(|rows| table::to_markdown(&rows));
        format!(
            "{}

{builds}
{CAVEAT}

{devices}",
            table::inert(&self.shared)
        )
        .trim_start()
        .into()
    }
}

const DEVICE_COLUMNS: [&str; 4] = ["device", "cores", "adapter", "browser"];

impl Device<'_> {
    fn facts(&self) -> Vec<Cell> {
        let Environment { cores, adapter, browser, .. } = self.environment;
        let adapter = adapter.as_ref().map_or("none".into(), ToString::to_string);
        [self.label.clone(), cores.to_string(), adapter, browser.clone()].map(Cell::from).into()
    }
}

#[cfg(test)]
mod tests {
    use contract::settings::Config;

    use super::*;

    const PHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Version/18.1 Mobile/15E148 Safari/604.1";
    const LAPTOP: &str =
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/151.0.0.0 Safari/537.36 Edg/151.0.0.0";

    fn run(browser: &str, query: &str, ms: f64) -> Report {
        let mut report =
            Report { created: ms.to_string(), config: Config::from_query(query).0, threads: 1, ..Report::default() };
        report.environment.browser = browser.into();
        report.latency_ms.p50 = Some(ms);
        report.model.name = "a.onnx".into();
        report
    }

    fn figures(reports: Vec<Report>) -> Vec<String> {
        let outcomes: Vec<Outcome> = reports.into_iter().map(Into::into).collect();
        let line = |row: Vec<Cell>| Vec::from_iter(row.iter().map(ToString::to_string)).join(" | ");
        Grid::of(&outcomes)
            .table()
            .into_iter()
            .map(|row| line(row).replace(" (rten on the CPU, 1 thread)", ""))
            .collect()
    }

    #[test]
    fn each_build_has_a_row_and_each_device_a_column() {
        let runs =
            vec![run(PHONE, "", 30.0), run(LAPTOP, "dtype=int8", 5.0), run(LAPTOP, "", 10.0), run(LAPTOP, "", 10.0)];
        assert_eq!(
            figures(runs),
            ["build | #1 Safari 18, iPhone | #2 Edge 151, Windows", "source | 30.0 ms | 10.0 ms", "int8 | – | 5.00 ms"]
        );
    }

    #[test]
    fn no_run_hides_another_and_none_passes_for_more_than_it_is() {
        let mut wrong = run(PHONE, "", 1.0);
        let mut simulated = run(PHONE, "", 2.0);
        wrong.check.status = CheckStatus::Failed;
        simulated.simulated = true;
        assert_eq!(
            figures(vec![run(PHONE, "", 3.0), wrong, simulated])[1],
            "a.onnx | 3.00 ms | wrong outputs | about 2.00 ms, simulated"
        );
    }
}
