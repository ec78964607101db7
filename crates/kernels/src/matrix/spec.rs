//! How weights lie in a kernel's file. They are as the model stores them, so that the file is no larger than the model.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixSpec {
    pub columns: usize,
    pub channels: usize,
    /// The places of a window, each of which has all the channels.
    pub taps: usize,
    /// Whether they lie by column, channel and tap. Else they have one tap, and lie by channel and column.
    pub is_by_column: bool,
    pub stored: Stored,
    /// One for each column.
    pub scales: Vec<f32>,
    /// Whether its codes meet an input of codes. Else it is made floats as it loads.
    pub multiplies_codes: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    F32,
    F16,
    /// With each column's zero point, as a signed code.
    Codes {
        is_signed: bool,
        zeros: Vec<i32>,
    },
}

impl MatrixSpec {
    pub(crate) fn fits(&self, file: &[u8]) -> bool {
        let bytes = match self.stored {
            Stored::F32 => 4,
            Stored::F16 => 2,
            Stored::Codes { .. } => 1,
        };
        let stated = [self.channels, self.taps, bytes].into_iter().try_fold(self.columns, usize::checked_mul);
        stated == Some(file.len()) && !file.is_empty()
    }

    /// `None` past the matrix's edge.
    #[inline(always)]
    fn place(&self, column: usize, channel: usize, tap: usize) -> Option<usize> {
        (column < self.columns && channel < self.channels).then(|| match self.is_by_column {
            true => (column * self.channels + channel) * self.taps + tap,
            false => channel * self.columns + column,
        })
    }

    /// As a signed code.
    #[inline(always)]
    pub(crate) fn code(&self, file: &[u8], column: usize, channel: usize, tap: usize) -> i8 {
        let flip = u8::from(matches!(self.stored, Stored::Codes { is_signed: false, .. })) << 7;
        self.place(column, channel, tap).map_or(0, |at| (file[at] ^ flip) as i8)
    }

    pub(crate) fn zeros(&self) -> &[i32] {
        if let Stored::Codes { zeros, .. } = &self.stored { zeros } else { &[] }
    }

    /// A float, or a code less its zero point.
    #[inline(always)]
    pub(crate) fn unscaled(&self, file: &[u8], column: usize, channel: usize, tap: usize) -> f32 {
        self.place(column, channel, tap).map_or(0.0, |at| match &self.stored {
            Stored::F32 => f32::from_le_bytes(file.as_chunks().0[at]),
            Stored::F16 => half::f16::from_le_bytes(file.as_chunks().0[at]).to_f32(),
            Stored::Codes { zeros, .. } => (i32::from(self.code(file, column, channel, tap)) - zeros[column]) as f32,
        })
    }

    #[inline(always)]
    pub(crate) fn weight(&self, file: &[u8], column: usize, channel: usize, tap: usize) -> f32 {
        self.scales.get(column).map_or(0.0, |scale| scale * self.unscaled(file, column, channel, tap))
    }
}
