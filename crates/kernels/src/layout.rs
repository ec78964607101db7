//! Images with their channels last, as our kernels read and write them. Such a tensor keeps the shape that the model
//! gives it, and only its strides differ, so rten could read it too.

use std::borrow::Cow;

use bytemuck::Pod;
use rayon::prelude::*;
use rten_tensor::prelude::*;
use rten_tensor::{Tensor, TensorView};

/// A transposition moves squares of this side, which stay in the nearest cache.
const SQUARE: usize = 16;

/// The order in which a tensor's elements lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Plain,
    ChannelsLast,
}

impl Order {
    /// The one in which `tensor` needs no copy, if either does.
    pub fn of<T>(tensor: &TensorView<T>) -> Self {
        let is_turned = tensor.ndim() > 2 && !tensor.is_contiguous() && channels_moved(tensor).is_contiguous();
        if is_turned { Self::ChannelsLast } else { Self::Plain }
    }

    pub fn elements<'a, T: Pod + Send + Sync>(self, tensor: TensorView<'a, T>) -> Cow<'a, [T]> {
        if self == Self::Plain || tensor.ndim() < 3 {
            return tensor.to_slice();
        }
        let plain = || transposed(&tensor.to_slice(), tensor.size(1), tensor.shape()[2..].iter().product()).into();
        channels_moved(&tensor).data().map_or_else(plain, Cow::Borrowed)
    }

    /// The elements of a tensor that is broadcast.
    pub fn spread(self, tensor: TensorView<f32>) -> Vec<f32> {
        if self == Self::Plain || tensor.ndim() < 3 { tensor.to_vec() } else { channels_moved(&tensor).to_vec() }
    }

    /// `elements` are in this order, and keep it only if they `may_stay` so.
    pub fn tensor<T: Pod + Send + Sync>(self, elements: Vec<T>, shape: &[usize], may_stay: bool) -> Tensor<T> {
        match (self, shape) {
            (Self::ChannelsLast, [batch, channels, area @ ..]) if may_stay && !area.is_empty() => {
                let mut tensor = Tensor::from_data([&[*batch], area, &[*channels]].concat().as_slice(), elements);
                tensor.move_axis(shape.len() - 1, 1);
                tensor
            }
            (Self::ChannelsLast, [_, channels, area @ ..]) => {
                Tensor::from_data(shape, transposed(&elements, area.iter().product(), *channels))
            }
            _ => Tensor::from_data(shape, elements),
        }
    }
}

fn channels_moved<'a, T>(tensor: &TensorView<'a, T>) -> TensorView<'a, T> {
    let mut moved = tensor.clone();
    moved.move_axis(1, tensor.ndim() - 1);
    moved
}

/// Each of a stack of matrices of so many `rows` and `columns`.
fn transposed<T: Pod + Send + Sync>(stack: &[T], rows: usize, columns: usize) -> Vec<T> {
    if rows < 2 || columns < 2 {
        return stack.to_vec();
    }
    let mut made = vec![T::zeroed(); stack.len()];
    for (from, to) in stack.chunks_exact(rows * columns).zip(made.chunks_exact_mut(rows * columns)) {
        to.par_chunks_mut(SQUARE * rows).enumerate().with_min_len(4096 / rows + 1).for_each(|(band, to)| {
            for top in (0..rows).step_by(SQUARE) {
                let from = &from[top * columns + band * SQUARE..];
                for (column, to) in to.chunks_exact_mut(rows).enumerate() {
                    let to = &mut to[top..rows.min(top + SQUARE)];
                    let from = &from[column..=column + (to.len() - 1) * columns];
                    // SAFETY: `from` ends at the last that is read.
                    to.iter_mut().enumerate().for_each(|(row, to)| *to = unsafe { *from.get_unchecked(row * columns) });
                }
            }
        });
    }
    made
}
