//! One chunk of a stream, with its state carried to the next, as JavaScript.

use contract::reports::{Fill, PlannedInput};
use runner::workload::{State, Stream};

use super::{feed, js_type, quoted, tensor};

pub(super) fn code(spec: &Stream, inputs: &[PlannedInput]) -> Option<String> {
    let Stream { input, dtype, shape, window, overlap, states, .. } = spec;
    let (type_name, array) = js_type(*dtype)?;
    let is_fixed = |own: &&PlannedInput| own.name != *input && states.iter().all(|state| state.input != own.name);
    let fixed = inputs.iter().filter(is_fixed).map(feed).collect::<Option<String>>()?;
    let zeros = |state: &State| {
        Some(format!("  {}: {},\n", quoted(&state.input), tensor(state.dtype, &state.shape, &Fill::Normal)?))
    };
    let first_state = states.iter().map(zeros).collect::<Option<String>>()?;
    let carry = |state: &State| format!("  feeds[{}] = outputs[{}];\n", quoted(&state.input), quoted(&state.output));
    let carried = states.iter().map(carry).collect::<String>();
    let count: usize = shape.iter().product();
    // Each row of a batch would have an overlap of its own, so there the caller brings whole chunks.
    let repeated = if count == *window { *overlap } else { 0 };
    let new = count - repeated;
    let input = quoted(input);
    Some(format!(
        "const feeds = {{
{fixed}{first_state}}};
const chunk = new {array}({count});

// Takes the next {new} values of the stream, and returns the outputs for them.
export async function push(values) {{
  chunk.copyWithin(0, {new}).set(values, {repeated});
  feeds[{input}] = new ort.Tensor(\"{type_name}\", chunk.slice(), {shape:?});
  const outputs = await session.run(feeds);
{carried}  return outputs;
}}
"
    ))
}
