//! Our own shaders for wonnx. Steps are fused into groups, and each group becomes one node that only stands in for it:
//! wonnx gives that node its buffers and its turn, and `public/shaders.js` gives it our WGSL.

mod expression;
mod fusion;
mod packed;
mod product;
mod rows;
mod shader;
mod window;

use tensor::DType;

use super::program::{Step, op};
use crate::graph::{Model, Node};
use fusion::{Core, Group};
use shader::Shader;

/// The attribute of a stand-in that holds its shader, as JSON.
const SHADER: &str = "shader";
/// The start of a label that holds a shader. `public/shaders.js` has it too.
const MARK: char = '\0';

/// `steps`, with a stand-in for the last of each group. The others of the group are then read by none.
pub fn with_stand_ins(steps: &[Step], outputs: &[usize], has_f16: bool) -> Vec<Step> {
    let mut result = steps.to_vec();
    for group in fusion::groups(steps, outputs) {
        result[group.root] = stand_in(steps, &group, has_f16);
    }
    result
}

fn stand_in(steps: &[Step], group: &Group, has_f16: bool) -> Step {
    let mut shader = Shader::new(steps, group, has_f16);
    let named_after = match group.core {
        Core::Layer(layer) => layer,
        Core::Elements | Core::Rows(_) => group.root,
    };
    let workgroups = match (&group.core, steps[named_after].node.op.as_str()) {
        (Core::Rows(reductions), _) => rows::with_reductions(&mut shader, reductions),
        (Core::Elements, _) => window::elements(&mut shader),
        (_, "MatMul") => product::matmul(&mut shader, named_after),
        (_, "Conv") if product::suits(&steps[named_after]) => product::convolution(&mut shader, named_after),
        (_, "Conv") => window::depthwise(&mut shader, named_after),
        (_, "MaxPool" | "AveragePool") => window::pool(&mut shader, named_after),
        _ => rows::reduction(&mut shader, named_after),
    };
    let (json, inputs) = shader.finish(workgroups);
    let mut provenance = steps[group.root].node.provenance.clone();
    provenance.absorb(group.members.iter().map(|&member| &steps[member].node.provenance));
    // wonnx takes a Concat of any number of inputs, and does not check its size.
    let node = op("Concat").with("axis", 0).with(SHADER, json.as_str());
    let node = Node { name: steps[named_after].node.name.clone(), provenance, ..node };
    Step { node, inputs, shape: shader::stored_shape(&steps[group.root]), dtype: DType::F32 }
}

/// With each shader moved into its node's name, which is all of a node that wonnx tells the device.
pub fn with_shaders_in_names(model: &Model) -> Model {
    let mut model = model.clone();
    for node in &mut model.graph.nodes {
        let name = node.name.trim_start_matches(MARK);
        node.name = node.text(SHADER).map_or(name.into(), |json| format!("{MARK}{json}{MARK}{name}"));
        node.attrs.remove(SHADER);
    }
    model
}
