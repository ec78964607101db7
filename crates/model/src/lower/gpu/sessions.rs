//! Divides a program that is too deep for one of wonnx's sessions between several.

use contract::reports::Obstacle;
use tensor::DType;

use super::assemble::{Session, TooDeep, assemble, count_readers};
use super::program::{Step, Value};
use super::refusal::Refusal;

/// Those that together compute the steps in `outputs`, in the order that they run.
pub fn divide(steps: &[Step], outputs: &[usize]) -> Result<Vec<Session>, Obstacle> {
    let is_live = count_readers(steps, 0..steps.len(), outputs);
    let mut last_reads = Vec::from_iter(0..steps.len());
    for (at, step) in steps.iter().enumerate().filter(|&(at, _)| is_live[at] > 0) {
        step.inputs.iter().filter_map(Value::step).for_each(|input| last_reads[input] = at);
    }
    outputs.iter().for_each(|&output| last_reads[output] = steps.len());

    let mut sessions = Vec::new();
    let mut start = 0;
    while start < steps.len() {
        let leaving = |end: usize| {
            Vec::from_iter((start..end).filter(|&at| last_reads[at] >= end && !steps[at].inputs.is_empty()))
        };
        let mut end = steps.len();
        let session = loop {
            let deepest = match assemble(steps, start..end, &leaving(end)) {
                Ok(session) => break session,
                Err(TooDeep(step)) => step,
            };
            // Each value that leaves is a wait for the GPU, and only floats can.
            let cost = |end: usize| {
                let leaving = Some(leaving(end)).filter(|all| all.iter().all(|&at| steps[at].dtype == DType::F32))?;
                let elements: u64 = leaving.iter().map(|&at| tensor::element_count(&steps[at].shape)).sum();
                Some(((leaving.len(), elements), end))
            };
            let ends = (start.midpoint(deepest) + 1..=deepest).rev().filter_map(cost);
            let refused = || Obstacle {
                op: "Graph".into(),
                node: steps[deepest].node.name.clone(),
                reason: Refusal::TooDeep.to_string(),
            };
            (_, end) = ends.min_by_key(|&(cost, _)| cost).ok_or_else(refused)?;
        };
        sessions.extend(Some(session).filter(|session| !session.model.graph.outputs.is_empty()));
        start = end;
    }
    Ok(sessions)
}
