//! The table of modules: its columns, and which rows it shows in which order.

use std::collections::HashSet;

use contract::format;
use strum::{Display, VariantArray};

use super::Profile;

/// The columns that hold a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Column {
    #[strum(to_string = "p50")]
    P50,
    #[strum(to_string = "p95")]
    P95,
    Share,
    Parameters,
    #[strum(to_string = "FLOPs")]
    Flops,
    #[strum(to_string = "GFLOP/s")]
    Gflops,
    #[strum(to_string = "Build error")]
    BuildError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sort {
    pub column: Column,
    pub ascending: bool,
}

impl Sort {
    /// What a click on `column` makes of `current`: largest first, smallest first, then the tree's order.
    pub fn after_click(current: Option<Self>, column: Column) -> Option<Self> {
        match current.filter(|sort| sort.column == column) {
            None => Some(Self { column, ascending: false }),
            Some(sort) => (!sort.ascending).then_some(Self { column, ascending: true }),
        }
    }
}

impl Column {
    pub fn value(self, profile: &Profile, index: usize) -> Option<f64> {
        let module = profile.tree.modules.get(index)?;
        match self {
            Self::P50 => profile.latency(index)?.p50,
            Self::P95 => profile.latency(index)?.p95,
            Self::Share => profile.share(index),
            Self::Parameters => Some(module.parameters as f64),
            Self::Flops => module.flops.map(|flops| flops as f64),
            Self::Gflops => profile.gflops(index),
            Self::BuildError => Some(profile.result(index)?.check.build_error.as_ref()?.relative_error),
        }
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::P50 | Self::P95 => format::duration(value),
            Self::Share => format::percent(value),
            Self::Parameters | Self::Flops => format::scaled(value, ""),
            Self::Gflops | Self::BuildError => format::number(value),
        }
    }

    /// Empty where there is no value.
    pub fn text(self, profile: &Profile, index: usize) -> String {
        self.value(profile, index).map(|value| self.format(value)).unwrap_or_default()
    }
}

impl Profile {
    /// The columns that have something to show. The build error is one only where the build changed some result.
    pub fn columns(&self) -> Vec<Column> {
        let has_value = |column: &Column| {
            let mut values = (0..self.tree.modules.len()).filter_map(|at| column.value(self, at));
            values.any(|value| value > 0.0 || *column != Column::BuildError)
        };
        Column::VARIANTS.iter().copied().filter(has_value).collect()
    }

    /// The modules that start unfolded: those around the outermost results and every failure, and as many whole
    /// levels as fit on a screen.
    pub fn unfolded(&self) -> HashSet<usize> {
        const MOST_ROWS: usize = 28;
        let all = 0..self.tree.modules.len();
        let around = |at: usize| self.tree.lineage(at).skip(1);
        let stands_out = |&at: &usize| {
            let is_outermost = || around(at).all(|outer| self.result(outer).is_none());
            self.result(at).is_some_and(|result| result.problem().is_some() || is_outermost())
        };
        let depths: Vec<_> = all.clone().map(|at| self.tree.depth(at)).collect();
        let mut sorted = depths.clone();
        sorted.sort_unstable();
        let first_hidden = sorted.get(MOST_ROWS).copied().unwrap_or(usize::MAX);
        let shallow = all.clone().filter(|&at| at == 0 || depths[at] + 1 < first_hidden);
        all.filter(stands_out).flat_map(around).chain(shallow).collect()
    }

    /// With no sort and no search, the tree as far as it is unfolded. Otherwise a flat list, of the modules that the
    /// search finds and that have a value to sort by.
    pub fn rows(&self, sort: Option<Sort>, search: &str, unfolded: &HashSet<usize>) -> Vec<usize> {
        let all = 0..self.tree.modules.len();
        if sort.is_none() && search.trim().is_empty() {
            return all.filter(|&at| self.tree.lineage(at).skip(1).all(|outer| unfolded.contains(&outer))).collect();
        }
        let found = all.skip(1).filter(|&at| self.tree.modules[at].is_found_by(search));
        let Some(Sort { column, ascending }) = sort else { return found.collect() };
        let mut rows: Vec<_> = found.filter_map(|at| Some((column.value(self, at)?, at))).collect();
        rows.sort_by(|a, b| if ascending { a.0.total_cmp(&b.0) } else { b.0.total_cmp(&a.0) });
        rows.into_iter().map(|(_, at)| at).collect()
    }
}
