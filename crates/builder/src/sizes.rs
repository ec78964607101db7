//! Sizes to try for a model that declares free axes, but works only at some sizes.

use contract::format::first_few;
use contract::protocol::UserError;
use contract::reports::{AxisRole, InputPlan, Obstacle, Remedy, Warning};
use contract::settings::Modality;
use data::inputs::Trial;
use indexmap::IndexSet;
use model::graph::Model;

/// Each try may cost an inference.
const TRIALS_PER_ROLE: usize = 24;
const COMMON_SIDES: [usize; 12] = [256, 384, 32, 28, 64, 96, 128, 192, 299, 320, 448, 512];

/// Largest first.
fn table_rows(model: &Model) -> Vec<usize> {
    let weights = model.graph.all_weights();
    let mut rows: Vec<usize> = weights.values().filter_map(|weight| weight.shape.iter().nth_back(1).copied()).collect();
    // BERT keeps its position ids as one row.
    rows.extend(weights.values().filter(|weight| weight.dtype.is_integer()).map(|weight| weight.len()));
    rows.sort_unstable_by(|a, b| b.cmp(a));
    rows.dedup();
    rows
}

/// Likeliest first. The size that works is usually written in a weight: the rows of a table of positions.
pub fn trials(model: &Model, plan: &InputPlan) -> Vec<Trial> {
    let rows = table_rows(model);
    let first_conv = model.graph.all_nodes().find(|node| node.op == "Conv");
    let patch = first_conv.and_then(|conv| usize::try_from(*conv.ints("strides")?.first()?).ok()).unwrap_or(1);

    let sizes = |role: AxisRole, default: usize| -> Vec<usize> {
        let near = |factor: usize| {
            rows.iter().map(move |&rows| rows.saturating_mul(factor)).filter(move |&size| size <= default * 8)
        };
        match role {
            AxisRole::Side => {
                // A grid of patches, with a class token, and perhaps one for distillation or four registers.
                let grids = rows.iter().flat_map(|&rows| [1, 0, 2, 5].map(|extra| rows.saturating_sub(extra)));
                let sides = grids
                    .filter(|&cells| cells > 1 && cells.isqrt().pow(2) == cells)
                    .map(|cells| cells.isqrt().saturating_mul(patch));
                sides
                    .filter(|&side| side <= 1024)
                    .take(TRIALS_PER_ROLE - COMMON_SIDES.len())
                    .chain(COMMON_SIDES)
                    .collect()
            }
            AxisRole::Frames => near(2).chain(near(1)).collect(),
            AxisRole::Sequence | AxisRole::Past | AxisRole::Encoder | AxisRole::Other => {
                // RoBERTa's positions start at 2, and a decode step needs room for its new token.
                let mut shorter: Vec<usize> = near(1)
                    .filter(|&size| size <= default)
                    .flat_map(|size| [0, 1, 2].map(|less| size.saturating_sub(less)))
                    .take(12)
                    .collect();
                shorter.extend([64, 32, 16, 8, 4, 1]);
                shorter.sort_unstable_by(|a, b| b.cmp(a));
                shorter.into_iter().chain(near(1).filter(|&size| size > default).rev()).collect()
            }
            AxisRole::Channels => vec![1, 4],
            AxisRole::Mel => vec![128, 64, 40],
            AxisRole::Samples => vec![512, 1024, 4096, 48_000],
            AxisRole::Group => vec![2, 8, 16],
            AxisRole::Batch | AxisRole::Total => Vec::new(),
        }
    };
    let free: IndexSet<(AxisRole, usize)> =
        plan.axes.iter().filter(|axis| !axis.pinned && axis.size > 0).map(|axis| (axis.role, axis.size)).collect();
    let of_role = |(role, default): (AxisRole, usize)| {
        let distinct: IndexSet<usize> =
            sizes(role, default).into_iter().filter(|&size| size > 0 && size != default).collect();
        distinct.into_iter().take(TRIALS_PER_ROLE).map(move |to| Trial { role, from: Some(default), to })
    };
    free.into_iter().flat_map(of_role).collect()
}

#[derive(Debug, thiserror::Error)]
#[error("The model fails with an empty cache, and does not say what size these axes have: {}.", .0.join(", "))]
pub struct EmptyCaches(Vec<String>);

impl UserError for EmptyCaches {
    fn remedy(&self) -> Option<Remedy> {
        Some(Remedy::OtherInputs)
    }
}

/// For a model that fails at `plan`. Only a language model's cache is sure to start empty.
pub fn empty_caches(plan: &InputPlan) -> Option<EmptyCaches> {
    let unset = || plan.axes.iter().filter(|axis| !axis.pinned);
    let is_empty = unset().any(|axis| axis.role == AxisRole::Past && axis.size == 0);
    let unknown = unset().filter(|axis| axis.role == AxisRole::Past || axis.guessed).map(|axis| axis.name.clone());
    (is_empty && plan.modality != Modality::Text).then(|| EmptyCaches(first_few(unknown, 8)))
}

#[derive(Debug, thiserror::Error)]
#[error("{axis} is {size}, but this model's table of positions has room for {most}. Use {most} tokens or fewer.")]
pub struct TooLong {
    axis: String,
    size: usize,
    most: usize,
}

impl UserError for TooLong {}

/// Whether the model fails at `plan` for having more tokens than a table of positions. `works` tries a length.
pub async fn too_long(model: &Model, plan: &InputPlan, works: impl AsyncFn(usize) -> bool) -> Option<TooLong> {
    let of_role = |role: AxisRole| plan.axes.iter().filter(move |axis| axis.role == role && axis.size > 0);
    let new = of_role(AxisRole::Sequence).max_by_key(|axis| (axis.pinned, axis.size));
    let (axis, size) = match of_role(AxisRole::Past).find(|axis| axis.pinned) {
        Some(past) => ("The context with its new tokens".into(), past.size + new.map_or(1, |new| new.size)),
        None => new.filter(|new| new.pinned).map(|new| (new.name.clone(), new.size))?,
    };
    // RoBERTa's positions start at 2.
    let lengths = table_rows(model).into_iter().flat_map(|rows| [rows, rows.saturating_sub(2)]);
    for most in lengths.filter(|length| (2..size).contains(length)).take(TRIALS_PER_ROLE) {
        if works(most).await {
            return (!works(most + 1).await).then_some(TooLong { axis, size, most });
        }
    }
    None
}

pub fn warning(default: &InputPlan, found: &InputPlan, obstacle: Obstacle) -> Warning {
    let changed = default.axes.iter().zip(&found.axes).filter(|(default, found)| default.size != found.size);
    let changes: Vec<String> =
        changed.map(|(default, found)| format!("{} {} in place of {}", found.name, found.size, default.size)).collect();
    Warning::SizeFound { obstacle, changes: changes.join(", ") }
}
