use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

/// An element type. The numbers are ONNX's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, FromRepr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(i32)]
pub enum DType {
    #[default]
    Unknown = 0,
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    String = 8,
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    Complex64 = 14,
    Complex128 = 15,
    BF16 = 16,
    F8E4M3FN = 17,
    F8E4M3FNUZ = 18,
    F8E5M2 = 19,
    F8E5M2FNUZ = 20,
    U4 = 21,
    I4 = 22,
    F4E2M1 = 23,
    F8E8M0 = 24,
    U2 = 25,
    I2 = 26,
}

impl DType {
    pub fn from_code(code: i64) -> Self {
        i32::try_from(code).ok().and_then(Self::from_repr).unwrap_or_default()
    }

    pub fn code(self) -> i64 {
        self as i64
    }

    /// Bits per element; 0 where elements have no fixed size.
    pub fn bits(self) -> u64 {
        use DType::*;
        match self {
            Unknown | String => 0,
            U2 | I2 => 2,
            U4 | I4 | F4E2M1 => 4,
            U8 | I8 | Bool | F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ | F8E8M0 => 8,
            U16 | I16 | F16 | BF16 => 16,
            F32 | I32 | U32 => 32,
            I64 | U64 | F64 | Complex64 => 64,
            Complex128 => 128,
        }
    }

    pub fn bytes_for(self, elements: u64) -> u64 {
        elements.saturating_mul(self.bits()).div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    /// Whether [`Tensor`](crate::Tensor) can read and write elements of this type.
    pub fn is_numeric(self) -> bool {
        self.is_float() || self.is_integer() || self == Self::Bool
    }

    /// The type in which rten holds this one.
    pub fn on_cpu(self) -> Self {
        match self {
            Self::I8 | Self::U8 => self,
            _ if self.is_float() => Self::F32,
            _ if self.is_numeric() => Self::I32,
            _ => self,
        }
    }
}
