//! The light layers between convolutions, which let an image keep its channels last, and stay in 8 bits.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;
use rten::Value;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::codes::{Elements, Quantisation, SHARE};
use crate::epilogue::{Epilogue, Writer, broadcast};
use crate::lanes::*;
use crate::layout::Order;

/// The elements that are computed before they are finished, which stay in the nearest cache.
const BAND: usize = 2048;
/// The pixels that a mean adds up at a time.
const STRETCH: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    Add,
    Multiply,
    /// Along the channels.
    Concat,
    /// Those channels of its one input.
    Slice(Range<usize>),
    /// Of each channel of its one input.
    Mean,
    /// What each code of its one input becomes, by its byte.
    LookUp(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Elementwise {
    pub operation: Operation,
    /// Of each input that is codes.
    pub inputs: Vec<Option<Quantisation>>,
    pub epilogue: Epilogue,
}

fn order_of(value: &Value) -> Order {
    match value {
        Value::FloatTensor(tensor) => Order::of(&tensor.view()),
        Value::Int8Tensor(tensor) => Order::of(&tensor.view()),
        Value::UInt8Tensor(tensor) => Order::of(&tensor.view()),
        _ => Order::Plain,
    }
}

/// `compute` fills a band from that place on. Each has a multiple of `unit` elements.
fn in_bands(length: usize, unit: usize, writer: &Writer, compute: impl Fn(usize, &mut [f32], &mut [f32]) + Sync) {
    let band = BAND.next_multiple_of(unit.max(1));
    let room = || [vec![0.0; band], vec![0.0; band]];
    (0..length.div_ceil(band)).into_par_iter().with_min_len(4).for_each_init(room, |[made, spare], at| {
        let own = band.min(length - at * band);
        compute(at * band, &mut made[..own], &mut spare[..own]);
        // SAFETY: bands do not overlap.
        unsafe { writer.finish(at * band, &mut made[..own]) };
    });
}

impl Elementwise {
    // WebAssembly's instructions are no closures by themselves.
    #[allow(clippy::redundant_closure)]
    pub(crate) fn run(&self, inputs: &[Cow<Value>]) -> Option<Value> {
        let own = inputs.get(..self.inputs.len())?;
        match &self.operation {
            Operation::Add => self.binary(inputs, |a, b| f32x4_add(a, b)),
            Operation::Multiply => self.binary(inputs, |a, b| f32x4_mul(a, b)),
            Operation::Concat => {
                self.channels(inputs, own.iter().map(|input| Some(0..*input.shape().get(1)?)).collect::<Option<_>>()?)
            }
            Operation::Slice(channels) => self.channels(inputs, vec![channels.clone()]),
            Operation::Mean => self.mean(inputs),
            Operation::LookUp(table) => self.look_up(own.first()?, table.first_chunk()?),
        }
    }

    fn binary(&self, inputs: &[Cow<Value>], combine: impl Fn(v128, v128) -> v128 + Sync) -> Option<Value> {
        let shape = broadcast(&inputs[0].shape(), &inputs.get(1)?.shape());
        let is_turned = inputs[..2].iter().any(|input| order_of(input) == Order::ChannelsLast);
        let order = if is_turned { Order::ChannelsLast } else { Order::Plain };
        let whole = |at: usize| {
            let input = &*inputs[at];
            if *input.shape() == shape[..] {
                return Elements::of(input, self.inputs[at], order);
            }
            let floats = Elements::of(input, self.inputs[at], Order::Plain)?.into_floats().into_owned();
            let floats = Order::Plain.tensor(floats, &input.shape(), false);
            Some(Elements::Floats(order.spread(floats.try_broadcast(shape.as_slice()).ok()?).into()))
        };
        let (a, b) = (whole(0)?, whole(1)?);
        self.epilogue.output(inputs, &shape, order, |writer| {
            in_bands(shape.iter().product(), 1, writer, |start, made, spare| {
                a.read(start, made);
                b.read(start, spare);
                map_in_place(made, |at, own| combine(own, load_at(spare, at)));
            });
        })
    }

    /// Those channels of each input, one after another.
    fn channels(&self, inputs: &[Cow<Value>], taken: Vec<Range<usize>>) -> Option<Value> {
        let mut shape = inputs.first()?.shape().to_vec();
        let mut parts = Vec::new();
        for ((input, &quantisation), taken) in inputs.iter().zip(&self.inputs).zip(taken) {
            let own = input.shape();
            let fits = own.len() > 1 && own[0] == shape[0] && own.get(2..) == shape.get(2..) && taken.end <= own[1];
            parts.push((Elements::of(input, quantisation, Order::ChannelsLast).filter(|_| fits)?, own[1], taken));
        }
        let channels = parts.iter().map(|(.., taken)| taken.len()).sum();
        shape[1] = channels;
        self.epilogue.output(inputs, &shape, Order::ChannelsLast, |writer| {
            in_bands(shape.iter().product(), channels, writer, |start, made, _| {
                for (pixel, mut made) in (start / channels..).zip(made.chunks_exact_mut(channels)) {
                    for (elements, all, taken) in &parts {
                        let own;
                        (own, made) = made.split_at_mut(taken.len());
                        elements.read(pixel * all + taken.start, own);
                    }
                }
            });
        })
    }

    fn mean(&self, inputs: &[Cow<Value>]) -> Option<Value> {
        let mut shape = inputs.first()?.shape().to_vec();
        let (channels, area) = (*shape.get(1)?, shape[2..].iter().product::<usize>());
        shape[2..].fill(1);
        let elements = Elements::of(&inputs[0], self.inputs[0], Order::ChannelsLast)?;
        self.epilogue.output(inputs, &shape, Order::ChannelsLast, |writer| {
            let mut pixel = vec![0.0; channels];
            for picture in 0..shape[0] {
                let mut means = vec![0.0; channels];
                // In stretches, since one long sum of floats would lose its last terms.
                for first in (0..area).step_by(STRETCH) {
                    let mut sums = vec![0.0; channels];
                    for at in first..area.min(first + STRETCH) {
                        elements.read((picture * area + at) * channels, &mut pixel);
                        map_in_place(&mut sums, |at, sum| f32x4_add(sum, load_at(&pixel, at)));
                    }
                    means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum / area as f32);
                }
                // SAFETY: there is no other thread.
                unsafe { writer.finish(picture * channels, &mut means) };
            }
        })
    }

    fn look_up(&self, input: &Value, table: &[u8; 256]) -> Option<Value> {
        let order = order_of(input);
        let Elements::Codes(codes, _) = Elements::of(input, self.inputs[0], order)? else { return None };
        let mut made = vec![0; codes.len()];
        made.par_chunks_mut(SHARE).zip(codes.par_chunks(SHARE)).for_each(|(made, codes)| {
            made.iter_mut().zip(codes).for_each(|(made, &code)| *made = table[usize::from(code)]);
        });
        Some(self.epilogue.quantisation?.value(made, &input.shape(), order, self.epilogue.keeps_order))
    }
}
