//! A decoder's step at fixed shapes, on a cache that stays on the GPU. `runner::decoder` drives it.

use std::collections::HashMap;

use contract::reports::Obstacle;
use runner::decoder::{DecoderPlan, Decoding, Form, resized};
use runner::workload::Supply;
use tensor::{DType, Tensor, Tensors};

use super::assemble::{Session, share_weights, step_name};
use super::program::{Cache, Program, Shaders, Source, Value, op};
use super::refusal::Refusal;
use super::{Lowered, PASS, all_together, count_shaders, sessions, translate};
use crate::graph::{Graph, Model};
use crate::lower::segments::{Segment, Segmented};
use crate::rewrite::{Outcome, PassLog};
use crate::trace::{Trace, TraceOptions, trace};

/// How far free slots may move a logit, as a share of the largest. They add only zeros to its sums.
const TOLERANCE: f64 = 1e-4;

impl Program {
    /// The cache's slots and then `new`, with no copy of either. `new` is also written into the first free slots, which
    /// are masked in this step, so it does not matter whether that comes before the step reads them.
    pub fn append(&self, cache: Cache, shape: &[usize], new: &Value, dtype: DType) -> Value {
        let dtype = if self.keeps_fp16 && dtype == DType::F16 { dtype } else { DType::F32 };
        let slots = Value { source: Source::Cache(Cache { dtype, ..cache }), shape: shape.to_vec() };
        let [slots, new] = [&slots, new].map(|x| x.view(&x.around(cache.axis..cache.axis + 1)));
        let free_slot = Value { source: Source::Step(cache.free_slot), shape: vec![1] };
        let kept = self.push(op("WriteSlots").with("to", dtype), &[&new, &slots, &free_slot], &new.shape);
        self.push(op("Append"), &[&slots, &kept], &[new.shape[0], slots.shape[1] + new.shape[1], new.shape[2]])
    }
}

fn refused(node: &str, reason: Refusal) -> Obstacle {
    Obstacle { op: "Cache".into(), node: node.into(), reason: reason.to_string() }
}

/// The step in both its widths, with one copy of the weights.
pub fn lower_decoder(
    model: &Model,
    decoding: &Decoding,
    shaders: Shaders,
    log: &mut PassLog,
) -> Result<Lowered, Obstacle> {
    let stage = &decoding.stage;
    let is_known = |name: &&str| *name == stage.result || stage.caches.iter().any(|cache| cache.output == *name);
    if let Some(other) = model.graph.outputs.iter().map(|output| output.name.as_str()).find(|name| !is_known(name)) {
        return Err(refused(other, Refusal::OtherOutput));
    }
    let program = Program::new(shaders);
    let mut segmented = None;
    log.run(PASS, &mut model.clone(), |logged| {
        let of_token = traced(model, decoding, 1)?;
        check_free_slots(model, decoding, &of_token)?;
        let (for_token, dtypes, token_sessions) = lower_step(&program, &of_token, decoding, 1)?;
        let rewrites = of_token.executed(&of_token.model.graph).len();
        drop(of_token);
        let (for_chunk, _, chunk_sessions) =
            lower_step(&program, &traced(model, decoding, decoding.chunk)?, decoding, decoding.chunk)?;
        let note = format!(
            "{} shaders for a token and {} for {} of a prompt, in {} with a cache of {} slots",
            count_shaders(&token_sessions),
            count_shaders(&chunk_sessions),
            decoding.chunk,
            if program.keeps_fp16 { "f16" } else { "f32" },
            decoding.capacity
        );
        let mut sessions = Vec::from_iter(token_sessions.into_iter().chain(chunk_sessions));
        share_weights(&mut sessions);
        logged.graph = all_together(&sessions);
        let forms = [&for_token, &for_chunk];
        let inputs = |form: &Form| {
            Vec::from_iter(
                form.wiring.inputs.iter().map(|port| port.lowered_name.clone()).chain([form.free_slot.clone()]),
            )
        };
        segmented = Some(Segmented {
            inputs: forms.into_iter().flat_map(inputs).collect(),
            outputs: forms.into_iter().flat_map(Form::logits).cloned().collect(),
            segments: sessions.into_iter().map(Segment::from).collect(),
            decoder: Some(DecoderPlan { decoding: decoding.clone(), dtypes, for_chunk, for_token }),
        });
        Ok::<_, Obstacle>(Outcome { rewrites, note: Some(note) })
    })?;
    let segmented = segmented.expect("the pass has run");
    Ok(Lowered { segmented, wiring: None, division: None, widens_codes: program.widens_codes() })
}

/// The model's own inputs for so many tokens, after one that is in the cache.
fn after_one_token(decoding: &Decoding, count: usize) -> Tensors {
    let mut feeds = decoding.stage.batch(&vec![1; count], 1, 1);
    for (number, cache) in decoding.stage.caches.iter().enumerate() {
        let shape = cache.shape(1);
        let values = (0..shape.iter().product()).map(|at: usize| ((at + number) as f64).sin());
        feeds.insert(cache.input.clone(), Tensor::from_f64s(cache.dtype, &shape, values));
    }
    feeds
}

/// On those inputs, as the step of that `width` gets them.
fn traced(model: &Model, decoding: &Decoding, width: usize) -> Result<Trace, Obstacle> {
    let Decoding { stage, capacity, .. } = decoding;
    let own = after_one_token(decoding, width);
    let mut feeds =
        decoding.padded(&own, 1, 0..width, width).map_err(|why| refused("", Refusal::Part(why.to_string())))?;
    for cache in &stage.caches {
        let axis = cache.axis().ok_or_else(|| refused(&cache.input, Refusal::NotAppended))?;
        feeds.insert(cache.input.clone(), resized(&own[&cache.input], axis, *capacity));
    }
    let switches = [Supply::IsLater, Supply::One].into_iter().flat_map(|supply| stage.supplied(supply));
    let fixed = Vec::from_iter(switches.map(|input| input.name.clone()));
    trace(model, &feeds, &TraceOptions { fixed: &fixed, ..TraceOptions::default() }).map_err(|error| error.obstacle)
}

/// A model may count positions or a window by the cache's length, which no mask corrects. So it is tried both ways.
fn check_free_slots(model: &Model, decoding: &Decoding, padded: &Trace) -> Result<(), Obstacle> {
    let options = TraceOptions { drops_large_constants: true, ..TraceOptions::default() };
    let exact = trace(model, &after_one_token(decoding, 1), &options).map_err(|error| error.obstacle)?;
    let name = &decoding.stage.result;
    let limit = exact.outputs[name].max_abs() * if exact.outputs[name].dtype == DType::F16 { 2e-3 } else { TOLERANCE };
    let pairs = exact.outputs[name].to_f64s().into_iter().zip(padded.outputs[name].to_f64s());
    let agree = pairs.into_iter().all(|(exact, padded)| exact == padded || (exact - padded).abs() <= limit);
    agree.then_some(()).ok_or_else(|| refused(name, Refusal::SeesFreeSlots(decoding.capacity)))
}

/// Returns what each cache is stored as too.
fn lower_step(
    program: &Program,
    trace: &Trace,
    decoding: &Decoding,
    width: usize,
) -> Result<(Form, Vec<DType>, Vec<Session>), Obstacle> {
    let Decoding { stage, capacity, .. } = decoding;
    if trace.outputs[&stage.result].shape.split_last().is_none_or(|(_, rows)| rows != [1, width]) {
        return Err(refused(&stage.result, Refusal::NoForm("logits that are not one row for each token".into())));
    }
    let free_slot = program.steps().len();
    program.input(&[1]);
    let mut caches = HashMap::new();
    for (number, cache) in stage.caches.iter().enumerate() {
        let source = Source::Cache(Cache { number, axis: cache.axis().unwrap_or(0), free_slot, dtype: DType::F32 });
        caches.insert(cache.input.clone(), Value { source, shape: cache.shape(*capacity) });
    }
    let mut graph: Graph = trace.model.graph.clone();
    graph.outputs.retain(|output| output.name == stage.result);
    let (mut wiring, results) = translate(program, trace, &graph, caches)?;
    let stored_as = |number: usize| {
        let steps = program.steps();
        let reads_it = |input: &Value| input.cache().is_some_and(|cache| cache.number == number);
        match Vec::from_iter(steps[free_slot..].iter().filter(|step| step.inputs.iter().any(reads_it)))[..] {
            [write, _] if write.node.op == "WriteSlots" => {
                Ok(write.inputs[1].cache().map_or(DType::F32, |own| own.dtype))
            }
            _ => Err(refused(&stage.caches[number].input, Refusal::NotAppended)),
        }
    };
    let dtypes = (0..stage.caches.len()).map(stored_as).collect::<Result<_, _>>()?;
    let sessions = sessions::divide(&program.for_wonnx(&results), &results)?;
    wiring.keep_inputs_of(sessions.iter().flat_map(|session| &session.model.graph.inputs).map(|input| &input.name));
    Ok((Form { width, wiring, free_slot: step_name(free_slot) }, dtypes, sessions))
}
