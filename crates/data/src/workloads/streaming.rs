//! Which outputs of a model become its inputs at the next chunk, and how long a chunk is.

use std::collections::BTreeMap;

use contract::reports::{AxisRole, Dim, Fill, InputPlan, PlannedInput, Port, Warning};
use contract::settings::{Modality, WorkloadSettings};
use runner::workload::{State, Stream};

use super::WorkloadError;
use crate::inputs::{Layout, is_cache, is_state, mentions};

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

/// Whether `output` could be fed to `input`.
pub fn fits(input: &Port, output: &Port) -> bool {
    let differ = |sizes: (&Dim, &Dim)| matches!(sizes, (Dim::Fixed(a), Dim::Fixed(b)) if a != b);
    let same_shape = input.dims().len() == output.dims().len() && !input.dims().iter().zip(output.dims()).any(differ);
    input.dtype == output.dtype && (same_shape || output.shape.is_none())
}

/// The places of all inputs but the one that takes the chunks, and a language model's cache, which goes by its name.
pub fn possible_states(inputs: &[Port]) -> Vec<usize> {
    let main = Layout::of(inputs, Modality::Auto).main;
    let may_be = |&at: &usize| (at != main || is_state(&inputs[at])) && !inputs[at].name.starts_with("past_key_values");
    (0..inputs.len()).filter(may_be).collect()
}

fn looks_like_a_state(input: &Port) -> bool {
    is_state(input) || is_cache(input)
}

/// A chunk's length comes back too, as that of the answer. A count of what is cached is a state.
fn is_a_length(input: &Port) -> bool {
    !input.dtype.is_float()
        && mentions(&input.name, &["len", "mask"])
        && !mentions(&input.name, &["cache", "past", "processed"])
}

/// The outputs that could feed `input`, and feed no other.
fn free_outputs<'a>(input: &Port, outputs: &'a [Port], pairs: &BTreeMap<String, String>) -> Vec<&'a Port> {
    let is_free =
        |output: &Port| !pairs.contains_key(&input.name) && !pairs.values().any(|taken| *taken == output.name);
    outputs.iter().filter(|output| is_free(output) && fits(input, output)).collect()
}

/// For each input that has one, its output: the user's, one of a like name, the one that the graph leads to, or else the
/// only one of its shape. A state that could have either of two is refused.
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
    let main = Layout::of(inputs, Modality::Auto).main;
    let states =
        Vec::from_iter((0..inputs.len()).filter(|&at| at != main || is_state(&inputs[at])).map(|at| &inputs[at]));
    // Before the looser rule, by which `cache_10` is a `cache_1`.
    let by_stem = |input: &Port, output: &Port| {
        stems(&input.name).first().is_some_and(|stem| stems(&output.name).first() == Some(stem))
    };
    let by_name =
        |input: &Port, output: &Port| stems(&input.name).iter().any(|stem| stems(&output.name).contains(stem));
    // An echo canceller's second signal leads to its answer, which is no state.
    let by_graph = |input: &Port, output: &Port| {
        let may_be_the_answer = outputs.len() == 1 || fits(&inputs[main], output);
        input.successor.as_ref() == Some(&output.name)
            && !is_a_length(input)
            && (looks_like_a_state(input) || !may_be_the_answer)
    };
    for are_paired in [&by_stem as &dyn Fn(&Port, &Port) -> bool, &by_name, &by_graph] {
        for input in &states {
            let output = free_outputs(input, outputs, &pairs).into_iter().find(|output| are_paired(input, output));
            pairs.extend(output.map(|output| (input.name.clone(), output.name.clone())));
        }
    }
    let unpaired = Vec::from_iter(
        states.into_iter().filter(|input| looks_like_a_state(input) && !pairs.contains_key(&input.name)),
    );
    for input in &unpaired {
        let is_contested = |output: &Port| unpaired.iter().any(|other| other.name != input.name && fits(other, output));
        match &free_outputs(input, outputs, &pairs)[..] {
            [] => {}
            [only] if !is_contested(only) => _ = pairs.insert(input.name.clone(), only.name.clone()),
            several => {
                let outputs = several.iter().map(|output| output.name.clone()).collect();
                return Err(WorkloadError::UnclearState { input: input.name.clone(), outputs });
            }
        }
    }
    pairs.retain(|_, output| output != UNPAIRED);
    Ok(pairs)
}

/// One for each input that stays the same noise at every chunk, though an output of its shape is not fed back.
pub fn unpaired(
    inputs: &[Port],
    outputs: &[Port],
    plan: &InputPlan,
    stream: &Stream,
    settings: &WorkloadSettings,
) -> Vec<Warning> {
    let pairs = stream.states.iter().map(|state| (state.input.clone(), state.output.clone())).collect();
    let is_made_up = |(input, planned): &(&Port, &PlannedInput)| {
        let is_set = planned.fill == Fill::Brought || settings.states.contains_key(&input.name);
        input.name != stream.input
            && !is_set
            && !is_a_length(input)
            && (planned.fill == Fill::Normal || input.successor.is_some())
    };
    let warning = |(input, _): (&Port, _)| {
        let output = free_outputs(input, outputs, &pairs).first()?.name.clone();
        Some(Warning::UnpairedInput { input: input.name.clone(), output })
    };
    inputs.iter().zip(&plan.inputs).filter(is_made_up).filter_map(warning).collect()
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
    let state = |input: &PlannedInput| {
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
        assert!(paired("audio h c", "y 211 212", &[]).contains("\"h\" could be fed by 211 or 212"));
        assert!(paired("audio h", "y hn", &[("h", "hm")]).contains("no output \"hm\""));
    }
}
