//! Matches the arrays of a user's `.npz` to a model's inputs.

use contract::inputs::Shapes;
use contract::summary::Port;
use tensor::{DType, Tensor, Tensors};

use super::error::{InputError, Misfit, Names};

#[derive(Debug, Default)]
pub struct Brought {
    /// Under the inputs' names and in their types. Inputs that the archive lacks stay synthetic.
    pub arrays: Tensors,
    /// The names of those that are no input.
    pub unused: Vec<String>,
}

impl Brought {
    pub fn shapes(&self) -> Shapes {
        self.arrays.iter().map(|(name, array)| (name.clone(), array.shape.clone())).collect()
    }
}

/// An archive with no input at all is refused.
pub fn fit(arrays: Tensors, ports: &[Port]) -> Result<Brought, InputError> {
    let mut brought = Brought::default();
    for (name, array) in arrays {
        // `numpy.savez(file, x)` calls a lone array `arr_0`.
        let Some(port) = ports.iter().find(|port| port.name == name || (ports.len() == 1 && name == "arr_0")) else {
            brought.unused.push(name);
            continue;
        };
        if !port.dtype.is_float() {
            let misfit = array.to_f64s().into_iter().try_for_each(|number| holds(port, number));
            misfit.map_err(|misfit| InputError::BadArray(name, misfit))?;
        }
        brought.arrays.insert(port.name.clone(), array.cast(port.dtype));
    }
    let inputs = Names::of(ports.iter().map(|port| port.name.as_str()));
    match brought.unused.first() {
        _ if !brought.arrays.is_empty() => Ok(brought),
        Some(array) => Err(InputError::StrayArray { array: array.clone(), inputs }),
        None => Err(InputError::NoArrays(inputs)),
    }
}

/// Whether `port` can take `number` unchanged. The engines hold integers in 32 bits.
pub(super) fn holds(port: &Port, number: f64) -> Result<(), Misfit> {
    let dtype = port.dtype;
    let survives = |dtype: DType| Tensor::scalar(dtype, number).item() == Some(number);
    let in_table = |rows: usize| (-(rows as f64)..rows as f64).contains(&number);
    if dtype.is_float() {
        Ok(())
    } else if !survives(dtype) {
        Err(Misfit::Type(number, dtype))
    } else if !survives(DType::I32) {
        Err(Misfit::Wide(number))
    } else if let Some(rows) = port.table_rows.filter(|&rows| !in_table(rows)) {
        Err(Misfit::Table(number, rows))
    } else {
        Ok(())
    }
}
