//! Which outputs of a model become its inputs at the next chunk, and how long a chunk is.

use std::collections::BTreeMap;

use contract::reports::{AxisRole, Dim, InputPlan, Port};
use contract::settings::{Modality, WorkloadSettings};
use runner::workload::{State, Stream};

use super::WorkloadError;
use crate::inputs::{Layout, is_cache, is_state};

const UNPAIRED: &str = "none";
const SYNTHETIC_MS: f64 = 10_000.0;
/// What exporters add to the name of a state, or of its next value.
const MARKS: [&str; 14] =
    ["new", "next", "out", "output", "updated", "present", "in", "input", "prev", "past", "init", "initial", "r", "n"];

/// So `h0`, `hn`, `h_out` and `new_h` are all `h`.
fn stems(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !MARKS.contains(word)).collect();
    let stem = words.concat();
    [Some(stem.as_str()), stem.strip_suffix(['n', '0'])]
        .into_iter()
        .flatten()
        .filter(|stem| !stem.is_empty())
        .map(String::from)
        .collect()
}

fn fit(input: &Port, output: &Port) -> bool {
    let differ = |sizes: (&Dim, &Dim)| matches!(sizes, (Dim::Fixed(a), Dim::Fixed(b)) if a != b);
    let same_shape = input.dims().len() == output.dims().len() && !input.dims().iter().zip(output.dims()).any(differ);
    input.dtype == output.dtype && (same_shape || output.shape.is_none())
}

/// For each input that has one, its output: the user's, one of a like name, or else the first of its shape.
pub fn pairs(
    inputs: &[Port],
    outputs: &[Port],
    given: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, WorkloadError> {
    let check = |kind, name: &String, ports: &[Port]| match ports.iter().any(|port| port.name == *name) {
        true => Ok(()),
        false => Err(WorkloadError::NoSuchPort {
            kind,
            name: name.clone(),
            known: ports.iter().map(|port| port.name.clone()).collect(),
        }),
    };
    for (input, output) in given {
        check("input", input, inputs)?;
        (output != UNPAIRED).then(|| check("output", output, outputs)).transpose()?;
    }
    let mut pairs = given.clone();
    let layout = Layout::of(inputs, Modality::Auto);
    // Before the looser rule, by which `cache_10` is a `cache_1`.
    let by_stem = |input: &Port, output: &Port| {
        stems(&input.name).first().is_some_and(|stem| stems(&output.name).first() == Some(stem))
    };
    let by_name =
        |input: &Port, output: &Port| stems(&input.name).iter().any(|stem| stems(&output.name).contains(stem));
    let by_shape = |input: &Port, _: &Port| is_state(input) || is_cache(input);
    for are_paired in [&by_stem as &dyn Fn(&Port, &Port) -> bool, &by_name, &by_shape] {
        for (_, input) in inputs.iter().enumerate().filter(|&(at, input)| at != layout.main || is_state(input)) {
            let is_free =
                |output: &&Port| !pairs.contains_key(&input.name) && !pairs.values().any(|taken| *taken == output.name);
            let output = outputs.iter().filter(is_free).find(|output| fit(input, output) && are_paired(input, output));
            pairs.extend(output.map(|output| (input.name.clone(), output.name.clone())));
        }
    }
    pairs.retain(|_, output| output != UNPAIRED);
    Ok(pairs)
}

/// Of the main input: its samples, and how many of those the model's strides leave over, as context.
pub fn window(inputs: &[Port], plan: &InputPlan) -> Option<(usize, usize)> {
    let layout = Layout::of(inputs, plan.modality);
    let axis = layout.roles.get(layout.main)?.iter().position(|&role| role == AxisRole::Samples)?;
    let size = *plan.inputs.get(layout.main)?.shape.get(axis)?;
    let stride =
        inputs[layout.main].uses.get(axis).map(|found| found.stride).filter(|stride| (1..size).contains(stride));
    Some((size, stride.map_or(0, |stride| size % stride)))
}

/// With the length of a chunk in milliseconds.
pub fn spec(
    inputs: &[Port],
    outputs: &[Port],
    plan: &InputPlan,
    settings: &WorkloadSettings,
    rate: usize,
) -> Result<(Stream, f64), WorkloadError> {
    let pairs = pairs(inputs, outputs, &settings.states)?;
    let mut fed = plan.inputs.iter().filter(|input| !pairs.contains_key(&input.name));
    let main = plan.inputs.get(Layout::of(inputs, plan.modality).main).filter(|main| !pairs.contains_key(&main.name));
    let main = main
        .or(fed.next())
        .filter(|_| !pairs.is_empty() || !settings.states.is_empty())
        .ok_or(WorkloadError::NoState)?;
    let (window, overlap) =
        window(inputs, plan).map_or((0, 0), |(size, usual)| (size, settings.overlap.unwrap_or(usual)));
    let chunk_ms = match (settings.chunk_ms, window) {
        (_, 0) if settings.overlap.is_some() => {
            return Err(WorkloadError::Setting("overlap", "the input is not a row of samples"));
        }
        (Some(ms), 0) => ms as f64,
        (None, 0) => return Err(WorkloadError::NoChunkLength(main.name.clone())),
        (Some(_), _) => {
            return Err(WorkloadError::Setting(
                "chunk-ms",
                "a chunk's length follows from its samples. Set the input's shape",
            ));
        }
        _ if overlap >= window => return Err(WorkloadError::AllOverlap(window, overlap)),
        _ => (window - overlap) as f64 * 1000.0 / rate as f64,
    };
    let state = |input: &contract::reports::PlannedInput| {
        Some(State {
            input: input.name.clone(),
            output: pairs.get(&input.name)?.clone(),
            dtype: input.dtype,
            shape: input.shape.clone(),
        })
    };
    let is_answer = |output: &&Port| output.dtype.is_numeric() && !pairs.values().any(|state| *state == output.name);
    let stream = Stream {
        input: main.name.clone(),
        dtype: main.dtype,
        shape: main.shape.clone(),
        window,
        overlap,
        states: plan.inputs.iter().filter_map(state).collect(),
        outputs: outputs.iter().filter(is_answer).map(|output| output.name.clone()).collect(),
        synthetic_chunks: ((SYNTHETIC_MS / chunk_ms).ceil() as usize).min(1000),
    };
    Ok((stream, chunk_ms))
}

#[cfg(test)]
mod tests {
    use tensor::DType;

    use super::*;

    fn paired(inputs: &str, outputs: &str, given: &[(&str, &str)]) -> String {
        let port = |name: &str| {
            let sizes: &[usize] = if ["audio", "y"].contains(&name) { &[1, 512] } else { &[2, 1, 64] };
            Port {
                name: name.into(),
                dtype: DType::F32,
                shape: Some(sizes.iter().copied().map(Dim::Fixed).collect()),
                ..Port::default()
            }
        };
        let [inputs, outputs] = [inputs, outputs].map(|names| Vec::from_iter(names.split(' ').map(port)));
        let pairs =
            pairs(&inputs, &outputs, &given.iter().map(|&(input, output)| (input.into(), output.into())).collect());
        pairs.map_or_else(
            |error| error.to_string(),
            |pairs| Vec::from_iter(pairs.iter().map(|(input, output)| format!("{input}<{output}"))).join(" "),
        )
    }

    #[test]
    fn states_pair_by_name_then_by_shape_and_as_the_user_says() {
        assert_eq!(paired("audio h0 c0", "y cn hn", &[]), "c0<cn h0<hn");
        assert_eq!(
            paired("audio cached_1 cached_10", "y new_cached_10 new_cached_1", &[]),
            "cached_1<new_cached_1 cached_10<new_cached_10"
        );
        assert_eq!(paired("audio state", "y 217", &[]), "state<217");
        assert_eq!(paired("audio h c", "y hn cn", &[("h", "cn"), ("c", "none")]), "h<cn");
        assert!(paired("audio h", "y hn", &[("h", "hm")]).contains("no output \"hm\""));
    }
}
