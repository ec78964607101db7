//! Why no inputs can be made from the settings and the `.npz`.

use contract::protocol::UserError;
use contract::reports::Remedy;
use indexmap::IndexSet;
use tensor::DType;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InputError {
    #[error("Input \"{0}\" is not a tensor, which cannot be fed here. Export the model with numeric inputs.")]
    NotATensor(String),
    #[error("Input \"{0}\" is of type {1}, which cannot be fed here. Export the model with numeric inputs.")]
    NotNumeric(String, DType),
    #[error("Input \"{0}\" declares no shape. It needs shape.{0}.")]
    NoShape(String),
    #[error("Input \"{input}\" must be {declared}, and was given {given}. Correct its shape.")]
    WrongShape { input: String, declared: String, given: String },
    #[error("Input \"{input}\" would be {shape}, which leaves no work to time. Make each of its sizes 1 or more.")]
    NoWork { input: String, shape: String },
    #[error("dim.{axis} is {asked}, but the shape given for \"{input}\" makes it {size}. Clear one of them.")]
    AxisAgainstShape { axis: String, asked: usize, input: String, size: usize },
    #[error(
        "batch is {asked}, but the model or its given inputs fix the batch at {fixed}. Clear batch, or export the \
         model with a free batch axis."
    )]
    FixedBatch { asked: usize, fixed: usize },
    #[error("dim.{axis} names no free axis of this model, which has: {axes}. Clear or correct it.")]
    NoSuchAxis { axis: String, axes: Names },
    #[error("{parameter} names no input of this model, which has: {inputs}. Clear or correct it.")]
    NoSuchInput { parameter: String, inputs: Names },
    #[error(
        "phase is decode, but this model has no key-value cache among its inputs. Use prefill, or export it with past."
    )]
    NoCache,
    #[error("context applies to a decode step only. Set phase to decode, or clear context.")]
    ContextAtPrefill,
    #[error(
        "value.{input} lists {count} numbers, which do not fill its {elements} elements evenly. Decimals are written \
         with a point."
    )]
    UnevenList { input: String, count: usize, elements: u64 },
    #[error("value.{0} {1}")]
    BadValue(String, Misfit),
    #[error("shape.{0} differs from the array in the .npz. Clear it, or remove the .npz.")]
    ShapeAgainstArray(String),
    #[error("value.{0} is set, but the .npz or the examples give that input. Clear it, or remove them.")]
    ValueAgainstArray(String),
    #[error("The .npz holds no arrays. Save them under the inputs' names: {0}.")]
    NoArrays(Names),
    #[error(
        "The .npz has an array \"{array}\", but the model's inputs are: {inputs}. Save each under its input's name."
    )]
    StrayArray { array: String, inputs: Names },
    #[error("Array \"{0}\" of the .npz {1}")]
    BadArray(String, Misfit),
}

impl UserError for InputError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NoShape(_) => Some(Remedy::SetShape),
            _ => None,
        }
    }
}

/// Why an input cannot take a number.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    #[error("has {0}, which an input of type {1} cannot hold. Correct it.")]
    Type(f64, DType),
    #[error("is for an input of type {0}, which cannot be fed here. Export the model with plainer inputs.")]
    Unfed(DType),
    #[error("has a whole number of 2⁵³ or more, which cannot be read exactly from there. Bring it in an .npz.")]
    Inexact,
    #[error("holds {given}, but the input takes {taken}. Bring {taken} in an .npz, or leave the input synthetic.")]
    Kind { given: &'static str, taken: &'static str },
    #[error("has {0}, but it indexes a table of {1} rows. Use ids below {1}.")]
    Table(f64, usize),
}

/// The first few, for a message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Names(String);

impl Names {
    pub(super) fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let distinct: Vec<&str> = names.into_iter().collect::<IndexSet<_>>().into_iter().take(12).collect();
        Self(if distinct.is_empty() { "none".into() } else { distinct.join(", ") })
    }
}
