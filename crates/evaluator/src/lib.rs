//! The evaluator worker's side of a job, in plain Rust: it answers [`EvaluatorCalls`].

mod accuracy;
mod answers;
mod arrays;
mod chat_tokenizer;
mod companions;
mod dataset;
mod drawing;
mod error;
mod evaluation;
mod images;
mod input_spec;
mod output_cache;
mod review;
mod runs;
mod sound;
mod text;

use std::collections::HashMap;

use bytes::Bytes;
use call::{Part, Reply};
use contract::protocol::Failure;
use contract::protocol::evaluator::{self as calls, DatasetInfo, EvaluationResult, EvaluatorCalls};
use contract::reports::Shapes;
use tensor::{Tensor, Tensors, wire};

use chat_tokenizer::ChatTokenizer;
use dataset::Dataset;
pub use error::ExampleError;
use evaluation::Evaluation;
pub use images::{ImageFile, Pixels};
use output_cache::OutputCache;
use runs::Runs;

type Answer<T> = Result<Reply<T>, Failure>;

/// A part of a request.
pub enum Content {
    Bytes(Bytes),
    /// As the browser decoded it.
    Image(Pixels),
}

impl Content {
    fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    fn tensors(&self) -> Result<Tensors, ExampleError> {
        wire::decode(self.bytes()).map_err(|_| ExampleError::OutOfOrder)
    }
}

#[derive(Default)]
pub struct Evaluator {
    dataset: Option<Dataset>,
    /// The examples that are on their way, which are only a few at a time.
    held: HashMap<usize, Vec<Content>>,
    evaluation: Option<Evaluation>,
    output_cache: OutputCache,
    chat_tokenizer: Option<ChatTokenizer>,
    runs: Option<Runs>,
}

impl Evaluator {
    /// Whether the parts of a [`calls::LoadExample`] are images.
    pub fn takes_images(&self) -> bool {
        self.dataset.as_ref().is_some_and(|dataset| dataset.request.data == contract::reports::Data::Images)
    }

    fn current_evaluation(&mut self) -> Result<(&Dataset, &mut Evaluation), ExampleError> {
        self.dataset.as_ref().zip(self.evaluation.as_mut()).ok_or(ExampleError::OutOfOrder)
    }
}

impl EvaluatorCalls<Content> for Evaluator {
    async fn load_dataset(&mut self, request: calls::LoadDataset, parts: Vec<Content>) -> Answer<DatasetInfo> {
        let (dataset, dataset_info) = Dataset::load(request, &parts)?;
        *self = Self { dataset: Some(dataset), ..Self::default() };
        Ok(dataset_info.into())
    }

    async fn load_example(
        &mut self,
        calls::LoadExample(example): calls::LoadExample,
        parts: Vec<Content>,
    ) -> Answer<()> {
        self.held.insert(example, parts);
        Ok(().into())
    }

    async fn timed(
        &mut self,
        calls::Timed(example, settings): calls::Timed,
        _: Vec<Content>,
    ) -> Answer<Option<Shapes>> {
        let dataset = self.dataset.as_ref().ok_or(ExampleError::OutOfOrder)?;
        let content = self.held.remove(&example);
        let Some(supplied) = dataset.timed(example, &content.unwrap_or_default(), &settings)? else {
            return Ok(None.into());
        };
        let part = Part::File(vec![wire::encode(&supplied.arrays).into()]);
        Ok(Reply { value: Some(supplied.shapes()), part: Some(part) })
    }

    async fn start_evaluation(&mut self, request: calls::StartEvaluation, _: Vec<Content>) -> Answer<Vec<usize>> {
        let cached = self.output_cache.start(&request);
        self.evaluation = Some(Evaluation::new(self.dataset.as_ref().ok_or(ExampleError::OutOfOrder)?, request)?);
        Ok(cached.into())
    }

    async fn feeds(&mut self, calls::Feeds(example): calls::Feeds, _: Vec<Content>) -> Answer<()> {
        let (dataset, evaluation) =
            self.dataset.as_ref().zip(self.evaluation.as_mut()).ok_or(ExampleError::OutOfOrder)?;
        // Each side asks. Where the first is refused, the example stays so that the second gets the same reason.
        let feeds = evaluation.feeds(dataset, example, self.held.get(&example).map_or(&[], Vec::as_slice))?;
        self.held.remove(&example);
        Ok(Reply::of(Part::Buffer(vec![feeds])))
    }

    async fn calibration_feeds(
        &mut self,
        calls::CalibrationFeeds(example): calls::CalibrationFeeds,
        _: Vec<Content>,
    ) -> Answer<()> {
        let content = self.held.remove(&example).unwrap_or_default();
        let (dataset, evaluation) = self.current_evaluation()?;
        Ok(Reply::of(Part::Buffer(vec![evaluation.calibration_feeds(dataset, example, &content)?])))
    }

    async fn score_example(&mut self, score: calls::ScoreExample, parts: Vec<Content>) -> Answer<()> {
        let mut sides = parts.iter().map(Content::tensors).collect::<Result<Vec<_>, _>>()?;
        self.output_cache.complete(score.example, &mut sides);
        let (dataset, evaluation) = self.current_evaluation()?;
        Ok(evaluation.score(dataset, score, &sides)?.into())
    }

    async fn leave_out(&mut self, calls::LeaveOut(example, reason): calls::LeaveOut, _: Vec<Content>) -> Answer<()> {
        self.held.remove(&example);
        self.current_evaluation()?.1.leave_out(example, reason);
        Ok(().into())
    }

    async fn finish_evaluation(&mut self, _: calls::FinishEvaluation, _: Vec<Content>) -> Answer<EvaluationResult> {
        let (dataset, evaluation) = self.current_evaluation()?;
        Ok(evaluation.finish(dataset)?.into())
    }

    async fn untagged(&mut self, _: calls::Untagged, parts: Vec<Content>) -> Answer<()> {
        let [Content::Bytes(file)] = &parts[..] else { return Err(ExampleError::OutOfOrder.into()) };
        Ok(Reply::of(Part::File(vec![ImageFile::read(file.clone())?.bytes])))
    }

    async fn line(&mut self, calls::Line(example): calls::Line, _: Vec<Content>) -> Answer<Option<String>> {
        Ok(self.dataset.as_ref().and_then(|dataset| dataset.texts()?.text(example)).into())
    }

    async fn item(&mut self, calls::GetItem(example): calls::GetItem, _: Vec<Content>) -> Answer<calls::Item> {
        let item = self.dataset.as_ref().and_then(|dataset| dataset.items.get(example));
        Ok(item.cloned().ok_or(ExampleError::OutOfOrder)?.into())
    }

    async fn start_runs(&mut self, request: calls::StartRuns, _: Vec<Content>) -> Answer<()> {
        self.runs = Some(Runs::new(request));
        Ok(().into())
    }

    async fn score_run(&mut self, run: calls::ScoreRun, parts: Vec<Content>) -> Answer<()> {
        let sides = parts.iter().map(Content::tensors).collect::<Result<Vec<_>, _>>()?;
        let runs = self.runs.as_mut().ok_or(ExampleError::OutOfOrder)?;
        Ok(runs.score(run, &sides, self.chat_tokenizer.as_ref())?.into())
    }

    async fn finish_runs(&mut self, _: calls::FinishRuns, _: Vec<Content>) -> Answer<EvaluationResult> {
        Ok(self.runs.take().ok_or(ExampleError::OutOfOrder)?.finish()?.into())
    }

    async fn wave(&mut self, calls::Wave(example): calls::Wave, _: Vec<Content>) -> Answer<usize> {
        let samples = sound::mono(&self.held.remove(&example).ok_or(ExampleError::OutOfOrder)?);
        let value = Some(samples.len()).filter(|&count| count > 0).ok_or(ExampleError::ShortSound)?;
        let wave = Tensors::from([(runner::workload::WAVE.into(), Tensor::f32s(&[value], samples))]);
        Ok(Reply { value, part: Some(Part::Buffer(vec![wire::encode(&wave).into()])) })
    }

    async fn load_tokenizer(
        &mut self,
        calls::LoadTokenizer { paths, now }: calls::LoadTokenizer,
        parts: Vec<Content>,
    ) -> Answer<calls::GenerationConfig> {
        let tokenizer = ChatTokenizer::of(companions::Companions::read(&paths, &parts, &[])?, &now)?;
        Ok(self.chat_tokenizer.insert(tokenizer).generation_config().into())
    }

    async fn encode(&mut self, calls::Encode(prompt): calls::Encode, _: Vec<Content>) -> Answer<Vec<i64>> {
        Ok(self.chat_tokenizer.as_ref().ok_or(ExampleError::OutOfOrder)?.encode(prompt)?.into())
    }

    async fn decode(&mut self, calls::Decode(tokens): calls::Decode, _: Vec<Content>) -> Answer<String> {
        Ok(self.chat_tokenizer.as_ref().ok_or(ExampleError::OutOfOrder)?.decode(&tokens).into())
    }

    async fn sound(&mut self, calls::Sound { entry, side }: calls::Sound, _: Vec<Content>) -> Answer<()> {
        let (dataset, evaluation) = self.current_evaluation()?;
        let samples = evaluation.scored.sound(entry, side).ok_or(ExampleError::OutOfOrder)?;
        Ok(Reply::of(Part::File(vec![sound::wav(samples, dataset.companions.rate_of_outputs()).into()])))
    }
}
