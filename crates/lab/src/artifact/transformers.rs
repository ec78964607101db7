//! The files of a folder for Transformers.js.

use data::companions::Kind;
use serde_json::{Map, Value};

use crate::host::{File, Lab};

/// Brings the companions among `files` in line with the build, and with what Transformers.js reads.
pub(super) async fn adapt_companions(lab: &Lab, files: &mut [(String, File)]) {
    // Transformers saves a chat template in a file of its own, but Transformers.js reads it from the tokenizer's config.
    if let Some((_, template)) = read(lab, files, Kind::ChatTemplate).await {
        change(lab, files, Kind::TokenizerConfig, |fields| {
            fields.insert("chat_template".into(), template.into());
            Some(())
        })
        .await;
    }
    // A build is one file, and Transformers.js would ask for its data.
    change(lab, files, Kind::Config, |fields| {
        fields.get_mut("transformers.js_config")?.as_object_mut()?.remove("use_external_data_format").map(drop)
    })
    .await;
}

/// With its place.
async fn read(lab: &Lab, files: &[(String, File)], kind: Kind) -> Option<(usize, String)> {
    let at = files.iter().position(|(path, _)| Kind::of(path) == Some(kind))?;
    Some((at, lab.host.text(&files[at].1, kind.largest_bytes()).await.ok()?))
}

/// The file stays as it is where `edit` gives `None`.
async fn change(
    lab: &Lab,
    files: &mut [(String, File)],
    kind: Kind,
    edit: impl FnOnce(&mut Map<String, Value>) -> Option<()>,
) -> Option<()> {
    let (at, text) = read(lab, files, kind).await?;
    let mut fields = serde_json::from_str(&text).ok()?;
    edit(&mut fields)?;
    files[at].1 = lab.host.text_file(&format!("{:#}", Value::from(fields)));
    Some(())
}
