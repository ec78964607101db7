//! The examiner worker's side of a job, in plain Rust: it answers [`ExaminerCalls`].

mod accuracy;
mod answers;
mod arrays;
mod companions;
mod course;
mod drawing;
mod error;
mod images;
mod recall;
mod room;
mod sitting;
mod sound;
mod text;
mod tongue;

use std::collections::HashMap;

use bytes::Bytes;
use call::{Part, Reply};
use contract::examining::{self as calls, Concluded, ExaminerCalls, Gathered};
use contract::failure::Failure;
use contract::inputs::Shapes;
use tensor::{Tensor, Tensors, wire};

use course::Course;
use error::ExampleError;
pub use images::Pixels;
use recall::Recall;
use sitting::Sitting;
use tongue::Tongue;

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
pub struct Examiner {
    course: Option<Course>,
    /// The examples that are on their way, which are only a few at a time.
    held: HashMap<usize, Vec<Content>>,
    sitting: Option<Sitting>,
    recall: Recall,
    tongue: Option<Tongue>,
}

impl Examiner {
    /// Whether the parts of a [`calls::TakeIn`] are images.
    pub fn takes_images(&self) -> bool {
        self.course.as_ref().is_some_and(|course| course.gather.data == contract::quality::Data::Images)
    }

    fn in_sitting(&mut self) -> Result<(&Course, &mut Sitting), ExampleError> {
        self.course.as_ref().zip(self.sitting.as_mut()).ok_or(ExampleError::OutOfOrder)
    }
}

impl ExaminerCalls<Content> for Examiner {
    async fn gather(&mut self, gather: calls::Gather, parts: Vec<Content>) -> Answer<Gathered> {
        let (course, gathered) = Course::gather(gather, &parts)?;
        *self = Self { course: Some(course), ..Self::default() };
        Ok(gathered.into())
    }

    async fn take_in(&mut self, calls::TakeIn(example): calls::TakeIn, parts: Vec<Content>) -> Answer<()> {
        self.held.insert(example, parts);
        Ok(().into())
    }

    async fn timed(
        &mut self,
        calls::Timed(example, settings): calls::Timed,
        _: Vec<Content>,
    ) -> Answer<Option<Shapes>> {
        let (course, content) = (self.course.as_ref().ok_or(ExampleError::OutOfOrder)?, self.held.remove(&example));
        let Some(brought) = course.timed(example, &content.unwrap_or_default(), &settings)? else {
            return Ok(None.into());
        };
        let part = Part::File(vec![wire::encode(&brought.arrays).into()]);
        Ok(Reply { value: Some(brought.shapes()), part: Some(part) })
    }

    async fn begin(&mut self, begin: calls::Begin, _: Vec<Content>) -> Answer<Vec<usize>> {
        let remembered = self.recall.begin(&begin);
        self.sitting = Some(Sitting::begin(self.course.as_ref().ok_or(ExampleError::OutOfOrder)?, begin)?);
        Ok(remembered.into())
    }

    async fn feeds(&mut self, calls::Feeds(example): calls::Feeds, _: Vec<Content>) -> Answer<()> {
        let (course, sitting) = self.course.as_ref().zip(self.sitting.as_mut()).ok_or(ExampleError::OutOfOrder)?;
        // Each side asks. Where the first is refused, the example stays so that the second gets the same reason.
        let feeds = sitting.feeds(course, example, self.held.get(&example).map_or(&[], Vec::as_slice))?;
        self.held.remove(&example);
        Ok(Reply::of(Part::Buffer(vec![feeds])))
    }

    async fn spare(&mut self, calls::Spare(example): calls::Spare, _: Vec<Content>) -> Answer<()> {
        let content = self.held.remove(&example).unwrap_or_default();
        let (course, sitting) = self.in_sitting()?;
        Ok(Reply::of(Part::Buffer(vec![sitting.spare(course, example, &content)?])))
    }

    async fn score(&mut self, score: calls::Score, parts: Vec<Content>) -> Answer<()> {
        let mut sides = parts.iter().map(Content::tensors).collect::<Result<Vec<_>, _>>()?;
        self.recall.complete(score.example, &mut sides);
        let (course, sitting) = self.in_sitting()?;
        Ok(sitting.score(course, score, &sides)?.into())
    }

    async fn leave_out(&mut self, calls::LeaveOut(example, reason): calls::LeaveOut, _: Vec<Content>) -> Answer<()> {
        self.held.remove(&example);
        self.in_sitting()?.1.leave_out(example, reason);
        Ok(().into())
    }

    async fn conclude(&mut self, _: calls::Conclude, _: Vec<Content>) -> Answer<Concluded> {
        let (course, sitting) = self.in_sitting()?;
        Ok(sitting.conclude(course)?.into())
    }

    async fn line(&mut self, calls::Line(example): calls::Line, _: Vec<Content>) -> Answer<Option<String>> {
        Ok(self.course.as_ref().and_then(|course| course.texts()?.text(example)).into())
    }

    async fn wave(&mut self, calls::Wave(example): calls::Wave, _: Vec<Content>) -> Answer<usize> {
        let samples = sound::mono(&self.held.remove(&example).ok_or(ExampleError::OutOfOrder)?);
        let value = Some(samples.len()).filter(|&count| count > 0).ok_or(ExampleError::ShortSound)?;
        let wave = Tensors::from([(runner::workload::WAVE.into(), Tensor::f32s(&[value], samples))]);
        Ok(Reply { value, part: Some(Part::Buffer(vec![wire::encode(&wave).into()])) })
    }

    async fn learn(&mut self, calls::Learn(paths): calls::Learn, parts: Vec<Content>) -> Answer<calls::Habits> {
        Ok(self.tongue.insert(Tongue::of(companions::Companions::read(&paths, &parts, &[])?)?).habits().into())
    }

    async fn encode(&mut self, encode: calls::Encode, _: Vec<Content>) -> Answer<Vec<i64>> {
        Ok(self.tongue.as_ref().ok_or(ExampleError::OutOfOrder)?.encode(encode)?.into())
    }

    async fn decode(&mut self, calls::Decode(tokens): calls::Decode, _: Vec<Content>) -> Answer<String> {
        Ok(self.tongue.as_ref().ok_or(ExampleError::OutOfOrder)?.decode(&tokens).into())
    }

    async fn sound(&mut self, calls::Sound { entry, side }: calls::Sound, _: Vec<Content>) -> Answer<()> {
        let (course, sitting) = self.in_sitting()?;
        let samples = sitting.sound(entry, side).ok_or(ExampleError::OutOfOrder)?;
        Ok(Reply::of(Part::File(vec![sound::wav(samples, course.companions.rate_of_outputs()).into()])))
    }
}
