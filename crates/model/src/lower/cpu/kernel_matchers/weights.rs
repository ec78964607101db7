//! A layer's weights and bias, as its kernel's file holds them.

use bytes::Bytes;
use kernels::matrix::{CodesSpec, MatrixSpec};
use tensor::{DType, Tensor};

use super::context::{MatchContext, spread};
use crate::graph::resolve_axis;

pub struct Weights {
    pub spec: MatrixSpec,
    pub bytes: Bytes,
    pub bias: Vec<f32>,
    /// As they are stored.
    pub shape: Vec<usize>,
}

impl Weights {
    /// The columns of a product, or the filters of a convolution, lie along the first axis if `is_by_column`.
    fn new(tensor: Tensor, is_by_column: bool, codes: Option<CodesSpec>) -> Option<Self> {
        let (&[first, second], taps) = tensor.shape.split_first_chunk().filter(|_| !tensor.is_empty())?;
        let (columns, channels) = if is_by_column { (first, second) } else { (second, first) };
        let spec = MatrixSpec { columns, channels, taps: taps.iter().product(), is_by_column, codes };
        Some(Self { spec, bytes: tensor.data, bias: vec![0.0; columns], shape: tensor.shape })
    }

    pub fn floats(name: &str, is_by_column: bool, context: &MatchContext) -> Option<Self> {
        let turning =
            context.index.made_by(name, "Transpose").filter(|own| own.ints("perm").is_none_or(|perm| perm == [1, 0]));
        let turned = turning.and_then(|own| context.constant(own.input(0))).filter(|own| own.shape.len() == 2);
        let is_by_column = is_by_column != turned.is_some();
        let tensor = turned.or_else(|| context.constant(name)).filter(|own| own.dtype.is_float())?;
        Self::new(tensor.cast(DType::F32), is_by_column, None)
    }

    /// `scales` and `zeros` name a number, or a list with one for each column. With no `zeros`, they are 0.
    pub fn codes(name: &str, [scales, zeros]: [&str; 2], is_by_column: bool, context: &MatchContext) -> Option<Self> {
        let tensor = context.constant(name).filter(|codes| matches!(codes.dtype, DType::I8 | DType::U8))?;
        let columns = *tensor.shape.get(usize::from(!is_by_column))?;
        let list = |name: &str| spread(context.constant(name).filter(|list| list.shape.len() <= 1)?.to_f32s(), columns);
        let zeros = if zeros.is_empty() { vec![0.0; columns] } else { list(zeros)? };
        let zeros = zeros.into_iter().map(|zero| zero as i32).collect();
        let codes = CodesSpec { is_signed: tensor.dtype == DType::I8, zeros, scales: list(scales)? };
        Self::new(tensor, is_by_column, Some(codes))
    }

    /// Those that a `DequantizeLinear` makes, with a scale for each column or for all.
    pub fn dequantised(name: &str, is_by_column: bool, context: &MatchContext) -> Option<Self> {
        let node =
            context.index.made_by(name, "DequantizeLinear").filter(|own| own.int("block_size").unwrap_or(0) == 0)?;
        let weights = Self::codes(node.input(0), [node.input(1), node.input(2)], is_by_column, context)?;
        let is_by_columns =
            resolve_axis(node.int("axis").unwrap_or(1), weights.shape.len()) == Some(usize::from(!is_by_column));
        (is_by_columns || context.constant(node.input(1))?.len() == 1).then_some(weights)
    }

    /// Follows the layer by a scale and a shift of each column.
    pub fn then(&mut self, lines: &[(f32, f32)]) {
        self.bias.iter_mut().zip(lines).for_each(|(bias, (scale, shift))| *bias = *bias * scale + shift);
        let MatrixSpec { columns, channels, taps, is_by_column, .. } = self.spec;
        match &mut self.spec.codes {
            _ if lines.iter().all(|&(scale, _)| scale == 1.0) => {}
            Some(codes) => codes.scales.iter_mut().zip(lines).for_each(|(own, (scale, _))| *own *= scale),
            None => {
                let column = |at: usize| if is_by_column { at / (channels * taps) } else { at % columns };
                let floats = self
                    .bytes
                    .as_chunks()
                    .0
                    .iter()
                    .enumerate()
                    .map(|(at, &own)| f32::from_le_bytes(own) * lines[column(at)].0);
                self.bytes = Tensor::f32s(&self.shape, floats.collect()).data;
            }
        }
    }
}
