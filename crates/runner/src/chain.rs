//! The segments of a [`Plan`] as one engine. A value passes from one to the next as it is, and is freed by its last reader.
// Engines live on one thread, so their futures need not be `Send`.
#![allow(async_fn_in_trait)]

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use tensor::Tensor;

use crate::plan::Plan;
use crate::profile::{Kernel, Step};
use crate::{Engine, EngineError};

/// One for each of a segment's reads; `None` for an input that was not fed. One that is owned may be overwritten.
pub type Reads<'a, V> = Vec<Option<Cow<'a, V>>>;

/// A loaded segment.
pub trait Executor: Sized {
    type Value: Clone;

    fn take_in(tensor: &Tensor) -> Option<Self::Value>;
    fn hand_over(value: &Self::Value) -> Option<Tensor>;

    fn shape(value: &Self::Value) -> Option<Vec<usize>> {
        Self::hand_over(value).map(|tensor| tensor.shape)
    }

    /// Gives a value for each of `wanted`, which are places among the segment's writes.
    async fn run(&mut self, reads: Reads<'_, Self::Value>, wanted: &[usize]) -> Result<Vec<Self::Value>, EngineError>;

    /// As for an [`Engine`].
    fn start_profile(&mut self, steps: Vec<Step>) -> Result<(), EngineError>;
    fn end_profile(&mut self) -> Vec<Kernel>;

    fn take_lap(&mut self) -> Lap {
        Lap::default()
    }

    /// Chooses where a whole run takes place.
    async fn drive(chain: &mut Chain<Self>) -> Result<(), EngineError> {
        chain.run_segments().await
    }
}

/// Where the time of some runs went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lap {
    /// With the uploads and the read-backs, which wonnx does not time apart.
    pub gpu_ms: f64,
    pub cpu_ms: f64,
    /// Converting values, and handing them to the CPU's worker and back.
    pub copies_ms: f64,
    /// The values that were so handed, and their size.
    pub copies: usize,
    pub copied_bytes: u64,
}

impl std::ops::Add for Lap {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            gpu_ms: self.gpu_ms + other.gpu_ms,
            cpu_ms: self.cpu_ms + other.cpu_ms,
            copies_ms: self.copies_ms + other.copies_ms,
            copies: self.copies + other.copies,
            copied_bytes: self.copied_bytes + other.copied_bytes,
        }
    }
}

pub struct Chain<X: Executor> {
    links: Vec<Link<X>>,
    /// Each with its place among the `values`, of which they are the first. An output that bears an input's name has a place
    /// of its own.
    inputs: HashMap<String, usize>,
    outputs: Vec<(String, usize)>,
    values: Vec<Option<X::Value>>,
    /// By their numbers among the outputs.
    fetched: Vec<usize>,
    /// For each input, the place of the output that was carried to it, if one was.
    carried_from: Vec<Option<usize>>,
}

struct Link<X> {
    executor: X,
    /// Each with whether this is the last to read it.
    reads: Vec<(usize, bool)>,
    writes: Vec<usize>,
    /// Those of `writes` that the fetches need. With none it does not run.
    wanted: Vec<usize>,
}

impl<X: Executor> Chain<X> {
    /// With an executor for each of the plan's segments.
    pub fn new(plan: &Plan, executors: Vec<X>) -> Result<Self, EngineError> {
        let inputs: HashMap<String, usize> = plan.inputs.iter().cloned().zip(0..).collect();
        let mut made = HashMap::new();
        let mut count = plan.inputs.len();
        let mut links = Vec::new();
        for (segment, executor) in plan.segments.iter().zip(executors) {
            let place = |name: &String| Some((*inputs.get(name).or(made.get(name))?, false));
            let reads = segment.reads.iter().map(place).collect::<Option<_>>().ok_or(EngineError::BadRequest)?;
            let writes = Vec::from_iter(count..count + segment.writes.len());
            made.extend(segment.writes.iter().zip(count..));
            count += writes.len();
            links.push(Link { executor, reads, writes, wanted: Vec::new() });
        }
        let place =
            |name: &String| Ok((name.clone(), *made.get(name).ok_or_else(|| EngineError::NoOutput(name.clone()))?));
        let outputs = plan.outputs.iter().map(place).collect::<Result<_, _>>()?;
        let carried_from = vec![None; plan.inputs.len()];
        let mut chain = Self { links, inputs, outputs, values: vec![None; count], fetched: Vec::new(), carried_from };
        chain.route(&Vec::from_iter(0..plan.outputs.len()));
        Ok(chain)
    }

    fn route(&mut self, fetched: &[usize]) {
        if self.fetched == fetched {
            return;
        }
        self.fetched = fetched.into();
        let mut needed = HashSet::<usize>::from_iter(fetched.iter().map(|&at| self.outputs[at].1));
        for link in self.links.iter_mut().rev() {
            link.wanted = (0..link.writes.len()).filter(|&at| needed.contains(&link.writes[at])).collect();
            if !link.wanted.is_empty() {
                let places = Vec::from_iter(link.reads.iter().map(|&(place, _)| place));
                let is_once = |place: usize| places.iter().filter(|&&other| other == place).count() == 1;
                link.reads.iter_mut().for_each(|(place, is_last)| *is_last = needed.insert(*place) && is_once(*place));
            }
        }
    }

    /// An input that was carried is used up if this run makes its successor, so that a cache can grow in place.
    pub async fn run_segments(&mut self) -> Result<(), EngineError> {
        let fetched = HashSet::<usize>::from_iter(self.fetched.iter().map(|&at| self.outputs[at].1));
        let may_spend =
            Vec::from_iter(self.carried_from.iter().map(|from| from.is_some_and(|from| fetched.contains(&from))));
        self.run_links(&[], &may_spend).await
    }

    /// One run as a part of another chain's, on `reads` in place of what was fed. Returns those of its outputs.
    pub async fn call(&mut self, reads: Reads<'_, X::Value>, wanted: &[usize]) -> Result<Vec<X::Value>, EngineError> {
        self.route(wanted);
        let mut lent = Vec::new();
        for (value, read) in self.values.iter_mut().zip(reads) {
            lent.push(if let Some(Cow::Borrowed(own)) = read { Some(own) } else { None });
            *value = if let Some(Cow::Owned(own)) = read { Some(own) } else { None };
        }
        self.run_links(&lent, &[]).await?;
        let take = |(at, &output): (usize, &usize)| {
            let (name, place) = &self.outputs[output];
            let is_again = wanted[at + 1..].iter().any(|&later| self.outputs[later].1 == *place);
            let value = if is_again { self.values[*place].clone() } else { self.values[*place].take() };
            value.ok_or_else(|| EngineError::NoOutput(name.clone()))
        };
        wanted.iter().enumerate().map(take).collect()
    }

    /// A value past the end of `may_spend` may be.
    async fn run_links(&mut self, lent: &[Option<&X::Value>], may_spend: &[bool]) -> Result<(), EngineError> {
        let values = &mut self.values;
        values[self.carried_from.len()..].fill(None);
        for Link { executor, reads, writes, wanted } in self.links.iter_mut().filter(|link| !link.wanted.is_empty()) {
            let spend = |&(place, is_last): &(usize, bool)| {
                values[place].take_if(|_| is_last && may_spend.get(place) != Some(&false))
            };
            let spent = Vec::from_iter(reads.iter().map(spend));
            let give = |(spent, &(place, _)): (Option<_>, &(usize, bool))| {
                let held = values[place].as_ref().or(lent.get(place).copied().flatten());
                spent.map(Cow::Owned).or(held.map(Cow::Borrowed))
            };
            let made = executor.run(spent.into_iter().zip(&*reads).map(give).collect(), wanted).await?;
            wanted.iter().zip(made).for_each(|(&at, value)| values[writes[at]] = Some(value));
        }
        Ok(())
    }

    fn input(&self, name: &str) -> Result<usize, EngineError> {
        self.inputs.get(name).copied().ok_or_else(|| EngineError::NoInput(name.into()))
    }

    fn made(&self, output: &str) -> Result<&X::Value, EngineError> {
        self.values[self.outputs[self.output(output)?].1].as_ref().ok_or_else(|| EngineError::NoOutput(output.into()))
    }

    /// Its number.
    fn output(&self, name: &str) -> Result<usize, EngineError> {
        self.outputs.iter().position(|(output, _)| output == name).ok_or_else(|| EngineError::NoOutput(name.into()))
    }
}

impl<X: Executor> Engine for Chain<X> {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        let place = self.input(input)?;
        self.carried_from[place] = None;
        self.values[place] = Some(X::take_in(tensor).ok_or_else(|| EngineError::NotATensor(input.into()))?);
        Ok(())
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        let all = || Ok(Vec::from_iter(0..self.outputs.len()));
        self.route(&outputs.map_or_else(all, |outputs| outputs.iter().map(|name| self.output(name)).collect())?);
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        X::drive(self).await
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        let from = self.outputs[self.output(output)?].1;
        let to = self.input(input)?;
        self.values[to] = Some(self.values[from].take().ok_or_else(|| EngineError::NoOutput(output.into()))?);
        self.carried_from[to] = Some(from);
        Ok(())
    }

    fn outputs(&self) -> Vec<String> {
        self.outputs.iter().filter(|&&(_, place)| self.values[place].is_some()).map(|(name, _)| name.clone()).collect()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        X::hand_over(self.made(output)?).ok_or_else(|| EngineError::NotATensor(output.into()))
    }

    async fn shape(&self, output: &str) -> Result<Vec<usize>, EngineError> {
        X::shape(self.made(output)?).ok_or_else(|| EngineError::NotATensor(output.into()))
    }

    fn start_profile(&mut self, steps: &[Step]) -> Result<(), EngineError> {
        let own = |segment: usize| steps.iter().filter(|step| step.segment == segment).cloned().collect();
        self.links.iter_mut().enumerate().try_for_each(|(segment, link)| link.executor.start_profile(own(segment)))
    }

    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        Ok(self.links.iter_mut().flat_map(|link| link.executor.end_profile()).collect())
    }

    fn take_lap(&mut self) -> Lap {
        self.links.iter_mut().fold(Lap::default(), |sum, link| sum + link.executor.take_lap())
    }
}

#[cfg(test)]
mod tests {
    use pollster::block_on;

    use super::*;
    use crate::plan::{Kind, Segment};

    /// It writes down what it was given: in brackets what it was lent, and the rest as it is.
    struct Recorder;

    impl Executor for Recorder {
        type Value = String;

        fn take_in(tensor: &Tensor) -> Option<String> {
            String::from_utf8(tensor.data.to_vec()).ok()
        }

        fn hand_over(value: &String) -> Option<Tensor> {
            Some(text(value))
        }

        async fn run(&mut self, reads: Reads<'_, String>, wanted: &[usize]) -> Result<Vec<String>, EngineError> {
            let given = String::from_iter(reads.into_iter().map(|read| match read {
                Some(Cow::Borrowed(lent)) => format!("({lent})"),
                Some(Cow::Owned(spent)) => spent,
                None => "?".into(),
            }));
            Ok(wanted.iter().map(|at| format!("{given}{at}")).collect())
        }

        fn start_profile(&mut self, _: Vec<Step>) -> Result<(), EngineError> {
            Ok(())
        }

        fn end_profile(&mut self) -> Vec<Kernel> {
            Vec::new()
        }
    }

    fn text(text: &str) -> Tensor {
        Tensor::from_elements(tensor::DType::U8, &[text.len()], text.as_bytes().to_vec())
    }

    #[test]
    fn a_value_is_given_away_by_its_last_reader_unless_it_is_an_input_or_fetched() {
        let names = |letters: &str| Vec::from_iter(letters.chars().map(String::from));
        let segments = [("x", "ab"), ("a", "c"), ("ac", "d"), ("bx", "x")].map(|(reads, writes)| Segment {
            kind: Kind::Rten,
            reads: names(reads),
            writes: names(writes),
            bytes: 0,
            repeats: Vec::new(),
        });
        let plan = Plan { inputs: names("x"), outputs: names("cdx"), segments: segments.into(), decoder: None };
        let mut chain = Chain::new(&plan, vec![Recorder, Recorder, Recorder, Recorder]).unwrap();
        let run = |chain: &mut Chain<Recorder>, fetches: Option<&str>| {
            chain.fetch(fetches.map(names).as_deref()).unwrap();
            block_on(chain.run()).unwrap();
            let read =
                |name: &String| format!("{name}={}", Recorder::take_in(&block_on(chain.read(name)).unwrap()).unwrap());
            Vec::from_iter(chain.outputs().iter().map(read)).join(" ")
        };
        assert_eq!(run(&mut chain, Some("c")), "c=?00");
        chain.feed("x", &text("x")).unwrap();
        assert_eq!(run(&mut chain, None), "c=((x)0)0 d=(x)0(((x)0)0)0 x=(x)1(x)0");
        assert_eq!(run(&mut chain, Some("d")), "d=(x)0((x)0)00");
        assert_eq!(chain.carry("c", "x"), Err(EngineError::NoOutput("c".into())));
        chain.carry("d", "x").unwrap();
        assert_eq!(run(&mut chain, Some("c")), "c=((x)0((x)0)00)00");
        chain.feed("x", &text("x")).unwrap();
        run(&mut chain, Some("c"));
        chain.carry("c", "x").unwrap();
        assert_eq!(run(&mut chain, Some("c")), "c=(x)0000", "what is carried and then made again is given away");
    }
}
