//! Runs the body of a `Loop` or a `Scan` node by node. An engine runs it whole, and shows none of its values.

use tensor::{DType, Tensor};

use super::{Fact, Sources, TraceError, Tracer, Value};
use crate::graph::{Graph, Node, resolve_axis};

/// Later turns seldom show anything new, and each node is a model of its own.
const MOST_TURNS: usize = 1000;

impl Tracer<'_> {
    /// `node` has run, and its inputs are still held.
    pub(super) async fn replay(&mut self, node: &Node) -> Result<(), TraceError> {
        let Some(body) = node.graph("body") else { return Ok(()) };
        let given = Vec::from_iter(node.inputs.iter().map(|name| self.values.get(name).cloned()));
        if node.op == "Loop" {
            self.replay_loop(body, &given).await
        } else {
            self.replay_scan(node, body, &given).await
        }
    }

    async fn replay_loop(&mut self, body: &Graph, given: &[Option<Value>]) -> Result<(), TraceError> {
        let item = |value: Option<&Value>| value?.tensor()?.item();
        let [turns, condition] = [0, 1].map(|at| item(given.get(at).and_then(Option::as_ref)));
        let mut goes_on = condition != Some(0.0);
        let mut carried = Vec::from_iter(given.iter().skip(2).flatten().cloned());
        for turn in 0..turns.map_or(MOST_TURNS, |turns| MOST_TURNS.min(turns as usize)) {
            if !goes_on {
                break;
            }
            let own = [Tensor::scalar(DType::I64, turn as f64), Tensor::scalar(DType::Bool, 1.0)].map(Value::Tensor);
            let outputs = self.turn(body, [&own[..], &carried].concat()).await?;
            goes_on = condition.is_none() || item(outputs.first()) != Some(0.0);
            carried = outputs.into_iter().skip(1).take(carried.len()).collect();
        }
        Ok(())
    }

    async fn replay_scan(&mut self, node: &Node, body: &Graph, given: &[Option<Value>]) -> Result<(), TraceError> {
        let given = Vec::from_iter(given.iter().flatten().cloned());
        let states = given.len().saturating_sub(node.int("num_scan_inputs").unwrap_or(0) as usize);
        let setting = |name: &str, at: usize| node.ints(name).and_then(|all| all.get(at).copied()).unwrap_or(0);
        let mut carried = given[..states].to_vec();
        for turn in 0..MOST_TURNS {
            let slice_of = |(at, value): (usize, &Value)| {
                let is_reversed = setting("scan_input_directions", at) == 1;
                slice(value.tensor()?, setting("scan_input_axes", at), turn, is_reversed).map(Value::Tensor)
            };
            let Some(slices) = given[states..].iter().enumerate().map(slice_of).collect() else { break };
            carried = self.turn(body, [carried, slices].concat()).await?.into_iter().take(states).collect();
        }
        Ok(())
    }

    /// Returns the body's outputs.
    async fn turn(&mut self, body: &Graph, inputs: Vec<Value>) -> Result<Vec<Value>, TraceError> {
        for (input, value) in body.inputs.iter().zip(inputs) {
            self.record(
                &input.name,
                value,
                Fact { dtype: input.dtype, value_from: Sources::input(0), ..Fact::default() },
            );
        }
        self.run_graph(body).await?;
        Ok(body.outputs.iter().filter_map(|output| self.values.get(&output.name).cloned()).collect())
    }
}

/// `None` past the end of the axis.
fn slice(tensor: &Tensor, axis: i64, turn: usize, is_reversed: bool) -> Option<Tensor> {
    let axis = resolve_axis(axis, tensor.shape.len()).filter(|_| tensor.dtype.is_numeric() && !tensor.is_empty())?;
    let mut shape = tensor.shape.clone();
    let length = shape.remove(axis);
    let from_end = length.checked_sub(turn + 1)?;
    let width = tensor.dtype.bytes_for(shape[axis..].iter().product::<usize>() as u64) as usize;
    let pieces = tensor.data.chunks(width).skip(if is_reversed { from_end } else { turn }).step_by(length);
    Some(Tensor { dtype: tensor.dtype, shape, data: pieces.flatten().copied().collect() })
}
