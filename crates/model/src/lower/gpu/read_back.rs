//! wonnx waits for the GPU once for each output, and in Firefox a wait takes 100 ms. So the outputs are joined into one.

use std::collections::HashMap;

use runner::wiring::{Output, Wiring};
use tensor::DType;

use super::assemble::step_name;
use super::program::{MAX_INVOCATIONS, Program, Value};
use crate::graph::Node;

/// Each of `results` comes with the node that makes it. Returns the steps to read back, to which `wiring` then leads.
/// There are several only where one shader could not write them all.
pub fn join(program: &Program, mut results: Vec<(Value, Option<&Node>)>, wiring: &mut Wiring) -> Vec<usize> {
    results.sort_by_key(|(value, _)| (value.len(), value.step()));
    results.dedup_by_key(|(value, _)| value.step());
    let mut steps = Vec::new();
    let mut places = HashMap::new();
    let mut rest = &results[..];
    while !rest.is_empty() {
        let mut length = 0;
        let fits = |(value, _): &&(Value, _)| {
            length += value.len() as u64;
            length <= MAX_INVOCATIONS
        };
        let group;
        (group, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        let mut values: Vec<Value> = group.iter().map(|(value, _)| value.clone()).collect();
        program.attribute_to(group.iter().find_map(|&(_, maker)| maker));
        // Joining is a tree of copies, and the largest takes part in the last alone.
        let largest = values.split_off(values.len() - 1);
        let joined = program.join(&[vec![program.join(&values)], largest].concat());
        let is_half = joined.step().is_some_and(|step| program.steps()[step].dtype == DType::F16);
        let joined = if is_half { program.cast(&joined, DType::F32) } else { joined };
        let step = joined.step().expect("a result is computed, and not empty");
        let mut offset = 0;
        for (value, _) in group {
            places.extend(value.step().map(|own| (step_name(own), (step_name(step), offset))));
            offset += value.len();
        }
        steps.push(step);
    }
    for output in &mut wiring.outputs {
        if let Output::Computed(port) = output {
            (port.lowered_name, port.offset) = places[&port.lowered_name].clone();
        }
    }
    steps
}
