//! Reads which modules a node was made in, from what each exporter leaves in the file.

use crate::graph::Node;

/// Deeper scopes are cut off, so that a path's length stays in proportion to the file.
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    pub path: String,
    pub class: Option<String>,
}

/// Outermost first. It is empty for a node of the model itself.
pub type Scope = Vec<Level>;

/// `None` when the node does not say.
pub fn of(node: &Node) -> Option<Scope> {
    from_metadata(node).or_else(|| from_name(node))
}

/// The dynamo exporter writes parallel Python lists, from the model down to the operation.
pub fn from_metadata(node: &Node) -> Option<Scope> {
    let paths = python_list(node, "pkg.torch.onnx.name_scopes")?;
    let classes = python_list(node, "pkg.torch.onnx.class_hierarchy").unwrap_or_default();
    let (_operation, modules) = paths.split_last()?;
    if modules.first()?.starts_with("_empty_nn_module_stack") {
        return None;
    }
    let class = |at: usize| classes.get(at).and_then(|class| class.rsplit('.').next()).map(String::from);
    let named = modules.iter().enumerate().filter(|(_, path)| !path.is_empty());
    Some(named.take(DEEPEST).map(|(at, &path)| Level { path: path.into(), class: class(at) }).collect())
}

fn python_list<'a>(node: &'a Node, key: &str) -> Option<Vec<&'a str>> {
    let (_, text) = node.metadata.iter().find(|(name, _)| name == key)?;
    let items = text.strip_prefix('[')?.strip_suffix(']')?.split(", ");
    Some(items.map(|item| item.trim_matches(['\'', '"'])).collect())
}

/// TorchScript writes `/scope/scope/Op`, and tf2onnx the same without the first slash.
fn from_name(node: &Node) -> Option<Scope> {
    // ONNX Runtime's quantizer names this node after the module before it, though it works for the one after.
    if node.op == "DynamicQuantizeLinear" {
        return None;
    }
    // TensorFlow Lite joins the names of fused operations with semicolons.
    let (scopes, _operation) = node.name.split(';').next()?.rsplit_once('/')?;
    let mut scope = Scope::new();
    let mut previous = "";
    for name in scopes.split('/').filter(|name| !name.is_empty() && !name.contains("PartitionedCall")).take(DEEPEST) {
        // A `Sequential` is named again in its children: `/layer1/layer1.0`.
        let index = name.strip_prefix(previous).and_then(|rest| rest.strip_prefix('.'));
        let step = index.filter(|index| index.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(name);
        let path = scope.last().map_or_else(|| name.into(), |parent| format!("{}.{step}", parent.path));
        scope.push(Level { path, class: None });
        previous = name;
    }
    Some(scope)
}
