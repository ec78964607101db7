//! A rewrite goes by an operator's name, and would drop what it does not know of a node. So such a node is kept from
//! every pass, and refused by conversion and by lowering.

use super::signatures::{self, FLAGS};
use crate::graph::{Attr, Graph, Model, Node};
use crate::statics::among;

/// The newest standard opset whose operators' meanings are known.
pub const NEWEST_OPSET: i64 = 29;

/// Before an operator's name, it makes the node one of a domain that no pass knows.
pub(super) const ASIDE: &str = "\0.";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unfamiliar {
    #[error("its attribute \"{0}\" is not one that the workbench knows")]
    Attribute(String),
    #[error("its attribute \"{0}\" has a value that the workbench does not know")]
    Value(String),
    #[error("it has more than the {0} inputs that the workbench knows")]
    Inputs(usize),
    #[error("the workbench knows opsets up to {NEWEST_OPSET}, and an operator may mean something else in opset {0}")]
    Opset(i64),
}

impl Node {
    pub(crate) fn check_familiar(&self) -> Result<(), Unfamiliar> {
        let Some((inputs, attributes)) = signatures::of(&self.op) else { return Ok(()) };
        if self.inputs.iter().skip(inputs).any(|name| !name.is_empty()) {
            return Err(Unfamiliar::Inputs(inputs));
        }
        self.attrs.iter().try_for_each(|(name, value)| {
            if !among(name, attributes) {
                return Err(Unfamiliar::Attribute(name.clone()));
            }
            let choices = signatures::choices(&self.op, name).or(among(name, FLAGS).then_some("0 1"));
            let is_known = choices.is_none_or(|choices| word(value).is_some_and(|word| among(&word, choices)));
            if is_known { Ok(()) } else { Err(Unfamiliar::Value(name.clone())) }
        })
    }
}

fn word(value: &Attr) -> Option<String> {
    match value {
        Attr::Text(text) => Some(text.clone()),
        Attr::Int(number) => Some(number.to_string()),
        Attr::Float(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn check_opset(opset: i64) -> Result<(), Unfamiliar> {
    if opset > NEWEST_OPSET { Err(Unfamiliar::Opset(opset)) } else { Ok(()) }
}

/// Runs `pass` with the unfamiliar nodes under names that it cannot match.
pub fn with_unfamiliar_aside<T>(model: &mut Model, pass: impl FnOnce(&mut Model) -> T) -> T {
    rename(&mut model.graph, |node| node.check_familiar().is_err().then(|| format!("{ASIDE}{}", node.op)));
    let result = pass(model);
    rename(&mut model.graph, |node| node.op.strip_prefix(ASIDE).map(String::from));
    result
}

fn rename(graph: &mut Graph, new_op: fn(&Node) -> Option<String>) {
    graph.for_each_graph(&mut |graph| {
        for node in &mut graph.nodes {
            if let Some(op) = new_op(node) {
                node.op = op;
            }
        }
    });
}
