//! `If` and `Loop`, whose bodies are chains of their own, so that our kernels run inside them.

use std::borrow::Cow;

use rten::Value;
use runner::EngineError;
use runner::chain::{Chain, Reads};
use runner::plan::{Kind, Plan, Segment};
use tensor::{DType, Tensor};

use crate::values::{to_tensor, to_value};
use crate::{OnCpu, at_once, only};

pub enum Control {
    If(Box<[Chain<OnCpu>; 2]>),
    Loop(Box<Loop>),
}

pub struct Loop {
    body: Chain<OnCpu>,
    has_count: bool,
    has_condition: bool,
    /// How many values pass from turn to turn, and how many the body gives in all.
    carried: usize,
    outputs: usize,
}

fn malformed(what: &str) -> EngineError {
    EngineError::Run(format!("{what} of an If or a Loop is not as the standard says"))
}

fn number(value: Option<&Value>) -> Result<f64, EngineError> {
    value.and_then(|value| to_tensor(value.clone()).ok()?.item()).ok_or_else(|| malformed("a condition or a count"))
}

impl Control {
    pub fn load(
        segment: &Segment,
        file: Vec<u8>,
        load: impl FnMut(Vec<u8>) -> Result<Chain<OnCpu>, EngineError>,
    ) -> Result<Self, EngineError> {
        let (plan, files) = Plan::open(file)?;
        let mut bodies = files.into_iter().map(load).collect::<Result<Vec<_>, _>>()?;
        if segment.kind == Kind::If {
            return bodies.try_into().map(Self::If).map_err(|_| EngineError::BadRequest);
        }
        let (body, own) = bodies.pop().zip(plan.segments.last()).ok_or(EngineError::BadRequest)?;
        let has = |at: usize| plan.inputs.get(at).is_some_and(|name| !name.is_empty());
        let (carried, outputs) = (plan.inputs.len().saturating_sub(2), own.writes.len());
        (outputs > carried && outputs > segment.writes.len()).then_some(()).ok_or_else(|| malformed("the body"))?;
        Ok(Self::Loop(Loop { body, has_count: has(0), has_condition: has(1), carried, outputs }.into()))
    }

    pub fn run(&mut self, mut reads: Reads<Value>, wanted: &[usize]) -> Result<Vec<Value>, EngineError> {
        match self {
            Self::If(branches) => {
                let is_false = number(reads.remove(0).as_deref())? == 0.0;
                at_once(branches[usize::from(is_false)].call(reads, wanted))
            }
            Self::Loop(own) => Ok(only(own.run(reads)?, wanted)),
        }
    }
}

impl Loop {
    fn run(&mut self, mut reads: Reads<Value>) -> Result<Vec<Value>, EngineError> {
        let most = if self.has_count { number(reads.remove(0).as_deref())? } else { f64::INFINITY };
        let mut goes_on = !self.has_condition || number(reads.remove(0).as_deref())? != 0.0;
        let captured = reads.split_off(self.carried.min(reads.len()));
        let mut carried = reads;
        let mut scans = vec![Vec::new(); self.outputs - 1 - self.carried];
        let all = Vec::from_iter(0..self.outputs);
        let mut turn = 0;
        while goes_on && f64::from(turn) < most {
            let state = [turn, 1].map(|own| Some(Cow::Owned(rten_tensor::Tensor::from(own).into())));
            let lent = captured.iter().map(|value| value.as_deref().map(Cow::Borrowed));
            let mut made =
                at_once(self.body.call(state.into_iter().chain(carried).chain(lent).collect(), &all))?.into_iter();
            goes_on = number(made.next().as_ref())? != 0.0;
            carried = made.by_ref().take(self.carried).map(|value| Some(Cow::Owned(value))).collect();
            scans.iter_mut().zip(made).for_each(|(scan, value)| scan.push(value));
            turn += 1;
        }
        let carried = carried.into_iter().map(|value| value.map(Cow::into_owned));
        carried.chain(scans.into_iter().map(stacked)).collect::<Option<_>>().ok_or_else(|| malformed("an output"))
    }
}

fn stacked(values: Vec<Value>) -> Option<Value> {
    let tensors = values.into_iter().map(|value| to_tensor(value).ok()).collect::<Option<Vec<_>>>()?;
    let Some(first) = tensors.first() else { return to_value(&Tensor::zeros(DType::F32, &[0])) };
    tensors.iter().all(|other| other.shape == first.shape).then_some(())?;
    let data = Vec::from_iter(tensors.iter().map(|tensor| &tensor.data[..])).concat().into();
    to_value(&Tensor { dtype: first.dtype, shape: [&[tensors.len()], &first.shape[..]].concat(), data })
}
