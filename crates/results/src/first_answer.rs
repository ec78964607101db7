//! The time to the first answer, in words.

use contract::format::{bytes, duration};
use contract::reports::{Download, FirstAnswer, Report};

/// Each with its name and its time, in the order that a visitor waits for them.
pub fn stages(report: &Report) -> Option<[(&'static str, f64); 3]> {
    let FirstAnswer { download, load, first_run, .. } = report.first_answer_ms?;
    let first = match (&report.generation, &report.stream) {
        (Some(_), _) => "first token",
        (_, Some(_)) => "first chunk",
        _ => "first run",
    };
    Some([("download (computed)", download), ("load", load), (first, first_run)])
}

/// Such as "9.80 s on a first visit, 410 ms on a return".
pub fn totals(report: &Report) -> Option<String> {
    let FirstAnswer { first_visit, return_visit, .. } = report.first_answer_ms?;
    Some(format!("{} on a first visit, {} on a return", duration(first_visit), duration(return_visit)))
}

/// The totals, with the stages and the rate that they rest on.
pub fn summary(report: &Report) -> Option<String> {
    let stages = stages(report)?.map(|(name, ms)| format!("{name} {}", duration(ms))).join(", ");
    Some(format!("{} ({stages}; at {} Mbit/s)", totals(report)?, report.first_download?.mbit_per_second))
}

/// What the download is computed from.
pub fn basis(report: &Report) -> Option<String> {
    let Download { engine_bytes, model_bytes, tokenizer_bytes, mbit_per_second } = report.first_download?;
    let files = [("engine", engine_bytes), ("model", model_bytes), ("tokenizer", tokenizer_bytes)];
    let files = files.into_iter().filter(|&(_, size)| size > 0).map(|(name, size)| format!("{name} {}", bytes(size)));
    let files = Vec::from_iter(files).join(", ");
    Some(format!("The download is computed, at {mbit_per_second} Mbit/s, from the gzipped files: {files}."))
}
