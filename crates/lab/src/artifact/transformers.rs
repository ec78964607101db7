//! The files of a folder for Transformers.js.

use data::companions::Kind;
use serde_json::{Map, Value};

use crate::host::{File, Lab};

/// Transformers saves a chat template in a file of its own, but Transformers.js reads it from the tokenizer's config.
pub(super) async fn inline_chat_template(lab: &Lab, files: &mut [(String, File)]) -> Option<()> {
    let find = |kind: Kind| files.iter().position(|(path, _)| Kind::of(path) == Some(kind));
    let config = find(Kind::TokenizerConfig)?;
    let template = lab.host.text(&files[find(Kind::ChatTemplate)?].1, Kind::ChatTemplate.largest_bytes()).await.ok()?;
    let text = lab.host.text(&files[config].1, Kind::TokenizerConfig.largest_bytes()).await.ok()?;
    let mut fields: Map<String, Value> = serde_json::from_str(&text).ok()?;
    fields.insert("chat_template".into(), template.into());
    files[config].1 = lab.host.text_file(&format!("{:#}", Value::from(fields)));
    Some(())
}
