//! A model on both devices: what wonnx cannot run is on the CPU, and the rest on the GPU.

use std::collections::{HashMap, HashSet};

use contract::reports::{Division, Obstacle};
use contract::settings::EngineKind;
use runner::plan::Kind;
use runner::wiring::{LARGEST_EXACT, Output, Wiring};

use super::program::{Program, Shaders};
use super::refusal::Refusal;
use super::walk::{Walk, needed_values, refusal};
use super::{Lowered, sessions, translate};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::lower::cpu;
use crate::lower::cut::{Piece, cut};
use crate::lower::segments::{File, Segment, Segmented, names};
use crate::provenance::NodeId;
use crate::rewrite::{Outcome, PassLog};
use crate::trace::{Fact, Sources, Trace};

/// `None` where wonnx can run it all.
pub fn split(trace: &Trace, shaders: Shaders, log: &mut PassLog) -> Result<Option<Lowered>, Obstacle> {
    let mut model = Model { graph: without_constants(trace), ..trace.model.clone() };
    let (on_cpu, obstacles) = beyond_wonnx(trace, &model.graph, shaders);
    if on_cpu.is_empty() {
        return Ok(None);
    }
    let port = |name: &str| {
        let fact = trace.facts.get(name).cloned().unwrap_or_default();
        let port = ValueInfo::fixed(name, fact.dtype, &fact.shape);
        ValueInfo { shape: port.shape.filter(|_| fact.shape_from == Sources::NONE), ..port }
    };
    let pieces = cut(&model.graph, &|node| on_cpu.contains(&node.id()), &port);
    if pieces.iter().all(|piece| piece.is_apart) {
        return Err(obstacles[0].clone());
    }
    let cpu_engine = if trace.beyond_rten.is_some() || trace.narrowing.is_some() {
        EngineKind::unlowered()
    } else {
        EngineKind::Rten
    };
    let inputs = names(&model.graph.inputs);
    let outputs = names(&model.graph.outputs);
    let division = Division::new(cpu_engine, model.graph.nodes.len(), on_cpu.len(), obstacles);

    let program = Program::new(shaders);
    let mut segments = Vec::new();
    log.run("Split between the GPU and the CPU", &mut model, |model| {
        for Piece { graph, is_apart } in pieces {
            let piece = Model { graph, opsets: model.opsets.clone(), ..Model::default() };
            match is_apart {
                true if cpu_engine == EngineKind::Rten => segments.push(cpu::lower_piece(piece, &trace.facts)?),
                true => segments.push(Segment::of(Kind::Onnxruntime, piece, File::Graph(Vec::new()))),
                false => segments.extend(on_gpu(&program, trace, &piece.graph)?),
            }
        }
        let note = Some(format!("{} of {} nodes are on the CPU", on_cpu.len(), model.graph.nodes.len()));
        Ok::<_, Obstacle>(Outcome { rewrites: model.graph.nodes.len(), note })
    })?;
    let segmented = Segmented { inputs, outputs, segments, decoder: None };
    Ok(Some(Lowered { segmented, wiring: None, division: Some(division), widens_codes: program.widens_codes() }))
}

/// The traced graph, with a weight for each value that follows from the weights and the sizes.
fn without_constants(trace: &Trace) -> Graph {
    let constant = |name: &str| trace.facts.get(name).and_then(|fact| Some(fact.constant.as_ref()?.cast(fact.dtype)));
    let is_constant = |name: &str| trace.facts.get(name).is_some_and(Fact::is_constant);
    let mut graph = trace.model.graph.clone();
    trace.inline_branches_of(&mut graph, &|node| is_constant(node.input(0)));
    graph.outputs.retain(ValueInfo::is_tensor);
    let is_folded = |node: &Node| node.outputs.iter().all(|name| name.is_empty() || is_constant(name));
    let folded = Vec::from_iter(graph.nodes.extract_if(.., |node| is_folded(node)).flat_map(|node| node.outputs));
    graph.weights.extend(folded.into_iter().filter_map(|name| Some((name.clone(), constant(&name)?))));
    graph.remove_dead();
    graph
}

/// The nodes that must be on the CPU, and the reasons of those that are not there only for what they read.
fn beyond_wonnx(trace: &Trace, graph: &Graph, shaders: Shaders) -> (HashSet<NodeId>, Vec<Obstacle>) {
    let program = Program::new(shaders);
    let walk = Walk::new(&program, trace, HashMap::new());
    let take_in = |name: &String| {
        let is_exact =
            |fact: &Fact| fact.dtype.is_float() || (fact.dtype.is_numeric() && fact.max_abs <= LARGEST_EXACT);
        let can_cross = |fact: &&Fact| is_exact(fact) && fact.shape_from == Sources::NONE && !fact.is_constant();
        let value = trace.facts.get(name).filter(can_cross).map(|fact| program.input(&fact.shape));
        walk.values.borrow_mut().extend(value.map(|value| (name.clone(), value)));
    };
    graph.inputs.iter().for_each(|input| take_in(&input.name));
    let needed = needed_values(graph, &|name| walk.constant(name).is_some());
    let mut on_cpu = HashSet::new();
    let mut obstacles = Vec::new();
    for node in &graph.nodes {
        let stays_behind = node.inputs.iter().find(|name| !name.is_empty() && walk.value_of(name).is_none());
        let lowered = match (refusal(node), stays_behind) {
            (Some(reason), _) => Err(reason),
            (None, Some(name)) => Err(Refusal::CannotCross(name.clone())),
            (None, None) => walk.lower_node(node, &needed),
        };
        if let Err(reason) = lowered {
            _ = program.check();
            let only_follows = matches!(reason, Refusal::CannotCross(_)) && !obstacles.is_empty();
            obstacles.extend((!only_follows).then(|| node.obstacle(reason)));
            on_cpu.insert(node.id());
            node.outputs.iter().filter(|_| !node.op.contains("Sequence")).for_each(take_in);
        }
    }
    (on_cpu, obstacles)
}

/// Its sessions, between the two segments that convert its values.
fn on_gpu(program: &Program, trace: &Trace, graph: &Graph) -> Result<Vec<Segment>, Obstacle> {
    let (Wiring { inputs, outputs }, results) = translate(program, trace, graph, HashMap::new())?;
    let sessions =
        Vec::from_iter(sessions::divide(&program.for_wonnx(&results), &results)?.into_iter().map(Segment::from));
    let converting = |kind: Kind, wiring: Wiring, reads: Vec<String>, writes: Vec<String>| {
        let file = File::Other(vec![serde_json::to_vec(&wiring).expect("a wiring is plain data").into()]);
        Segment { kind, reads, writes, model: Model::default(), file }
    };
    let (own, lowered) = inputs.iter().map(|port| (port.name.clone(), port.lowered_name.clone())).unzip();
    let inlet = converting(Kind::Inlet, Wiring { inputs, outputs: Vec::new() }, own, lowered);
    let lowered = results.into_iter().map(super::assemble::step_name).collect();
    let own = outputs.iter().map(Output::name).collect();
    let outlet = converting(Kind::Outlet, Wiring { inputs: Vec::new(), outputs }, lowered, own);
    Ok([inlet].into_iter().chain(sessions).chain([outlet]).collect())
}
