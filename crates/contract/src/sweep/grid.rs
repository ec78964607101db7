//! From the values that the user ticked to the cells of a sweep.

use indexmap::{IndexMap, IndexSet};

use super::{Cell, Purpose, Setting, State, Sweep};
use crate::config::Config;

pub const MOST_CELLS: usize = 200;

/// The builds that a search tries when the user ticked none, most faithful first, since the earlier wins a tie.
const USUAL_BUILDS: [(&str, &str); 6] =
    [("O1", "source"), ("O2", "source"), ("O3", "source"), ("O2", "fp16"), ("O2", "int8"), ("O3", "int8")];

/// The ticked values of each query parameter. A parameter with none keeps the value that it has in the config.
/// An empty `file` is the loaded one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grid(pub IndexMap<String, Vec<String>>);

fn setting(name: &str, value: &str) -> Setting {
    (name.into(), value.into())
}

pub(super) fn is_size(name: &str) -> bool {
    name == "batch" || name == "context" || name.starts_with("dim.")
}

impl Grid {
    pub fn count(&self) -> usize {
        self.0.values().fold(1, |count, values| count.saturating_mul(values.len().max(1)))
    }

    pub fn sweep(&self, base: &Config) -> Result<Sweep, String> {
        if self.count() < 2 {
            return Err("A sweep needs more than one cell. Tick at least two values of a setting.".into());
        }
        Sweep::new(Purpose::Sweep, base, self.combinations(|_| true)?)
    }

    /// Sizes stay as configured, since builds can only race at the same work. The repo's other files are tried
    /// as they come, not built further.
    pub fn search(&self, base: &Config, error_limit: f64) -> Result<Sweep, String> {
        if !(error_limit >= 0.0 && error_limit.is_finite()) {
            return Err("The error limit must be a number from 0 up, such as 0.01.".into());
        }
        let is_build = |name: &str| name == "optimize" || name == "dtype";
        let mut builds = self.combinations(is_build)?;
        if builds == [[]] {
            builds =
                USUAL_BUILDS.map(|(level, dtype)| vec![setting("optimize", level), setting("dtype", dtype)]).into();
        }
        let files = self.0.get("file").into_iter().flatten().filter(|file| !file.is_empty());
        builds.extend(
            files.map(|file| vec![setting("file", file), setting("optimize", "O1"), setting("dtype", "source")]),
        );
        let places = self.combinations(|name| !is_build(name) && !is_size(name) && name != "file")?;
        let cells = places.iter().flat_map(|place| builds.iter().map(move |build| [&place[..], build].concat()));
        Sweep::new(Purpose::FindBest { error_limit }, base, cells.collect())
    }

    fn combinations(&self, include: impl Fn(&str) -> bool) -> Result<Vec<Vec<Setting>>, String> {
        let mut cells = vec![Vec::new()];
        for (name, values) in self.0.iter().filter(|(name, values)| include(name) && !values.is_empty()) {
            let values: IndexSet<&String> = values.iter().collect();
            check_count(cells.len() * values.len())?;
            let with = |cell: &Vec<Setting>, value: &str| [&cell[..], &[setting(name, value)]].concat();
            cells = cells.iter().flat_map(|cell| values.iter().map(move |value| with(cell, value))).collect();
        }
        Ok(cells)
    }
}

fn check_count(cells: usize) -> Result<(), String> {
    let refusal = || format!("That makes more than {MOST_CELLS} cells. Tick fewer values.");
    (cells <= MOST_CELLS).then_some(()).ok_or_else(refusal)
}

impl Sweep {
    /// The config as it is against the config with `changes`, which are written as in the page's query.
    pub fn comparison(base: &Config, changes: &str) -> Result<Self, String> {
        let pairs = form_urlencoded::parse(changes.trim().trim_start_matches('?').as_bytes()).into_owned();
        let changed: Vec<Setting> = pairs.collect();
        let builds_or_runs =
            ["device", "runtime", "dtype", "optimize", "opset", "fix-axes", "threads", "file", "phase"];
        let is_input = |name: &str| is_size(name) || name.starts_with("shape.") || name.starts_with("value.");
        if let Some((name, _)) = changed.iter().find(|(name, _)| !builds_or_runs.contains(&&**name) && !is_input(name))
        {
            let names = builds_or_runs.join(", ");
            return Err(format!("\"{name}\" cannot be compared. Change {names}, batch or dim.NAME, as in dtype=int8."));
        }
        let unchanged = changed
            .iter()
            .map(|(name, _)| setting(name, &if name == "file" { String::new() } else { base.get(name) }))
            .collect();
        let mut sweep = Self::new(Purpose::Compare, base, vec![Vec::new(), changed])?;
        sweep.cells[0].settings = unchanged;
        Ok(sweep)
    }

    fn new(purpose: Purpose, base: &Config, cells: Vec<Vec<Setting>>) -> Result<Self, String> {
        check_count(cells.len())?;
        let cell = |settings: Vec<Setting>| {
            let mut config = Config { module: None, until_stable: None, run: false, ..base.clone() };
            settings.iter().try_for_each(|(name, value)| config.set(name, value)).map_err(|error| error.to_string())?;
            Ok(Cell { settings, config, state: State::Waiting, report: None, error: None, against: None })
        };
        let cells = cells.into_iter().map(cell).collect::<Result<_, String>>()?;
        Ok(Self { purpose, cells, recommendation: None, elapsed_ms: 0.0 })
    }
}
