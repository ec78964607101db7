//! Inlines calls to a model's local functions, so that nothing after reading meets one.

use std::collections::HashMap;

use super::{ReadError, limits, proto};

pub fn inline(graph: &mut proto::Graph, functions: &[proto::Function]) -> Result<(), ReadError> {
    let functions = functions.iter().map(|f| ((f.domain.as_str(), f.name.as_str(), f.overload.as_str()), f)).collect();
    let mut inliner = Inliner { functions, calls: 0, nodes: 0 };
    graph.node = inliner.expand(std::mem::take(&mut graph.node), 0)?;
    Ok(())
}

struct Inliner<'a> {
    functions: HashMap<(&'a str, &'a str, &'a str), &'a proto::Function>,
    calls: u64,
    nodes: u64,
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: Vec<proto::Node>, depth: u64) -> Result<Vec<proto::Node>, ReadError> {
        limits::check_nesting(depth)?;
        let mut expanded = Vec::with_capacity(nodes.len());
        for mut node in nodes {
            self.nodes += 1;
            limits::check_nodes(self.nodes)?;
            let key = (node.domain.as_str(), node.op_type.as_str(), node.overload.as_str());
            if let Some(function) = self.functions.get(&key).copied() {
                self.calls += 1;
                let scope = if node.name.is_empty() { &function.name } else { &node.name };
                let call = Call { function, node: &node, scope, number: self.calls };
                let mut body = function.node.clone();
                call.bind(&mut body);
                expanded.extend(self.expand(body, depth + 1)?);
            } else {
                for graph in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
                    graph.node = self.expand(std::mem::take(&mut graph.node), depth + 1)?;
                }
                expanded.push(node);
            }
        }
        Ok(expanded)
    }
}

struct Call<'a> {
    function: &'a proto::Function,
    node: &'a proto::Node,
    scope: &'a str,
    number: u64,
}

impl Call<'_> {
    /// Rewrites a copy of the function's body in terms of the caller's values and attributes.
    fn bind(&self, body: &mut [proto::Node]) {
        for node in body {
            node.name = format!("{}/{}", self.scope, if node.name.is_empty() { &node.op_type } else { &node.name });
            if node.metadata_props.is_empty() {
                node.metadata_props.clone_from(&self.node.metadata_props);
            }
            node.input.iter_mut().chain(&mut node.output).for_each(|name| self.rename(name));
            node.attribute =
                std::mem::take(&mut node.attribute).into_iter().filter_map(|a| self.attribute(a)).collect();
        }
    }

    fn attribute(&self, mut attribute: proto::Attribute) -> Option<proto::Attribute> {
        if !attribute.ref_attr_name.is_empty() {
            let mut given = self.node.attribute.iter().chain(&self.function.attribute_proto);
            let value = given.find(|given| given.name == attribute.ref_attr_name)?;
            return Some(proto::Attribute { name: attribute.name, ..value.clone() });
        }
        if let Some(graph) = &mut attribute.g {
            self.bind(&mut graph.node);
            graph.input.iter_mut().chain(&mut graph.output).for_each(|value| self.rename(&mut value.name));
            graph.initializer.iter_mut().for_each(|weight| self.rename(&mut weight.name));
        }
        Some(attribute)
    }

    fn rename(&self, name: &mut String) {
        let position = |formal: &[String]| formal.iter().position(|formal| formal == name);
        let output = position(&self.function.output).and_then(|at| self.node.output.get(at)).filter(|n| !n.is_empty());
        if let Some(at) = position(&self.function.input) {
            *name = self.node.input.get(at).cloned().unwrap_or_default();
        } else if let Some(output) = output {
            name.clone_from(output);
        } else if !name.is_empty() {
            *name = format!("{}#{}/{name}", self.function.name, self.number);
        }
    }
}
