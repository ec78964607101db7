//! Keeps converted checkpoints. Each file is stored under its checksum, and a list of those under the checkpoint's.

use contract::protocol::Failure;
use contract::settings::Config;
use serde::{Deserialize, Serialize};

use crate::host::{Converter, File, Lab, Store};

const VERSION: u32 = 1;
const LONGEST_LIST_BYTES: u64 = 10_000;

#[derive(Serialize, Deserialize)]
struct List {
    version: u32,
    checksums: Vec<String>,
}

/// What [`Converter::convert`] gives, from the cache if it is there.
pub(super) async fn files(lab: &Lab, converter: &Converter, name: &str, config: &Config) -> Result<Vec<File>, Failure> {
    let store = if config.ignore_cache { None } else { lab.host.store().await.ok() };
    let Some(store) = store else { return converter.convert().await };
    let key = converter.key().await?;
    if !config.rebuild
        && let Some(files) = stored(lab, converter, &*store, &key).await
    {
        lab.note("The conversion came from the cache");
        return Ok(files);
    }
    let files = converter.convert().await?;
    lab.step("Storing the conversion");
    let labels = converter.conversion.parts.iter().flat_map(|part| [&part.file_name, &part.data_name]);
    let mut entries = Vec::new();
    for (file, label) in files.iter().zip(labels) {
        entries.push((converter.checksum(file, false).await?.0, format!("Conversion to {label}"), file.clone()));
    }
    let list = List { version: VERSION, checksums: entries.iter().map(|(checksum, ..)| checksum.clone()).collect() };
    let list = lab.host.text_file(&serde_json::to_string(&list).expect("a list is plain data"));
    for (key, label, file) in entries.into_iter().chain([(key, "Index of the conversion".into(), list)]) {
        if let Err(reason) = store.put(&key, name, &label, &file).await {
            lab.note(format!("The conversion was not cached, since {reason}"));
            break;
        }
    }
    Ok(files)
}

/// Copies, so that the model outlasts the clearing of the cache.
async fn stored(lab: &Lab, converter: &Converter, store: &dyn Store, key: &str) -> Option<Vec<File>> {
    let list: List =
        serde_json::from_str(&lab.host.text(&store.get(key).await?, LONGEST_LIST_BYTES).await.ok()?).ok()?;
    (list.version == VERSION && list.checksums.len() == 2 * converter.conversion.parts.len()).then_some(())?;
    let mut files = Vec::new();
    for listed in list.checksums {
        let (checksum, copy) = converter.checksum(&store.get(&listed).await?, true).await.ok()?;
        files.push((checksum == listed).then_some(copy)?);
    }
    Some(files)
}
