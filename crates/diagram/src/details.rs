//! What the panel beside the graph says of the selected box.

use std::collections::BTreeSet;

use contract::format::{bytes, count, duration, number, scaled};
use contract::protocol::diagram::{Details, Figures, Key, Outline, OutlineValue};
use contract::settings::Device;

use crate::measured::Measured;
use crate::parts::Parts;

/// A Concat can have hundreds of inputs.
const LISTED_VALUES: usize = 24;
const LISTED_OBSTACLES: usize = 4;

type Facts = Vec<(String, String)>;

pub fn of(outline: &Outline, parts: &Parts, measured: &Measured, key: &Key) -> Details {
    let Some(part) = parts.find(key) else {
        let value = outline.values.iter().find(|value| matches!(key, Key::Value(name) if *name == value.name));
        let of_value = |value: &OutlineValue| (value.name.clone(), vec![("Value".into(), kind(value))]);
        let (title, facts) = value.map(of_value).unwrap_or_default();
        return Details { title, facts, ..Details::default() };
    };
    let nodes = parts.nodes(part);
    let operators: BTreeSet<usize> = nodes.iter().flat_map(|&node| &measured.operators[node]).copied().collect();
    let figures = figures(measured.figures(nodes));
    let facts = match parts.node(part) {
        Some(node) => of_node(outline, measured, node, figures),
        None => [of_group(outline, parts, part), figures].concat(),
    };
    let obstacles = nodes.iter().map(|&node| &outline.nodes[node]).filter_map(|node| {
        let why =
            node.stops_rten.as_ref().map(|why| ("rten", why)).or(node.stops_wonnx.as_ref().map(|why| ("wonnx", why)));
        why.map(|(engine, why)| format!("{engine} cannot run {}: {why}", node.op))
    });
    let title = match &parts[part].key {
        Key::Module(name) | Key::Node(name) | Key::Body(name) if !name.is_empty() => name,
        _ => &parts[part].title,
    };
    Details {
        title: title.clone(),
        facts,
        obstacles: BTreeSet::from_iter(obstacles).into_iter().take(LISTED_OBSTACLES).collect(),
        operators: operators.into_iter().collect(),
    }
}

fn kind(value: &OutlineValue) -> String {
    let weight = value.weight_bytes.map(|size| format!("a weight of {}", bytes(size)));
    let dtype = Some(value.dtype).filter(|dtype| *dtype != Default::default()).map(|dtype| dtype.to_string());
    let known = Vec::from_iter([dtype, value.shape.clone(), weight].into_iter().flatten()).join(", ");
    if known.is_empty() { "not known".into() } else { known }
}

fn figures(Figures { ms, flops, error, is_broken, .. }: Figures) -> Facts {
    let error = is_broken.then(|| "NaN, infinite or misshapen".into()).or(error.map(number));
    let flops = flops.filter(|&flops| flops > 0).map(|flops| scaled(flops as f64, "FLOP"));
    let known = [("Time", ms.map(duration)), ("Work", flops), ("Largest error", error)];
    known.into_iter().filter_map(|(name, figure)| Some((name.into(), figure?))).collect()
}

fn of_node(outline: &Outline, measured: &Measured, at: usize, figures: Facts) -> Facts {
    let node = &outline.nodes[at];
    let module = outline.tree.modules[node.module].label();
    let mut facts = vec![("Operator".into(), node.op.clone()), ("Module".into(), module.into())];
    facts.extend(figures);
    for operator in measured.operators[at].iter().map(|&row| &measured.overlay.operators[row]) {
        let device = if operator.device == Device::Webgpu { "GPU" } else { "CPU" };
        let fused = if operator.name == node.name { String::new() } else { format!(", fused into {}", operator.name) };
        facts.push(("Ran as".into(), format!("{} on the {device}{fused}", operator.op)));
    }
    for (side, values) in [("Input", &node.reads), ("Output", &node.writes)] {
        let fact = |(place, &value): (usize, &usize)| (format!("{side} {place}"), kind(&outline.values[value]));
        facts.extend(values.iter().enumerate().take(LISTED_VALUES).map(fact));
    }
    facts.extend(node.attributes.iter().cloned());
    facts
}

fn of_group(outline: &Outline, parts: &Parts, part: usize) -> Facts {
    let read: BTreeSet<&usize> = parts.nodes(part).iter().flat_map(|&node| &outline.nodes[node].reads).collect();
    let weights = read.into_iter().filter_map(|&value| outline.values[value].weight_bytes).sum();
    let class = parts[part].class.clone().map(|class| ("Class", class));
    let nodes = count(parts.nodes(part).len() as u64);
    let facts = [("Nodes", nodes), ("Holds", parts.holds(outline, part)), ("Weights", bytes(weights))];
    class.into_iter().chain(facts).map(|(name, value)| (name.into(), value)).collect()
}
