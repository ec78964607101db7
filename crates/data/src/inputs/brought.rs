//! Matches the arrays of a user's `.npz` to a model's inputs.

use contract::summary::Port;
use tensor::{DType, Tensor, Tensors};

use super::error::{InputError, Misfit, Names};

/// The arrays under the inputs' names and in their types. Inputs that the archive lacks stay synthetic.
pub fn fit(arrays: Tensors, ports: &[Port]) -> Result<Tensors, InputError> {
    let names = || Names::of(ports.iter().map(|port| port.name.as_str()));
    if arrays.is_empty() {
        return Err(InputError::NoArrays(names()));
    }
    let fit_one = |(name, array): (String, Tensor)| {
        // `numpy.savez(file, x)` calls a lone array `arr_0`.
        let port = ports
            .iter()
            .find(|port| port.name == name)
            .or(ports.first().filter(|_| ports.len() == 1 && name == "arr_0"));
        let port = port.ok_or_else(|| InputError::StrayArray { array: name.clone(), inputs: names() })?;
        if !port.dtype.is_float() {
            let misfit = array.to_f64s().into_iter().try_for_each(|number| holds(port, number));
            misfit.map_err(|misfit| InputError::BadArray(name, misfit))?;
        }
        Ok((port.name.clone(), array.cast(port.dtype)))
    };
    arrays.into_iter().map(fit_one).collect()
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
