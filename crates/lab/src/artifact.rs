//! What a user takes away. The page and the command get every artifact from [`export`].

mod kit;
mod module;
mod transformers;

use contract::protocol::builder::Pack;
use contract::protocol::{Failure, UserError};
use contract::reports::Report;
use contract::settings::{Artifact, Runtime};
use data::companions::Kind;
use results::names::{built_model, stem};
use results::shipping::{Layout, ShippedPart};
use results::snippets;

use crate::host::{File, Lab};
use crate::outcome::Finished;

#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("No build was recommended for that runtime.")]
    NoWinner,
    #[error("Only a run that was just measured has its files. Run it again.")]
    NoFiles,
    #[error("Transformers.js needs the model's config.json. Bring that file with the model.")]
    NoConfig,
    #[error("Transformers.js needs one decoder for all steps, and this one is in two files. Use decoder_model_merged.")]
    SplitDecoder,
    #[error(
        "Transformers.js needs this model's decoder too, and only its encoder was built. Leave the workload on auto."
    )]
    EncoderAlone,
    #[error(
        "A kit runs one inference of one file on the Rust CPU engine. Time that, with the runtime rust and the device cpu."
    )]
    NoKit,
    #[error("The code is for ONNX Runtime Web, and this ran on another engine. Set the runtime to onnxruntime.")]
    NoSnippet,
    #[error("This build does not work in Transformers.js. {0}")]
    NotInTransformers(String),
    #[error("The operators were not timed. Turn operators on, and see the warnings.")]
    NoTrace,
}

impl UserError for Unavailable {}

/// An artifact that can be had. Making its files may take a while.
#[derive(Clone)]
pub struct Export {
    /// As one file.
    pub name: String,
    /// That file, where the run has made it.
    pub file: Option<File>,
    /// Of a text.
    pub text: Option<String>,
    /// Of a folder, the files by their paths in it.
    files: Vec<(String, File)>,
    /// Of a folder whose files are the engine's: the build, and the report that timed it.
    kit: Option<(File, Box<Report>)>,
    /// Of a folder for Transformers.js.
    folder: Option<Box<transformers::Folder>>,
    /// The code that loads that, once the build has run on that library's ONNX Runtime.
    pub snippet: Option<String>,
}

impl Export {
    pub fn is_zip(&self) -> bool {
        self.name.ends_with(".zip")
    }

    fn named(name: String) -> Self {
        Self { name, file: None, text: None, files: Vec::new(), kit: None, folder: None, snippet: None }
    }
}

/// Of a benchmark, or of `runtime`'s winner in a search.
pub fn export(finished: &Finished, runtime: Option<Runtime>, artifact: Artifact) -> Result<Export, Unavailable> {
    let (report, files) = finished.chosen(runtime).ok_or(Unavailable::NoWinner)?;
    let run_files = || files.ok_or(Unavailable::NoFiles);
    let (parts, builds): (Vec<ShippedPart>, Vec<File>) =
        files.into_iter().flat_map(|files| files.parts.clone()).unzip();
    let with_ending = |ending: &str| Export::named(format!("{}.{ending}", stem(&report.model)));
    Ok(match artifact {
        Artifact::Model => {
            let files =
                parts.into_iter().map(|part| part.file_name).zip(builds).filter(|_| !report.parts.is_empty()).collect();
            Export { file: Some(run_files()?.model.clone()), files, ..Export::named(built_model(report)) }
        }
        Artifact::Inputs => Export { file: Some(run_files()?.inputs.clone()), ..with_ending("inputs.npz") },
        Artifact::Outputs => Export { file: Some(run_files()?.outputs.clone()), ..with_ending("outputs.npz") },
        Artifact::Transformers => {
            let subject = finished.subject.as_ref().ok_or(Unavailable::NoFiles)?;
            let model = subject.model().ok_or(Unavailable::NoFiles)?;
            model.has_config().then_some(()).ok_or(Unavailable::NoConfig)?;
            let is_whole = model.converted().is_none_or(|converted| converted.parts.len() <= parts.len());
            is_whole.then_some(()).ok_or(Unavailable::EncoderAlone)?;
            let layout = Layout::of(finished.outcome.model(), report, &parts).ok_or(Unavailable::SplitDecoder)?;
            let mut files = Vec::from_iter(layout.files.iter().map(|file| file.path.clone()).zip(builds));
            for companion in &model.companions {
                let name = Kind::usual_name(&companion.path).filter(|name| files.iter().all(|(path, _)| path != name));
                files.extend(name.map(|name| (name, companion.file.clone())));
            }
            let has_run = transformers::verdict(report).transpose()?.is_some();
            Export {
                files,
                snippet: snippets::transformers_js(report, &layout).filter(|_| has_run),
                folder: Some(transformers::Folder { subject: subject.clone(), report: report.clone() }.into()),
                ..Export::named(format!("{}.zip", layout.folder))
            }
        }
        Artifact::Kit => {
            results::kit::applies_to(report).then_some(()).ok_or(Unavailable::NoKit)?;
            let kit = Some((run_files()?.model.clone(), report.clone().into()));
            Export { kit, ..Export::named(format!("{}.zip", results::kit::folder(report))) }
        }
        Artifact::Snippet => {
            let spec = if report.config.work.is_whole() { run_files()?.loop_spec.as_ref() } else { None };
            Export {
                text: Some(snippets::onnxruntime(report, &parts, spec).ok_or(Unavailable::NoSnippet)?),
                ..with_ending("js")
            }
        }
        Artifact::Trace if report.operators.is_empty() => return Err(Unavailable::NoTrace),
        Artifact::Trace => Export { text: Some(results::operators::to_trace(report)), ..with_ending("trace.json") },
    })
}

impl Lab {
    /// By their paths in its folder. An artifact that is no folder is one file, under its name.
    pub async fn files_of(&self, export: &Export) -> Result<Vec<(String, File)>, Failure> {
        let mut files = match (&export.kit, self.lone_file(export)) {
            (Some((build, report)), _) => kit::files(self, build, report).await?,
            (None, Some(file)) if export.files.is_empty() => vec![(export.name.clone(), file)],
            _ => export.files.clone(),
        };
        if let Some(folder) = &export.folder {
            folder.verify(self).await?;
            folder.adapt_companions(self, &mut files).await;
        }
        Ok(files)
    }

    /// A folder is zipped.
    pub async fn file_of(&self, export: &Export) -> Result<File, Failure> {
        match self.lone_file(export) {
            Some(file) => Ok(file),
            None => self.zip_of(export).await,
        }
    }

    /// A zip, even of one file.
    pub async fn zip_of(&self, export: &Export) -> Result<File, Failure> {
        if let Some(file) = export.file.clone().filter(|_| export.is_zip()) {
            return Ok(file);
        }
        let folder = export.name.strip_suffix(".zip").map(|folder| format!("{folder}/")).unwrap_or_default();
        let (paths, files) =
            self.files_of(export).await?.into_iter().map(|(path, file)| (format!("{folder}{path}"), file)).unzip();
        self.spawn_builder()?.file(Pack(paths), files).await
    }

    fn lone_file(&self, export: &Export) -> Option<File> {
        export.file.clone().or_else(|| Some(self.host.text_file(export.text.as_ref()?)))
    }
}
