//! A layer's weights as the model stores them, and its bias.

use bytes::Bytes;
use kernels::matrix::{MatrixSpec, Stored};
use tensor::{DType, Tensor};

use super::context::{MatchContext, spread};
use crate::graph::resolve_axis;

/// Weights that are made by more nodes than this are left to rten.
const MOST_NODES: usize = 6;

pub struct Weights {
    pub spec: MatrixSpec,
    pub bytes: Bytes,
    pub bias: Vec<f32>,
    /// The sizes after the first two.
    pub window: Vec<usize>,
}

impl Weights {
    /// The columns of a product, or the filters of a convolution, lie along the first axis of `name` if `is_by_column`.
    pub fn of(name: &str, is_by_column: bool, context: &MatchContext) -> Option<Self> {
        Self::within(name, is_by_column, MOST_NODES, context)
    }

    fn within(name: &str, is_by_column: bool, nodes: usize, context: &MatchContext) -> Option<Self> {
        let Some(node) = context.index.producer(name) else {
            return Self::stored(context.index.weight(name)?, is_by_column);
        };
        let inner = |is_by_column: bool| Self::within(node.input(0), is_by_column, nodes.checked_sub(1)?, context);
        let axis = usize::from(!is_by_column);
        match node.op.as_str() {
            "Identity" => inner(is_by_column),
            // As a fused attention's one matrix is taken apart.
            "Slice" | "Split" if context.index.weight(node.input(0)).is_some() => {
                Self::stored(&context.constant(name)?, is_by_column)
            }
            "Cast" if DType::from_code(node.int("to")?).is_float() => inner(is_by_column),
            "Transpose" if node.ints("perm").is_none_or(|perm| perm == [1, 0]) => {
                inner(!is_by_column).filter(|own| own.window.is_empty())
            }
            "Mul" => {
                let mut weights = inner(is_by_column)?;
                let factors = context.constant(node.input(1)).filter(|own| own.dtype.is_float())?;
                let rank = 2 + weights.window.len();
                let is_by_columns =
                    factors.len() == 1 || factors.shape.iter().nth_back(rank - 1 - axis) == Some(&factors.len());
                let factors = spread(factors.to_f32s(), weights.spec.columns)
                    .filter(|_| is_by_columns && factors.shape.len() <= rank)?;
                weights.then(factors.into_iter().map(|factor| (factor, 0.0)));
                Some(weights)
            }
            "DequantizeLinear" if node.int("block_size").unwrap_or(0) == 0 => {
                let weights = inner(is_by_column)?;
                let is_by_columns = resolve_axis(node.int("axis").unwrap_or(1), 2 + weights.window.len()) == Some(axis);
                (is_by_columns || context.constant(node.input(1))?.len() == 1).then_some(())?;
                weights.dequantised(node.input(1), node.input(2), context)
            }
            _ => None,
        }
    }

    fn stored(tensor: &Tensor, is_by_column: bool) -> Option<Self> {
        let (&[first, second], window) = tensor.shape.split_first_chunk().filter(|_| !tensor.is_empty())?;
        let (columns, channels) = if is_by_column { (first, second) } else { (second, first) };
        let stored = match tensor.dtype {
            DType::F32 => Stored::F32,
            DType::F16 => Stored::F16,
            DType::I8 => Stored::Codes { is_signed: true, zeros: vec![0; columns] },
            DType::U8 => Stored::Codes { is_signed: false, zeros: vec![-128; columns] },
            _ => return None,
        };
        let (taps, scales) = (window.iter().product(), vec![1.0; columns]);
        let spec = MatrixSpec { columns, channels, taps, is_by_column, stored, scales, multiplies_codes: false };
        Some(Self { spec, bytes: tensor.data.clone(), bias: vec![0.0; columns], window: window.into() })
    }

    /// `scales` and `zeros` name a number, or a list with one for each column. With no `zeros`, they are 0.
    pub fn dequantised(mut self, scales: &str, zeros: &str, context: &MatchContext) -> Option<Self> {
        let columns = self.spec.columns;
        let list = |name: &str| spread(context.constant(name).filter(|list| list.shape.len() <= 1)?.to_f32s(), columns);
        let Stored::Codes { zeros: own, .. } = &mut self.spec.stored else { return None };
        if !zeros.is_empty() {
            own.iter_mut().zip(list(zeros)?).for_each(|(own, zero)| *own += zero as i32);
        }
        self.then(list(scales)?.into_iter().map(|scale| (scale, 0.0)));
        Some(self)
    }

    pub fn are_codes(&self) -> bool {
        matches!(self.spec.stored, Stored::Codes { .. })
    }

    /// Follows the layer by a scale and a shift of each column.
    pub fn then(&mut self, lines: impl IntoIterator<Item = (f32, f32)>) {
        for ((own, bias), (scale, shift)) in self.spec.scales.iter_mut().zip(&mut self.bias).zip(lines) {
            *own *= scale;
            *bias = *bias * scale + shift;
        }
    }
}
