//! The files of a folder for Transformers.js.

use contract::protocol::Failure;
use contract::reports::{Report, Works};
use contract::settings::{Config, Device, JudgeOn, Limits, Ort, OrtTarget, Scope, has_scope};
use data::companions::Kind;
use serde_json::{Map, Value};

use super::Unavailable;
use crate::host::{File, Lab};
use crate::source::Subject;

/// The run that a folder is made of.
#[derive(Clone)]
pub(super) struct Folder {
    pub subject: Subject,
    pub report: Report,
}

/// Where the folder of that run is meant to be loaded. The Rust engines' device says nothing of that.
fn target(report: &Report) -> OrtTarget {
    let device = if report.environment.ort.is_some() { report.device } else { Device::Cpu };
    OrtTarget { ort: report.ort().for_transformers(), device: Some(device) }
}

/// Whether the build works on the ONNX Runtime of Transformers.js. `None` if it has not been tried there.
pub(super) fn verdict(report: &Report) -> Option<Result<(), Unavailable>> {
    let OrtTarget { ort, device } = target(report);
    if report.ort() == ort {
        return Some(report.check.failure().map_or(Ok(()), |why| Err(Unavailable::NotInTransformers(why.into()))));
    }
    let row = report.works_on.iter().find(|row| row.ort == ort && Some(row.device) == device)?;
    let is_usable = matches!(row.status, Works::Right | Works::Unchecked);
    Some(is_usable.then_some(()).ok_or_else(|| Unavailable::NotInTransformers(results::works_on::sentence(row))))
}

impl Folder {
    /// Tries the build there, unless that has been done.
    pub async fn verify(&self, lab: &Lab) -> Result<(), Failure> {
        if verdict(&self.report).is_some() {
            return Ok(());
        }
        let mut config = Config {
            untimed: true,
            works_on: false,
            must_work_on: vec![target(&self.report)],
            limits: Limits::default(),
            rebuild: false,
            ..self.report.config.without(|name| has_scope(name, Scope::BenchmarkOnly))
        };
        config.examples.judge = JudgeOn::Timed;
        let tried = Box::pin(lab.run_again(&self.subject, &self.report, config)).await?;
        let works_on = tried.outcome.report().map(|own| own.works_on.clone()).unwrap_or_default();
        Ok(verdict(&Report { works_on, ..self.report.clone() }).unwrap_or(Err(Unavailable::NoFiles))?)
    }

    /// Brings the companions among `files` in line with the build, and with what Transformers.js reads.
    pub async fn adapt_companions(&self, lab: &Lab, files: &mut [(String, File)]) {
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
        if self.report.ort() == Ort::Transformers2 {
            change(lab, files, Kind::Tokenizer, join_merges).await;
        }
    }
}

/// Transformers.js 2 reads each of BPE's merges as one string, and today's tokenizers save it as a pair.
fn join_merges(tokenizer: &mut Map<String, Value>) -> Option<()> {
    for merge in tokenizer.get_mut("model")?.get_mut("merges")?.as_array_mut()? {
        *merge = format!("{} {}", merge.get(0)?.as_str()?, merge.get(1)?.as_str()?).into();
    }
    Some(())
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
