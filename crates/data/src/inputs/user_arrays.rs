//! Matches the arrays of a user's `.npz` to a model's inputs.

use std::collections::HashMap;

use contract::reports::{Port, Shapes};
use tensor::{DType, Tensor, Tensors};

use super::error::{InputError, Misfit, Names};

#[derive(Debug, Default)]
pub struct UserArrays {
    /// Under the inputs' names and in their types. Inputs that the archive lacks stay synthetic.
    pub arrays: Tensors,
    /// The names of those that are no input.
    pub unused: Vec<String>,
}

impl UserArrays {
    pub fn shapes(&self) -> Shapes {
        self.arrays.iter().map(|(name, array)| (name.clone(), array.shape.clone())).collect()
    }
}

/// An archive with no input at all is refused.
pub fn fit(arrays: Tensors, ports: &[Port]) -> Result<UserArrays, InputError> {
    let mut supplied = UserArrays::default();
    let by_name: HashMap<&str, &Port> = ports.iter().map(|port| (port.name.as_str(), port)).collect();
    for (name, array) in arrays {
        // `numpy.savez(file, x)` calls a lone array `arr_0`.
        let lone = ports.first().filter(|_| ports.len() == 1 && name == "arr_0");
        let Some(port) = by_name.get(name.as_str()).copied().or(lone) else {
            supplied.unused.push(name);
            continue;
        };
        let array = convert(&array, port).map_err(|misfit| InputError::BadArray(name, misfit))?;
        supplied.arrays.insert(port.name.clone(), array);
    }
    let inputs = Names::of(ports.iter().map(|port| port.name.as_str()));
    match supplied.unused.first() {
        _ if !supplied.arrays.is_empty() => Ok(supplied),
        Some(array) => Err(InputError::StrayArray { array: array.clone(), inputs }),
        None => Err(InputError::NoArrays(inputs)),
    }
}

fn convert(array: &Tensor, port: &Port) -> Result<Tensor, Misfit> {
    same_kind(array.dtype, port)?;
    if !port.dtype.is_float() {
        array.to_f64s().into_iter().try_for_each(|number| holds(port, number))?;
    }
    // A cast between these two would pass through a float, and round.
    if let (DType::I64, DType::U64) | (DType::U64, DType::I64) = (array.dtype, port.dtype) {
        return match array.elements::<i64>().iter().find(|&&bits| bits < 0) {
            Some(&bits) => Err(Misfit::Type(bits as u64 as f64, port.dtype)),
            None => Ok(Tensor { dtype: port.dtype, ..array.clone() }),
        };
    }
    Ok(array.cast(port.dtype))
}

/// Strings and numbers are not converted into each other.
pub(super) fn same_kind(given: DType, port: &Port) -> Result<(), Misfit> {
    let [given, taken] = [given, port.dtype].map(|dtype| if dtype == DType::String { "strings" } else { "numbers" });
    if given == taken { Ok(()) } else { Err(Misfit::Kind { given, taken }) }
}

/// Whether `port` can take `number` unchanged.
pub(super) fn holds(port: &Port, number: f64) -> Result<(), Misfit> {
    let dtype = port.dtype;
    let in_table = |rows: usize| (-(rows as f64)..rows as f64).contains(&number);
    if dtype.is_float() {
        Ok(())
    } else if !dtype.is_numeric() {
        Err(Misfit::Unfed(dtype))
    } else if Tensor::scalar(dtype, number).item() != Some(number) {
        Err(Misfit::Type(number, dtype))
    } else if let Some(rows) = port.table_rows.filter(|&rows| !in_table(rows)) {
        Err(Misfit::Table(number, rows))
    } else {
        Ok(())
    }
}
