//! The tables by node and by operator type.

use contract::format;
use contract::reports::{OperatorRole, OperatorTime};
use indexmap::IndexMap;
use strum::{Display, VariantArray};

/// The columns that hold a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Column {
    Time,
    Share,
    #[strum(to_string = "FLOPs")]
    Flops,
    Bytes,
    #[strum(to_string = "GFLOP/s")]
    Gflops,
}

impl Column {
    /// `sum_ms` is that of all the operators.
    pub fn value(self, row: &OperatorTime, sum_ms: f64) -> Option<f64> {
        match self {
            Self::Time => Some(row.ms),
            Self::Share => (sum_ms > 0.0).then(|| row.ms / sum_ms),
            Self::Flops => row.flops.map(|flops| flops as f64),
            Self::Bytes => row.bytes.map(|bytes| bytes as f64),
            Self::Gflops => row.gflops(),
        }
    }

    /// Empty where there is no value.
    pub fn text(self, row: &OperatorTime, sum_ms: f64) -> String {
        let format = |value: f64| match self {
            Self::Time => format::duration(value),
            Self::Share => format::percent(value),
            Self::Flops => format::scaled(value, ""),
            Self::Bytes => format::bytes(value as u64),
            Self::Gflops => format::number(value),
        };
        self.value(row, sum_ms).map(format).unwrap_or_default()
    }
}

/// The places of `rows`, with the largest of that column first.
pub fn sorted(rows: &[OperatorTime], column: Column) -> Vec<usize> {
    let values = Vec::from_iter(rows.iter().map(|row| column.value(row, 1.0).unwrap_or(-1.0)));
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

/// One row for each operator on each device, slowest first. It is shape arithmetic if all its kernels are, and has the
/// shapes of its slowest.
pub fn by_type(operators: &[OperatorTime]) -> Vec<OperatorTime> {
    let mut types: IndexMap<_, Vec<&OperatorTime>> = IndexMap::new();
    for row in sorted(operators, Column::Time).into_iter().map(|at| &operators[at]) {
        types.entry((row.kind(), row.device.to_string())).or_default().push(row);
    }
    let join = |rows: Vec<&OperatorTime>| {
        // A kernel that the engine added has no figure, and hides no arithmetic.
        let known = |of: fn(&OperatorTime) -> Option<u64>| {
            let counted = Vec::from_iter(rows.iter().filter(|row| !row.sources.is_empty() || row.joined.is_some()));
            counted.first().and(counted.iter().map(|row| of(row)).sum())
        };
        OperatorTime {
            name: rows[0].kind().into(),
            op: rows[0].kind().into(),
            role: if rows.iter().all(|row| row.role == rows[0].role) { rows[0].role } else { OperatorRole::Work },
            ms: rows.iter().map(|row| row.ms).sum(),
            flops: known(|row| row.flops),
            bytes: known(|row| row.bytes),
            joined: Some(rows.iter().map(|row| row.kernels()).sum()),
            sources: Vec::new(),
            module: String::new(),
            ..rows[0].clone()
        }
    };
    let mut rows = Vec::from_iter(types.into_values().map(join));
    rows.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    rows
}
