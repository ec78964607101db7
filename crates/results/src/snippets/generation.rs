//! The greedy loop that was timed, as JavaScript.

use contract::reports::Fill;
use contract::settings::Device;
use runner::workload::{Cache, Generation, Input, Stage, Supply};

use super::{js_type, quoted, tensor};

/// Each with the name of its session.
pub(super) fn stages(spec: &Generation) -> impl Iterator<Item = (&'static str, &Stage)> {
    let all =
        [("encoder", spec.encoder.as_ref()), ("decoder", Some(&spec.decoder)), ("withPast", spec.with_past.as_ref())];
    all.into_iter().filter_map(|(session, stage)| Some((session, stage?)))
}

/// An object's fields, from `ids` and `past`.
fn feeds(stage: &Stage) -> Option<String> {
    let feed = |Input { name, dtype, rank, supply }: &Input| {
        let row = |values: &str| Some(format!("row(\"{}\", {values}, {rank})", js_type(*dtype)?.0));
        let value = match supply {
            Supply::Ids => row("ids")?,
            Supply::Prompt => row("input")?,
            Supply::Mask => row("Array(past + ids.length).fill(1)")?,
            Supply::Positions => row("ids.map((_, at) => past + at)")?,
            Supply::Types => row("ids.map(() => 0)")?,
            Supply::IsLater => row("[Number(past > 0)]")?,
            Supply::One => row("[1]")?,
            Supply::EncodedMask if stage.holds_its_encoder() => row("input.map(() => 1)")?,
            Supply::EncodedMask => row("Array(encoded.dims[1]).fill(1)")?,
            Supply::Encoded => "encoded".into(),
            Supply::Given => format!("input[{}]", quoted(name)),
        };
        Some(format!("  {}: {value},\n", quoted(name)))
    };
    stage.inputs.iter().map(feed).collect()
}

fn caches(caches: &[Cache]) -> Option<String> {
    let line = |Cache { input, output, dtype, empty, is_constant }: &Cache| {
        let empty = tensor(*dtype, empty, &Fill::Normal)?;
        Some(format!("  [{}, {}, {empty}, {is_constant}],\n", quoted(input), quoted(output)))
    };
    caches.iter().map(line).collect()
}

pub(super) fn code(spec: &Generation, device: Device) -> Option<String> {
    let later = spec.with_past.as_ref().unwrap_or(&spec.decoder);
    let of_stage = |(session, stage): (&str, &Stage)| {
        Some(format!("const {session}Feeds = ({{ input, ids, past, encoded }}) => ({{\n{}}});\n", feeds(stage)?))
    };
    let all_feeds = stages(spec).map(of_stage).collect::<Option<String>>()?;
    let takes_tensors = spec.encoder.iter().flat_map(|stage| &stage.inputs).any(|input| input.supply == Supply::Given);
    let input = if takes_tensors { "the encoder's tensors, by their names" } else { "the prompt's token ids" };
    let (encoded, start) = match &spec.encoder {
        Some(encoder) => (
            format!("(await encoder.run(encoderFeeds({{ input, ids: input, past: 0 }})))[{}]", quoted(&encoder.result)),
            format!("{:?}", spec.start),
        ),
        None if spec.has_encoder() => ("null".into(), format!("{:?}", spec.start)),
        None => ("null".into(), "[...input]".into()),
    };
    let (session, feeds) = match spec.with_past {
        Some(_) => ("(made.length ? withPast : decoder)", "(made.length ? withPastFeeds : decoderFeeds)"),
        None => ("decoder", "decoderFeeds"),
    };
    let first_cache = if spec.decoder.caches.is_empty() {
        "{}"
    } else {
        "Object.fromEntries(CACHE.map(([name, , empty]) => [name, empty]))"
    };
    // Whisper first names the language, from the first token alone.
    let detection = match &spec.languages[..] {
        [] => String::new(),
        languages => format!(
            "  const heard = (await decoder.run({{ ...decoderFeeds({{ ids: start.slice(0, 1), past: 0, encoded }}), ...cache }}))[{}].data;
  start[1] = {languages:?}.reduce((top, token) => (heard[token] > heard[top] ? token : top));
",
            quoted(&spec.decoder.result)
        ),
    };
    let on_gpu = "  // It was timed with the cache kept on the GPU, which the option preferredOutputLocation does.\n";
    let on_gpu = if device.uses_gpu() && !later.caches.is_empty() { on_gpu } else { "" };
    let Generation { most_tokens, ends, suppressed, suppressed_first, .. } = spec;
    let logits = quoted(&spec.decoder.result);
    let caches = caches(&later.caches)?;
    Some(format!(
        "
const row = (type, values, rank) => new ort.Tensor(type, type === \"int64\" ? values.map(BigInt) : values, Array.from({{ length: rank }}, (_, axis) => (axis + 1 < rank ? 1 : values.length)));
{all_feeds}
// Greedy decoding. It takes {input}, and returns the new token ids.
export async function generate(input, maxNewTokens = {most_tokens}) {{
  const encoded = {encoded};
  const start = {start};
  const made = [];
{on_gpu}  const cache = {first_cache};
{detection}  while (made.length < maxNewTokens && !ENDS.includes(made.at(-1))) {{
    const tokens = [...start, ...made];
    const past = made.length && CACHE.length ? tokens.length - 1 : 0;
    const outputs = await {session}.run({{ ...{feeds}({{ input, ids: tokens.slice(past), past, encoded }}), ...cache }});
    for (const [name, output, , isConstant] of CACHE) if (!made.length || !isConstant) cache[name] = outputs[output];
    const logits = outputs[{logits}].data.slice(-outputs[{logits}].dims.at(-1));
    for (const token of made.length ? SUPPRESSED : [...SUPPRESSED, ...SUPPRESSED_FIRST]) logits[token] = -Infinity;
    made.push(logits.reduce((top, logit, token) => (logit > logits[top] ? token : top), 0));
  }}
  return made;
}}

const ENDS = {ends:?};
const SUPPRESSED = {suppressed:?};
const SUPPRESSED_FIRST = {suppressed_first:?};
// Each input of the key-value cache, the output that fills it, its first value, and whether only the first step fills it.
const CACHE = [
{caches}];
"
    ))
}
