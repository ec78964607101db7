//! Convolutions and the max pool, on images whose channels are last.

mod depthwise;
mod transforms;
mod window;
mod winograd;

use std::borrow::Cow;

use rten::Value;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::codes::{Elements, Quantisation};
use crate::epilogue::{Epilogue, Writer};
use crate::layout::Order;
use crate::matrix::{Matrix, MatrixSpec, Words, by_panel};
use crate::tiles::Rows;
use depthwise::Depthwise;
use window::Geometry;
pub use window::Window;
use winograd::Winograd;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Filters {
    /// Each reads every channel.
    Dense(MatrixSpec),
    /// Each reads its own.
    Depthwise(MatrixSpec),
    MaxPool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConvolutionSpec {
    /// One or two.
    pub windows: Vec<Window>,
    pub filters: Filters,
    /// Of an input that is codes.
    pub input: Option<Quantisation>,
    pub bias: Vec<f32>,
    pub epilogue: Epilogue,
}

pub struct Convolution {
    spec: ConvolutionSpec,
    method: Method,
}

enum Method {
    /// A product whose rows are read straight from the image.
    Direct(Matrix),
    Winograd(Winograd),
    Depthwise(Depthwise),
    MaxPool,
}

impl ConvolutionSpec {
    /// Whether it is computed by Winograd's method, where there is the memory.
    pub fn suits_winograd(&self) -> bool {
        matches!(&self.filters, Filters::Dense(matrix) if winograd::suits(&self.windows, matrix))
    }
}

impl Convolution {
    pub(crate) fn new(spec: ConvolutionSpec, file: &[u8], saves_memory: bool) -> Option<Self> {
        let method = match &spec.filters {
            Filters::Dense(matrix) | Filters::Depthwise(matrix) if !matrix.fits(file) => return None,
            Filters::Dense(matrix) if spec.suits_winograd() && !saves_memory => {
                Method::Winograd(Winograd::new(matrix, file))
            }
            Filters::Dense(matrix) => Method::Direct(Matrix::new(matrix, file)?),
            Filters::Depthwise(matrix) => Method::Depthwise(Depthwise::new(matrix, file, &spec.bias)),
            Filters::MaxPool => Method::MaxPool,
        };
        Some(Self { method, spec: ConvolutionSpec { bias: by_panel(spec.bias), ..spec } })
    }

    /// Of its input and of its output, unless it takes any.
    fn channels(&self) -> Option<[usize; 2]> {
        match &self.spec.filters {
            Filters::Dense(matrix) => Some([matrix.channels, matrix.columns]),
            Filters::Depthwise(matrix) => Some([matrix.columns; 2]),
            Filters::MaxPool => None,
        }
    }

    pub(crate) fn describe(&self) -> String {
        self.channels().map_or("a max pool".into(), |[channels, _]| format!("a convolution of {channels} channels"))
    }

    pub(crate) fn run(&self, inputs: &[Cow<Value>]) -> Option<Value> {
        let ConvolutionSpec { windows, input, bias, epilogue, .. } = &self.spec;
        let image = Geometry::new(windows, &inputs.first()?.shape())?;
        let [_, filters] =
            Some(self.channels().unwrap_or([image.channels; 2])).filter(|own| own[0] == image.channels)?;
        let shape = [&[image.batch, filters], &image.output[2 - windows.len()..]].concat();
        let elements = Elements::of(&inputs[0], *input, Order::ChannelsLast)?;
        let output = |compute: &dyn Fn(&Writer)| epilogue.output(inputs, &shape, Order::ChannelsLast, compute);
        match &self.method {
            Method::Direct(matrix) => {
                let words = matrix.words(elements)?;
                output(&|writer| direct(matrix, &image, &words, bias, writer))
            }
            Method::Winograd(winograd) => output(&|writer| winograd.run(&image, &elements, bias, writer)),
            Method::Depthwise(depthwise) => {
                let floats = elements.into_floats();
                output(&|writer| depthwise.run(&image, &floats, writer))
            }
            Method::MaxPool => {
                let floats = elements.into_floats();
                output(&|writer| depthwise::max_pool(&image, &floats, writer))
            }
        }
    }
}

fn direct(matrix: &Matrix, image: &Geometry, input: &Words, bias: &[f32], writer: &Writer) {
    let Geometry { windows: [down, across], batch, output, .. } = *image;
    let [height, width] = image.padded_size();
    let padded = image.padded(&input.words, input.width, input.blank);
    let place = |y: usize, x: usize| (y * width + x) * input.width;
    let mut starts = Vec::with_capacity(batch * output[0] * output[1]);
    for top in (0..batch).flat_map(|at| (0..output[0]).map(move |y| at * height + y * down.stride)) {
        starts.extend((0..output[1]).map(|x| place(top, x * across.stride)));
    }
    // Taps that are side by side make one run.
    let joined = if across.dilation == 1 { across.size } else { 1 };
    let of_row = |y: usize| (0..across.size / joined).map(move |x| place(y * down.dilation, x * across.dilation));
    let runs = Vec::from_iter((0..down.size).flat_map(of_row));
    matrix.multiply(
        input,
        Rows { words: &padded, starts: &starts, runs: &runs, run: joined * input.width },
        bias,
        writer,
    );
}
