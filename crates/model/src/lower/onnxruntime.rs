//! ONNX Runtime gets the standard file as it is, so its faults are not mended. Where it has one, it is no reference.

use contract::reports::Obstacle;

use crate::graph::{Model, Node};
use crate::statics::among;

/// The first node that ONNX Runtime is known to compute otherwise than the standard says.
pub fn fault(model: &Model) -> Option<Obstacle> {
    let wrongly = |node: &Node| Some(node.obstacle(format!("it is known to compute {} wrongly", form(node)?)));
    model.graph.all_nodes().find_map(wrongly)
}

/// JSEP ignores such a mask.
pub fn has_masked_groups(model: &Model) -> bool {
    model.graph.all_nodes().any(|node| node.op == "com.microsoft.GroupQueryAttention" && !node.input(10).is_empty())
}

fn form(node: &Node) -> Option<&'static str> {
    let is_set = |flag: &str| node.int(flag) == Some(1);
    let is_dilated_pool = among(&node.op, "AveragePool LpPool MaxPool")
        && node.ints("dilations").is_some_and(|dilations| dilations.iter().any(|&dilation| dilation > 1));
    let gives_masked_scores = !node.output(3).is_empty() && node.int("qk_matmul_output_mode") == Some(2);
    match () {
        () if is_dilated_pool && node.text("auto_pad").is_some_and(|padding| padding.starts_with("SAME")) => {
            Some("the padding of a dilated pool")
        }
        () if is_dilated_pool && is_set("ceil_mode") && is_set("count_include_pad") => {
            Some("the last window of a dilated average")
        }
        () if node.op == "Attention" && is_set("is_causal") && gives_masked_scores => Some("the masked scores"),
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Graph;

    #[test]
    fn only_the_forms_that_it_gets_wrong_are_faults() {
        let pool = Node::new("MaxPool", &["x"], &["y"]).with("auto_pad", "SAME_UPPER");
        let reason = |node: Node| fault(&Model::new(Graph { nodes: vec![node], ..Graph::default() }, 22));
        assert_eq!(reason(pool.clone().with("dilations", vec![1, 1])), None);
        assert!(reason(pool.with("dilations", vec![1, 2])).unwrap().reason.contains("dilated pool wrongly"));
    }
}
