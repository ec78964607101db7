//! Converts a model between versions of the standard opset, one version at a time.

mod containers;
mod down;
mod history;
mod up;
mod written_out;

use std::ops::RangeInclusive;

use contract::reports::Obstacle;
use tensor::DType;

use crate::file::ir;
use crate::graph::{Model, Node};
use crate::operators::familiar;
use crate::rewrite::{Emit, rewrite};
use crate::statics::Statics;
use containers::Containers;

/// The opsets that a build can be asked for.
pub const TARGETS: RangeInclusive<i64> = contract::settings::OPSETS;

/// Why a node cannot be written in another version.
#[derive(Debug, thiserror::Error)]
enum Unconvertible {
    #[error("{what} needs opset {version} or later")]
    TooNew { what: String, version: i64 },
    #[error("{what} was dropped in opset {version}")]
    Dropped { what: &'static str, version: i64 },
    /// The next version means something else by it, or has no way to say it.
    #[error("{0}")]
    NoEquivalent(&'static str),
    #[error("it has no {0}")]
    MissingAttribute(&'static str),
    #[error("its input's type is not known")]
    UnknownType,
}

/// A node's rewrite across one version.
type Step = Result<(), Unconvertible>;

/// Returns how many nodes were rewritten. Values keep their names. Going up, unknown operators pass through.
pub fn convert(model: &mut Model, target: i64) -> Result<usize, Obstacle> {
    let source = model.opset();
    if source == target {
        return Ok(0);
    }
    check_known(model, source.max(target))?;
    check_containers(model, target).map_err(|(node, reason)| node.obstacle(reason))?;
    let mut rewrites = 0;
    let mut cross = |version: i64, step: fn(i64, &Node, &Statics, &mut Emit) -> Step| {
        let statics = Statics::of(&model.graph);
        rewrites += rewrite(&mut model.graph, |node, emit| {
            // What the opsets before 7 had is dealt with on the way into it. Other domains' nodes are left as they are.
            if version > 7 && !node.op.contains('.') {
                node.check_familiar().map_err(|reason| node.obstacle(reason))?;
            }
            step(version, node, &statics, emit).map_err(|reason| node.obstacle(reason))
        })?;
        Ok::<_, Obstacle>(())
    };
    up::VERSIONS.into_iter().filter(|&v| source < v && v <= target).try_for_each(|v| cross(v, up::to))?;
    (target + 1..=source).rev().try_for_each(|version| cross(version, down::from))?;
    if target < source {
        super::tidy::drop_unread(&mut model.graph, |_| false);
    }
    model.opsets.insert(String::new(), target);
    // A runtime refuses a newer IR than it knows, so a lower opset is of use only with the IR of its day.
    model.ir_version = ir::of_opset("", target);
    Ok(rewrites)
}

/// Refuses `model` in an opset whose operators may have changed their meanings.
pub(crate) fn check_known(model: &Model, opset: i64) -> Result<(), Obstacle> {
    let at_graph = |reason: String| Obstacle { op: format!("Opset {opset}"), node: model.graph.name.clone(), reason };
    familiar::check_opset(opset).map_err(|reason| at_graph(reason.to_string()))
}

fn check_containers(model: &Model, target: i64) -> Result<(), (&Node, Unconvertible)> {
    let containers = Containers::of(&model.graph);
    for node in model.graph.all_nodes() {
        if node.op == "Optional" && node.input(0).is_empty() {
            return Err((node, Unconvertible::NoEquivalent("the type of an empty optional is not read here")));
        }
        let added =
            |version| Some(Unconvertible::TooNew { what: containers.added_use(version, node)?.into(), version });
        if let Some(reason) = (target + 1..=model.opset()).rev().find_map(added) {
            return Err((node, reason));
        }
    }
    Ok(())
}

fn without(node: &Node, attributes: &[&str]) -> Node {
    let mut node = node.clone();
    node.attrs.retain(|name, _| !attributes.contains(&name.as_str()));
    node
}

/// `node` with `value` as its input at `index`. Inputs that are left out at the end are dropped.
fn with_input(mut node: Node, index: usize, value: &str) -> Node {
    node.inputs.resize(node.inputs.len().max(index + 1), String::new());
    node.inputs[index] = value.into();
    while node.inputs.pop_if(|name| name.is_empty()).is_some() {}
    node
}

/// The type of a node's first input, for a constant that must match it.
fn data_type(node: &Node, statics: &Statics) -> Result<DType, Unconvertible> {
    Some(statics.dtype(node.input(0))).filter(|dtype| dtype.is_numeric()).ok_or(Unconvertible::UnknownType)
}

/// The list that became an input in `version`, for the operators that have one.
fn moved_list(op: &str, version: i64) -> Option<&'static str> {
    match (version, op) {
        (13, "Split") => Some("split"),
        (13, "Squeeze" | "Unsqueeze" | "ReduceSum") => Some("axes"),
        (18, _) if op.starts_with("Reduce") && op != "ReduceSum" => Some("axes"),
        _ => None,
    }
}
