//! Lowering for wonnx, to the few forms that its shaders or ours compute: all floats, at the shapes of one trace.

mod arithmetic;
mod assemble;
mod convolution;
mod decoder;
mod elementwise;
mod matrix;
mod movement;
mod program;
mod quantised;
mod read_back;
mod rearrange;
mod reduce;
mod refusal;
mod sessions;
mod site;
mod split;
mod tuned;
mod walk;

use std::collections::HashMap;

use contract::reports::{Division, Obstacle};
use runner::wiring::{Output, Port};
pub use runner::wiring::{Wiring, WiringError};
use tensor::{DType, Tensor};

use super::modernise;
use super::segments::{Segment, Segmented};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::rewrite::{Index, Outcome, PassLog};
use crate::trace::Trace;
use crate::varying::Varying;
use assemble::Session;
pub use decoder::lower_decoder;
pub use program::Shaders;
use program::{Program, Value};
use refusal::Refusal;
pub use split::split;
pub(super) use tuned::with_shaders_in_names;
use walk::{Walk, refusal};

pub struct Lowered {
    /// One for each of wonnx's sessions.
    pub segmented: Segmented,
    /// `None` where the engine takes the model's own inputs and outputs.
    pub wiring: Option<Wiring>,
    /// Of a model that is split with the CPU.
    pub division: Option<Division>,
    /// Whether its quantised weights reach the GPU as floats.
    pub widens_codes: bool,
}

/// The one input whose value a build is fixed to.
const BRANCH_INPUT: &str = "use_cache_branch";
const PASS: &str = "Lower for wonnx";

/// The model that wonnx is given, for the shapes that `trace` ran at.
pub fn lower(trace: &Trace, shaders: Shaders, log: &mut PassLog) -> Result<Lowered, Obstacle> {
    let program = Program::new(shaders);
    let mut segments = Vec::new();
    let mut wiring = Wiring::default();
    let mut results = Vec::new();
    log.run(PASS, &mut trace.model.clone(), |model| {
        (wiring, results) = translate(&program, trace, &trace.model.graph, HashMap::new())?;
        let sessions = sessions::divide(&program.for_wonnx(&results), &results)?;
        let several = if sessions.len() > 1 { format!(" in {} sessions", sessions.len()) } else { String::new() };
        let floats = if program.keeps_fp16 { "f16" } else { "f32" };
        let note = Some(format!("{} shaders{several}, in {floats} at fixed shapes", count_shaders(&sessions)));
        model.graph = all_together(&sessions);
        segments = Vec::from_iter(sessions.into_iter().map(Segment::from));
        Ok::<_, Obstacle>(Outcome { rewrites: trace.executed(&trace.model.graph).len(), note })
    })?;
    wiring.keep_inputs_of(segments.iter().flat_map(|segment| &segment.reads));
    let inputs = wiring.inputs.iter().map(|port| port.lowered_name.clone()).collect();
    let outputs = results.into_iter().map(assemble::step_name).collect();
    let segmented = Segmented { inputs, outputs, segments, decoder: None };
    Ok(Lowered { segmented, wiring: Some(wiring), division: None, widens_codes: program.widens_codes() })
}

fn count_shaders(sessions: &[Session]) -> usize {
    sessions.iter().flat_map(|session| &session.model.graph.nodes).filter(|node| node.op != "Reshape").count()
}

/// For the log, which takes its size.
fn all_together(sessions: &[Session]) -> Graph {
    let mut graph = Graph::default();
    for (at, Graph { nodes, weights, .. }) in sessions.iter().map(|session| session.model.graph.clone()).enumerate() {
        graph.nodes.extend(nodes);
        graph.weights.extend(weights.into_iter().map(|(name, weight)| (format!("{at}{name}"), weight)));
    }
    graph
}

/// Adds `graph`, which is the traced one or a piece of it, to `program`. The inputs in `given` are not fed. Returns its
/// wiring and the steps that are read back.
fn translate(
    program: &Program,
    trace: &Trace,
    graph: &Graph,
    given: HashMap<String, Value>,
) -> Result<(Wiring, Vec<usize>), Obstacle> {
    let is_fed = |input: &&ValueInfo| trace.facts[&input.name].constant.is_none() && !given.contains_key(&input.name);
    let fed = Vec::from_iter(graph.inputs.iter().filter(is_fed));
    let walk = Walk::new(program, trace, given);
    let port = |name: &str, dtype: DType, step: usize| Port {
        name: name.into(),
        dtype,
        shape: trace.facts[name].shape.clone(),
        lowered_name: assemble::step_name(step),
        offset: 0,
    };
    let mut wiring = Wiring::default();
    for input in fed {
        let value = program.input(&trace.facts[&input.name].shape);
        wiring.inputs.extend(value.step().map(|step| port(&input.name, input.dtype, step)));
        walk.values.borrow_mut().insert(input.name.clone(), value);
    }
    let input_steps = program.steps().len();
    walk.lower_graph(graph)?;
    let index = Index::of(graph);
    let mut results = Vec::new();
    for ValueInfo { name, .. } in &graph.outputs {
        let dtype = trace.outputs.get(name).map_or(trace.facts[name].dtype, |traced| traced.dtype);
        let mut value =
            walk.constant(name).is_none().then(|| walk.value_of(name)).flatten().filter(|value| value.len() > 0);
        // wonnx reads back only what a shader wrote.
        if let Some(input) = value.as_ref().filter(|value| value.step().is_some_and(|step| step < input_steps)) {
            program.attribute_to(index.producer(name));
            value = Some(program.per_channel(&input.view(&[1, 1, 1, input.len()]), &Value::scalar(1.0), None));
        }
        let step = value.as_ref().and_then(Value::step);
        results.extend(value.filter(|_| step.is_some()).map(|value| (value, index.producer(name))));
        let constant = || {
            let known = trace.outputs.get(name).or(walk.constant(name));
            Output::Constant(
                name.clone(),
                known.map_or_else(|| Tensor::zeros(dtype, &trace.facts[name].shape), |known| known.cast(dtype)),
            )
        };
        wiring.outputs.push(step.map_or_else(constant, |step| Output::Computed(port(name, dtype, step))));
    }
    if results.is_empty() {
        let node = graph.outputs.first().map(|output| output.name.clone()).unwrap_or_default();
        return Err(Obstacle { op: "Output".into(), node, reason: Refusal::NothingToRun.to_string() });
    }
    let read_back = read_back::join(program, results, &mut wiring);
    Ok((wiring, read_back))
}

/// The nodes that wonnx cannot run, judged without running anything. `on_rten` are those that rten cannot.
pub fn obstacles(model: &Model, on_rten: &[Obstacle]) -> Vec<Obstacle> {
    let mut found = Vec::new();
    if let Ok(model) = modernise(model) {
        let inputs = model.graph.input_names().filter(|&name| name != BRANCH_INPUT);
        let varying = Varying::of(&model.graph.nodes, inputs, Node::is_random);
        let lowered = varying.nodes.iter().filter(|node| node.op != "If" || varying.contains(node.input(0)));
        found.extend(lowered.filter_map(|node| Some(node.obstacle(refusal(node)?))));
    }
    let untraceable = |obstacle: Obstacle| Obstacle {
        reason: format!("lowering for wonnx starts with a run on rten, where {}", obstacle.reason),
        ..obstacle
    };
    found.extend(on_rten.iter().cloned().map(untraceable));
    found
}
