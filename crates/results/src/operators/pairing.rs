//! Two profiles of one model, side by side by module.

use contract::reports::{Naming, OperatorTime, Report};
use indexmap::IndexMap;

const NO_MODULE: &str = "(in no module)";
/// At the level that shows first, no module has more of the time than this, if there is such a level.
const LARGEST_SHARE: f64 = 0.6;

#[derive(Clone, Debug, PartialEq)]
pub struct Pairing {
    pub module: String,
    /// Of this profile, and of the other.
    pub ms: [f64; 2],
}

impl Pairing {
    /// Each module at `depth` segments of its path, with the largest difference first. With `joins_repeats` the
    /// numbered ones are added up.
    pub fn of(profiles: [&[OperatorTime]; 2], depth: usize, joins_repeats: bool) -> Vec<Self> {
        let mut modules: IndexMap<String, [f64; 2]> = IndexMap::new();
        for (side, operators) in profiles.into_iter().enumerate() {
            for row in operators {
                let segment = |own| if joins_repeats && str::parse::<usize>(own).is_ok() { "*" } else { own };
                let path = Vec::from_iter(row.module.split('.').take(depth).map(segment)).join(".");
                modules.entry(if path.is_empty() { NO_MODULE.into() } else { path }).or_default()[side] += row.ms;
            }
        }
        let mut pairings = Vec::from_iter(modules.into_iter().map(|(module, ms)| Self { module, ms }));
        pairings.sort_by(|a, b| b.gain().abs().total_cmp(&a.gain().abs()));
        pairings
    }

    /// The blocks of a nameless graph are numbered too, and are no repeats.
    pub fn has_repeats(operators: &[OperatorTime]) -> bool {
        !operators.iter().all(|row| row.module.is_empty() || row.module.starts_with(Naming::BLOCK))
    }

    pub fn deepest(operators: &[OperatorTime]) -> usize {
        operators.iter().map(|row| row.module.split('.').count()).max().unwrap_or(1)
    }

    pub fn first_depth(operators: &[OperatorTime]) -> usize {
        let joins_repeats = Self::has_repeats(operators);
        let most_ms = LARGEST_SHARE * operators.iter().map(|row| row.ms).sum::<f64>();
        let divides =
            |&depth: &usize| Self::of([operators, &[]], depth, joins_repeats).iter().all(|row| row.ms[0] <= most_ms);
        (1..Self::deepest(operators)).find(divides).unwrap_or(Self::deepest(operators))
    }

    /// How much less time the other takes.
    pub fn gain(&self) -> f64 {
        self.ms[0] - self.ms[1]
    }

    /// Whether it names one module that the graph has.
    pub fn is_one_module(&self) -> bool {
        self.module != NO_MODULE && !self.module.contains('*')
    }
}

/// Tells one profile of a model from another.
pub fn profile_line(report: &Report) -> String {
    let export = report.config.export.in_effect();
    let kept =
        export.keep.as_ref().map(|keep| format!(", {}", contract::reports::keep_label(keep))).unwrap_or_default();
    format!("{}, dtype {}{kept}, {}", report.where_it_ran(), export.dtype, report.optimized_as())
}

/// Why their difference is not that of the builds or the engines alone.
pub fn caveat(own: &Report, other: &Report) -> Option<&'static str> {
    let shapes = |report: &Report| Vec::from_iter(report.inputs.inputs.iter().map(|input| input.shape.clone()));
    let is_software = |report: &Report| report.warning(contract::reports::WarningKind::SoftwareAdapter).is_some();
    match () {
        () if shapes(own) != shapes(other) => Some("They ran at different sizes."),
        () if !own.environment.is_same_machine(&other.environment) => {
            Some("They ran in different browsers or machines.")
        }
        () if [own, other].iter().any(|report| report.check.failure().is_some()) => Some("An output check failed."),
        () if is_software(own) || is_software(other) => Some("A software adapter's times say nothing about a GPU."),
        () => None,
    }
}
