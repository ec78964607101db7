//! A generation, a stream, a pipeline or a sound, in words and tables.

use contract::format::{bytes, count, duration, number, percent};
use contract::reports::{Generation, Report, StepProfile};

use crate::table::Cell;

/// A title, a figure, and what stands behind it.
pub type Figure = (&'static str, String, String);

pub const NO_GLUE: &str =
    "Your own code between the parts, such as cropping or sorting boxes, is not run, and its time is not here.";

/// The headline figures that it has beside its latency. Those of a run in progress are not known yet.
pub fn figures(report: &Report) -> Vec<Figure> {
    let mut figures = Vec::new();
    if let Some(made) = report.generation.as_ref().filter(|made| !made.steps_ms.is_empty()) {
        let prefill = format!(
            "a prefill of {} at {} tokens/s",
            count(made.first_context as u64),
            number(made.prefill_tokens_per_second)
        );
        let encoder = made.encoder_ms.map(|ms| format!("the encoder {}, and ", duration(ms))).unwrap_or_default();
        let language = made.language.as_ref().map(|code| format!("; language {code}")).unwrap_or_default();
        figures.push(("First token", duration(made.first_token_ms), encoder + &prefill + &language));
        figures.extend(made.tokens_per_second.map(|rate| {
            (
                "Decode",
                format!("{} tokens/s", number(rate)),
                format!("{} for each later token", duration(1000.0 / rate)),
            )
        }));
    }
    if let Some((factor, sound)) = report.real_time_factor.zip(report.sound) {
        let rate = match (sound.is_guessed, sound.sample_rate) {
            (true, rate) => format!(", guessing {} Hz", count(rate as u64)),
            _ => String::new(),
        };
        let what = if sound.is_made { "that it makes" } else { "that it takes" };
        figures.push((
            "Real-time factor",
            number(factor),
            format!("time ÷ the {} of sound {what}{rate}", duration(sound.seconds * 1000.0)),
        ));
    }
    if let Some(stream) = report.stream.as_ref().filter(|stream| stream.timed_chunks > 0) {
        figures.push((
            "Chunk, p99",
            duration(stream.p99_ms),
            format!("p50 {}, against a deadline of {}", duration(stream.p50_ms), duration(stream.chunk_ms)),
        ));
        figures.push((
            "Missed deadlines",
            count(stream.missed as u64),
            format!("of {} timed chunks", count(stream.timed_chunks as u64)),
        ));
    }
    figures
}

/// Such as "the cache is 3.2 MB of it, 0.3%".
pub fn cache_share(report: &Report) -> Option<String> {
    let Generation { cache_bytes: cache, cache_slots, .. } = *report.generation.as_ref()?;
    let slots = cache_slots.map(|slots| format!(", with room for {} tokens", count(slots as u64))).unwrap_or_default();
    let all = report.memory.measured_bytes?;
    Some(format!("the cache is {} of it, {}{slots}", bytes(cache), percent(cache as f64 / all.max(1) as f64)))
}

/// What was generated, under its heading. With no tokenizer, the ids.
pub fn texts(report: &Report) -> Vec<(&'static str, String)> {
    let Some(made) = report.generation.as_ref().map(Generation::shown_reply) else { return Vec::new() };
    if made.token_ids.is_empty() {
        return vec![(
            "Text",
            "It came of your examples, so it is not in the report. To keep it, set report-text to 1.".into(),
        )];
    }
    let ids = || Vec::from_iter(made.token_ids.iter().map(ToString::to_string)).join(" ");
    let own = if made.text.is_empty() { ("Token ids", ids()) } else { ("Text", made.text.clone()) };
    [own]
        .into_iter()
        .chain(made.source_text.clone().filter(|text| !text.is_empty()).map(|text| ("The source's text", text)))
        .collect()
}

/// A header, and a row for each part.
pub fn parts(report: &Report) -> Option<Vec<Vec<Cell>>> {
    let row = |part: &contract::reports::Part| {
        let (time, share) =
            if part.share > 0.0 { (duration(part.ms), percent(part.share)) } else { Default::default() };
        let cells =
            [part.name.clone(), part.file.clone(), part.arithmetic.clone(), part.calls.to_string(), time, share];
        cells
            .into_iter()
            .chain([bytes(part.file_bytes), bytes(part.memory_bytes), part.check.to_string()])
            .map(Cell::from)
            .collect()
    };
    let header = ["Part", "File", "Arithmetic", "Calls", "Time", "Share", "Size", "Added memory", "Check"]
        .map(Cell::from)
        .into();
    (!report.parts.is_empty()).then(|| [header].into_iter().chain(report.parts.iter().map(row)).collect())
}

/// Such as "decode: 31 in a run, 24.0 ms each when timed alone".
pub fn step_title(StepProfile { name, calls, report }: &StepProfile) -> String {
    let each = report.latency_ms.p50.map(|ms| format!(", {} each when timed alone", duration(ms))).unwrap_or_default();
    format!("{name}: {} in a run{each}", count(*calls as u64))
}

/// A workload's steps, each with its title, or else the report itself.
pub fn profiles(report: &Report) -> Vec<(Option<String>, Report)> {
    match &report.steps[..] {
        [] => vec![(None, report.clone())],
        steps => steps.iter().map(|step| (Some(step_title(step)), report.of_step(step))).collect(),
    }
}

/// The place of the step that takes most of a run.
pub fn longest_step(report: &Report) -> Option<usize> {
    let ms = |at: &usize| report.steps[*at].calls as f64 * report.steps[*at].report.latency_ms.p50.unwrap_or_default();
    (0..report.steps.len()).max_by(|a, b| ms(a).total_cmp(&ms(b)))
}
