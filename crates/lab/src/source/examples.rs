//! A model's examples, and the worker that turns them into its inputs. That starts when it is first needed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use call::Crash;
use contract::format::bytes;
use contract::protocol::builder::Unpack;
use contract::protocol::clues::TaskClues;
use contract::protocol::evaluator::{self as calls, DatasetInfo, LoadDataset, LoadExample};
use contract::protocol::review::Entry;
use contract::protocol::{Failure, UserError};
use contract::reports::{Data, Shapes};
use contract::settings::{Config, ExampleSettings, InputSettings, JudgeOn, Modality, Workload};
use data::companions::Kind;
use data::examples::Set;

use super::sounds::{self, SoundError};
use super::{Examples, LocalFile, Model};
use crate::host::{Builder, Client, File, Lab};

/// So many examples that fail in a row have one cause.
const MOST_TRIES: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("It has {}, and the most for such a file is {}. Bring a smaller one.", bytes(*.0), bytes(*.1))]
struct TooLarge(u64, u64);

impl UserError for TooLarge {}

pub(crate) struct ExampleSet {
    lab: Lab,
    pub model: Rc<Model>,
    files: Examples,
    pub(super) set: Set,
    settings: ExampleSettings,
    clues: TaskClues,
    evaluator: RefCell<Option<Rc<Evaluator>>>,
    /// The last that [`ExampleSet::timed`] gave.
    timed_example: Cell<usize>,
    is_streamed: bool,
    /// Whether it is the built-in text that calibrates.
    calibrates: bool,
    /// Those that builds were last calibrated on.
    pub set_aside: RefCell<Vec<usize>>,
}

pub(crate) struct Evaluator {
    pub client: Client,
    /// It reads files of tensors.
    npz_reader: Option<Builder>,
    pub info: DatasetInfo,
}

/// The arrays of the timed run.
pub(crate) struct TimedInputs {
    pub file: File,
    /// `None` for an `.npz` as the user gave it.
    pub shapes: Option<Shapes>,
    /// Of a sound.
    pub seconds: Option<f64>,
}

impl ExampleSet {
    /// `None` where there is nothing but synthetic inputs.
    pub fn of(lab: &Lab, model: &Rc<Model>, files: &Examples, config: &Config) -> Result<Option<Self>, Failure> {
        let clues = model.clues(config);
        let settings = config.examples.clone();
        let set = model.examples_among(&LocalFile::paths(files), config).map_err(Failure::refused)?;
        let has_sentences =
            settings.judge == JudgeOn::Examples && model.has_tokenizer() && clues.modality == Modality::Text;
        let set = set.or(has_sentences.then(|| Set { data: Data::BuiltIn, ..Set::default() }));
        let lab = lab.clone();
        let model = model.clone();
        let files = files.clone();
        let evaluator = RefCell::default();
        let is_streamed = config.work.workload == Workload::Stream;
        let set_aside = RefCell::default();
        Ok(set.map(|set| Self {
            lab,
            model,
            files,
            set,
            settings,
            clues,
            evaluator,
            timed_example: 0.into(),
            is_streamed,
            calibrates: false,
            set_aside,
        }))
    }

    /// The built-in sentences, or the other text that `calibrates`. `None` where that does not suit the model.
    pub async fn built_in(
        lab: &Lab,
        model: &Rc<Model>,
        config: &Config,
        calibrates: bool,
    ) -> Result<Option<Rc<Self>>, Failure> {
        let mut config = config.clone();
        config.examples.judge = JudgeOn::Examples;
        let Some(set) = Self::of(lab, model, &Examples::default(), &config)? else { return Ok(None) };
        let set = Self { calibrates, ..set };
        Ok(set.fills_every_input().await.then(|| set.into()))
    }

    pub async fn fills_every_input(&self) -> bool {
        self.evaluator().await.is_ok_and(|evaluator| evaluator.info.fills_every_input)
    }

    pub fn data(&self) -> Data {
        self.set.data
    }

    /// Whether the user brought them.
    pub fn are_own(&self) -> bool {
        self.data() != Data::BuiltIn
    }

    pub fn is_judged(&self) -> bool {
        self.settings.judge == JudgeOn::Examples
    }

    /// The image or the sound that each entry came from.
    pub async fn originals(&self, entries: &[Entry]) -> Result<Vec<Option<File>>, Failure> {
        let mut originals = Vec::new();
        for Entry { index, fed, .. } in entries {
            let item = self.set.items.get(*index).filter(|_| self.data() != Data::Tensors);
            let is_turned = fed.figure.as_ref().is_some_and(|figure| !figure.orientation.is_upright());
            originals.push(match item.map(|(_, files)| self.files[files[0]].file.clone()) {
                Some(file) if is_turned => self.evaluator().await?.client.file(calls::Untagged, vec![file]).await.ok(),
                file => file,
            });
        }
        Ok(originals)
    }

    pub(super) fn lone_npz(&self) -> Option<&LocalFile> {
        let [(_, files)] = &self.set.items[..] else { return None };
        Some(&self.files[files[0]]).filter(|file| file.path.to_lowercase().ends_with(".npz"))
    }

    pub async fn evaluator(&self) -> Result<Rc<Evaluator>, Failure> {
        if let Some(evaluator) = self.evaluator.borrow().clone().filter(|evaluator| !evaluator.client.has_crashed()) {
            return Ok(evaluator);
        }
        self.lab.step("Reading the examples");
        let texts: Vec<&LocalFile> = self.set.texts.iter().map(|&at| &self.files[at]).collect();
        texts.iter().try_for_each(|text| {
            self.admit(&text.file, calls::LARGEST_TEXT_BYTES).map_err(|failure| failure.about(&text.path))
        })?;
        let is_needed = |file: &&LocalFile| {
            self.data().modality() == Modality::Text || Kind::of(&file.path) != Some(Kind::Tokenizer)
        };
        let companions: Vec<&LocalFile> = self.model.companions.iter().filter(is_needed).collect();
        let paths = |files: &[&LocalFile]| files.iter().map(|file| file.path.clone()).collect();
        let request = LoadDataset {
            data: self.data(),
            calibrates: self.calibrates,
            inputs: self.model.inputs(),
            outputs: self.model.opened.summary.outputs.clone(),
            metadata: self.model.opened.metadata.clone(),
            clues: self.clues.clone(),
            settings: self.settings.clone(),
            companions: paths(&companions),
            texts: paths(&texts),
            items: self.set.items.iter().map(|(item, _)| item.clone()).collect(),
        };
        let npz_reader = (self.data() == Data::Tensors).then(|| self.lab.spawn_builder()).transpose()?;
        let client = self.lab.spawn_evaluator()?;
        let (info, _) =
            client.call(request, companions.iter().chain(&texts).map(|file| file.file.clone()).collect()).await?;
        let evaluator = Evaluator { client, npz_reader, info };
        Ok(self.evaluator.borrow_mut().insert(evaluator.into()).clone())
    }

    pub(super) fn admit(&self, file: &File, most_bytes: u64) -> Result<(), Failure> {
        let size = self.lab.host.size(file);
        if size > most_bytes { Err(Failure::refused(TooLarge(size, most_bytes))) } else { Ok(()) }
    }

    /// Gives the evaluator an example's files. It has all text already.
    pub async fn load_example(&self, evaluator: &Evaluator, example: usize) -> Result<(), Failure> {
        self.load_example_up_to(evaluator, example, calls::LONGEST_SOUND_SECONDS).await.map(drop)
    }

    /// Returns the seconds that it has taken of a sound.
    async fn load_example_up_to(
        &self,
        evaluator: &Evaluator,
        example: usize,
        most_seconds: usize,
    ) -> Result<Option<f64>, Failure> {
        let Some((_, files)) = self.set.items.get(example) else { return Ok(None) };
        let (paths, files): (Vec<String>, Vec<File>) =
            files.iter().map(|&at| (self.files[at].path.clone(), self.files[at].file.clone())).unzip();
        let parts = match (&evaluator.npz_reader, self.data()) {
            (Some(npz_reader), _) => {
                files.iter().try_for_each(|file| self.admit(file, calls::LARGEST_TENSOR_FILE_BYTES))?;
                Vec::from_iter(npz_reader.call(Unpack(paths), files).await?.1)
            }
            (_, Data::Sound) => {
                self.admit(&files[0], calls::LARGEST_SOUND_BYTES)?;
                sounds::decode(&self.lab, &files[0], evaluator.info.sampling_rate, most_seconds, self.is_streamed)
                    .await?
            }
            _ => self.admit(&files[0], calls::LARGEST_IMAGE_BYTES).map(|()| files)?,
        };
        let samples =
            parts.first().filter(|_| self.data() == Data::Sound).map(|channel| self.lab.host.size(channel) / 4);
        evaluator.client.call(LoadExample(example), parts).await?;
        Ok(samples.map(|samples| samples as f64 / f64::from(evaluator.info.sampling_rate)))
    }

    pub fn timed_example(&self) -> usize {
        self.timed_example.get()
    }

    pub async fn count(&self) -> Result<usize, Failure> {
        if self.lone_npz().is_some() { Ok(1) } else { Ok(self.evaluator().await?.info.count) }
    }

    /// That example, if it is text.
    pub async fn line(&self, example: usize) -> Result<Option<String>, Failure> {
        self.evaluator().await?.client.ask(calls::Line(example)).await
    }

    pub async fn item(&self, example: usize) -> Result<calls::Item, Failure> {
        self.evaluator().await?.client.ask(calls::GetItem(example)).await
    }

    /// Every input of the model, for that example.
    pub async fn feeds(&self, example: usize, settings: &InputSettings) -> Result<File, Failure> {
        let evaluator = self.evaluator().await?;
        evaluator.client.ask(calls::StartEvaluation { settings: settings.clone(), ..Default::default() }).await?;
        self.load_example(&evaluator, example).await?;
        evaluator.client.file(calls::Feeds(example), Vec::new()).await
    }

    /// All of that sound, as a stream is given it.
    pub async fn wave(&self, example: usize) -> Result<Option<File>, Failure> {
        let evaluator = self.evaluator().await?;
        let seconds = self.load_example_up_to(&evaluator, example, calls::LONGEST_STREAM_SECONDS).await?;
        let (_, wave) = evaluator.client.call(calls::Wave(example), Vec::new()).await?;
        let is_whole = seconds.is_none_or(|seconds| seconds <= calls::LONGEST_STREAM_SECONDS as f64);
        is_whole.then_some(wave).ok_or(SoundError::LongStream).map_err(Failure::refused)
    }

    /// That example's arrays, at its own sizes.
    pub async fn tensors(&self, example: usize) -> Result<File, Failure> {
        let evaluator = self.evaluator().await?;
        self.load_example(&evaluator, example).await?;
        evaluator.client.file(calls::Timed(example, InputSettings::default()), Vec::new()).await
    }

    /// `None` where the run is timed on synthetic inputs all the same. A failure is about the first example.
    pub async fn timed(&self, settings: &InputSettings) -> Result<Option<TimedInputs>, Failure> {
        if self.data() == Data::BuiltIn {
            return Ok(None);
        }
        if let Some(npz) = self.lone_npz() {
            return Ok(Some(TimedInputs { file: npz.file.clone(), shapes: None, seconds: None }));
        }
        let evaluator = self.evaluator().await?;
        let mut first_failure = None;
        for example in (evaluator.info.typical..evaluator.info.count).take(MOST_TRIES) {
            let attempt = async {
                self.timed_example.set(example);
                let seconds = self.load_example_up_to(&evaluator, example, calls::LONGEST_SOUND_SECONDS).await?;
                Ok((evaluator.client.call(calls::Timed(example, settings.clone()), Vec::new()).await?, seconds))
            };
            match (attempt.await, self.set.items.get(example)) {
                (Ok(((shapes, file), seconds)), _) => {
                    return Ok(file.map(|file| TimedInputs { file, shapes, seconds }));
                }
                (Err(failure @ Failure::Refused(..)), Some((item, _))) => {
                    _ = first_failure.get_or_insert(failure.about(&item.name))
                }
                (Err(failure), _) => return Err(failure),
            }
        }
        Err(first_failure.unwrap_or(Failure::EvaluatorCrashed(Crash::OtherVersion)))
    }
}
