//! Runs jobs on the files of `tests/fixtures`, as if a user had dropped them, and reads what the jobs give.

use std::io::{Cursor, Read};
use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::Failure;
use contract::reports::{Quality, Report, Sweep};
use tensor::Tensors;
use workbench_lab::host::File;
use workbench_lab::{Budgets, Finished, LocalFile, RunFiles, Subject};

use crate::fake::{Fake, Models, Setup, drive, job};

pub const BERT: &str = "zoo/bert/model.onnx";
pub const TOKENIZER: &str = "examples/wordpiece/tokenizer.json";
pub const COLOURS: &str = "examples/colours";
pub const SOUND: &str = "examples/sounds/mono-16k.wav";

/// What every job here starts with. A test's own query overrides it.
const BRIEF: &str = "device=cpu&threads=1&warmup=1&iterations=2";

fn on_disk(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

pub fn read(path: &str) -> Bytes {
    std::fs::read(on_disk(path)).unwrap().into()
}

pub fn file(path: &str, content: impl Into<Bytes>) -> LocalFile {
    LocalFile { path: path.into(), file: File::new(content.into()) }
}

pub fn npz(path: &str, arrays: &Tensors) -> LocalFile {
    file(path, model::npz::write(arrays).unwrap())
}

/// Each of `paths` is a file or a folder, which is dropped under its last name alone.
pub fn files(paths: &[&str]) -> Vec<LocalFile> {
    paths.iter().flat_map(|path| files_under(path, path.rsplit('/').next().unwrap())).collect()
}

fn files_under(path: &str, dropped_as: &str) -> Vec<LocalFile> {
    let Ok(folder) = on_disk(path).read_dir() else { return vec![file(dropped_as, read(path))] };
    let mut names = Vec::from_iter(folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names.iter().flat_map(|name| files_under(&format!("{path}/{name}"), &format!("{dropped_as}/{name}"))).collect()
}

/// A model and what came with it, on a host whose cache lasts from one job to the next.
pub struct Dropped {
    pub fake: Fake,
    pub files: Vec<LocalFile>,
}

/// A folder's model, on the inputs that its reference outputs are of.
pub fn with_its_inputs(folder: &str) -> Dropped {
    let is_needed = |file: &LocalFile| !file.path.ends_with("outputs.npz");
    Dropped::new(files(&[folder]).into_iter().filter(is_needed).collect())
}

pub fn dropped(paths: &[&str]) -> Dropped {
    Dropped::new(files(paths))
}

impl Dropped {
    pub fn new(files: Vec<LocalFile>) -> Self {
        Self::on(Setup::default(), files)
    }

    pub fn on(setup: Setup, files: Vec<LocalFile>) -> Self {
        Self { fake: Fake::new(Setup { models: Models::Real, ..setup }), files }
    }

    /// On minimal budgets, for the rules in which no time decides.
    pub fn briefly(files: Vec<LocalFile>) -> Self {
        Self::on(Setup { budgets: Budgets::MINIMAL, ..Setup::default() }, files)
    }

    /// The same drop on the same host, with more files.
    pub fn with(&self, more: impl IntoIterator<Item = LocalFile>) -> Self {
        Self { fake: self.fake.clone(), files: self.files.iter().cloned().chain(more).collect() }
    }

    pub fn run_until(&self, query: &str, cancel: impl Fn() -> bool) -> Option<Result<Finished, Failure>> {
        let lab = self.fake.lab();
        let job = job(&format!("{BRIEF}&{query}"));
        let first_model = data::files::sort(&LocalFile::paths(&self.files), false).models[0];
        let work = async {
            let model =
                Rc::new(lab.open(&self.files, first_model, &job.config).await.map_err(|refused| refused.failure)?);
            let examples = model.dropped_examples().0.into();
            lab.survey(&model, &examples, &job.config).await?;
            lab.run(&Subject::Model { model, examples }, &job).await
        };
        drive(work, cancel)
    }

    pub fn run(&self, query: &str) -> Finished {
        self.run_until(query, || false).unwrap().unwrap_or_else(|failure| panic!("{query}: {failure}"))
    }

    pub fn report(&self, query: &str) -> Report {
        report_of(&self.run(query)).clone()
    }

    pub fn quality(&self, query: &str) -> Quality {
        self.report(query).quality.unwrap()
    }

    pub fn sweep(&self, query: &str) -> Sweep {
        self.run(query).outcome.sweep().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_refuses(&self, query: &str, words: &str) {
        let message = self.run_until(query, || false).unwrap().err().expect(query).to_string();
        assert!(message.contains(words), "{query}: {message}");
    }
}

pub fn report_of(finished: &Finished) -> &Report {
    finished.outcome.report().unwrap()
}

pub fn files_of(finished: &Finished) -> &RunFiles {
    finished.chosen(None).unwrap().1.unwrap()
}

pub fn built_model(finished: &Finished) -> Bytes {
    files_of(finished).model.content::<Bytes>().clone()
}

pub fn inputs(finished: &Finished) -> Tensors {
    model::npz::read(files_of(finished).inputs.content::<Bytes>()).unwrap()
}

pub fn outputs(finished: &Finished) -> Tensors {
    model::npz::read(files_of(finished).outputs.content::<Bytes>()).unwrap()
}

/// Those that Python's onnxruntime gave for that folder's `inputs.npz`.
pub fn reference_outputs(folder: &str) -> Tensors {
    model::npz::read(&read(&format!("{folder}/outputs.npz"))).unwrap()
}

pub fn unzip(archive: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let entries = archive.len();
    let entry = |at| {
        let mut file = archive.by_index(at).unwrap();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        (file.name().unwrap().to_string(), bytes)
    };
    (0..entries).map(entry).collect()
}

/// Each output's largest error must be within `tolerance` of its largest value.
#[track_caller]
pub fn assert_close(got: &Tensors, expected: &Tensors, tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    for (name, right) in expected {
        assert_eq!((got[name].dtype, &got[name].shape), (right.dtype, &right.shape), "{name}");
        let limit = tolerance * right.max_abs();
        let errors = got[name].to_f64s().into_iter().zip(right.to_f64s()).map(|(a, b)| (a - b).abs());
        assert_eq!(errors.filter(|error| error.is_nan() || *error > limit).count(), 0, "{name}");
    }
}
