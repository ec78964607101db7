//! Converts checkpoints as the workbench does, for the checks in `tests/onnx`.
//!
//! Reads one job a line as JSON, and answers each with a line of `{"converted": …}` or `{"error": "…"}`.

use std::error::Error;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use call::{Part, Reply};
use contract::LARGEST_MODEL_BYTES;
use contract::protocol::Failure;
use contract::protocol::converter::{Checkpoint, Convert, ConverterCalls, Plan, Span, WriteGraph};
use contract::reports::Converted;
use pollster::block_on;
use serde_json::{Value, json};
use workbench_checkpoint::Converter;

fn content(reply: Result<Reply<()>, Failure>) -> Result<Vec<u8>, String> {
    let part = reply.map_err(|failure| failure.to_string())?.part;
    Ok(part.map(|(Part::File(chunks) | Part::Buffer(chunks))| chunks.concat()).unwrap_or_default())
}

/// `job` has the `files` by their names in the checkpoint, the folder to write `into`, and perhaps `head`, `dtype` and `largest_bytes`.
fn convert(job: &Value) -> Result<Converted, Box<dyn Error>> {
    let mut checkpoint = Checkpoint {
        head: job["head"].as_str().unwrap_or("auto").parse()?,
        dtype: job["dtype"].as_str().unwrap_or("source").parse()?,
        largest_bytes: job["largest_bytes"].as_u64().unwrap_or(LARGEST_MODEL_BYTES),
        ..Checkpoint::default()
    };
    let mut weights: Vec<Bytes> = Vec::new();
    for (name, path) in job["files"].as_object().ok_or("no files")? {
        let bytes = fs::read(path.as_str().ok_or("no path")?)?;
        if data::checkpoints::holds_weights(name) {
            checkpoint.weights.push((name.clone(), bytes.len() as u64));
            weights.push(bytes.into());
        } else {
            checkpoint.texts.insert(name.clone(), String::from_utf8(bytes)?);
        }
    }
    let into = Path::new(job["into"].as_str().ok_or("no folder")?);
    let mut converter = Converter::default();
    let conversion =
        block_on(converter.plan(Plan(checkpoint), weights.clone())).map_err(|failure| failure.to_string())?.value;
    for (part, planned) in conversion.parts.iter().enumerate() {
        let mut data = Vec::new();
        for (batch, spans) in planned.batches.iter().enumerate() {
            let spans =
                spans.iter().map(|&Span { file, start, end }| weights[file].slice(start as usize..end as usize));
            data.extend(content(block_on(converter.convert(Convert { part, batch }, spans.collect())))?);
        }
        fs::write(into.join(&planned.data_name), data)?;
        fs::write(
            into.join(&planned.file_name),
            content(block_on(converter.write_graph(WriteGraph(part), Vec::new())))?,
        )?;
    }
    conversion.companions.iter().try_for_each(|(name, text)| fs::write(into.join(name), text))?;
    Ok(conversion.converted)
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        match convert(&serde_json::from_str(&line?)?) {
            Ok(converted) => println!("{}", json!({ "converted": converted })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
    Ok(())
}
