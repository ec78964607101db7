//! Matches the arrays of a user's `.npz` to a model's inputs.

use tensor::{DType, Tensor, Tensors};

use crate::summary::Port;

/// The arrays under the inputs' names and in their types. Inputs that the archive lacks stay synthetic.
pub fn fit(arrays: Tensors, ports: &[Port]) -> Result<Tensors, String> {
    let names = || ports.iter().map(|port| port.name.as_str()).take(12).collect::<Vec<_>>().join(", ");
    if arrays.is_empty() {
        return Err(format!("The .npz holds no arrays. Save them under the inputs' names: {}.", names()));
    }
    let fit_one = |(name, array): (String, Tensor)| {
        // `numpy.savez(file, x)` calls a lone array `arr_0`.
        let port = ports
            .iter()
            .find(|port| port.name == name)
            .or(ports.first().filter(|_| ports.len() == 1 && name == "arr_0"));
        let port = port.ok_or_else(|| {
            format!(
                "The .npz has an array \"{name}\", but the model's inputs are: {}. Save each under its input's name.",
                names()
            )
        })?;
        if !port.dtype.is_float() {
            let misfit = array.to_f64s().into_iter().try_for_each(|number| holds(port, number));
            misfit.map_err(|reason| format!("Array \"{name}\" of the .npz {reason}"))?;
        }
        Ok((port.name.clone(), array.cast(port.dtype)))
    };
    arrays.into_iter().map(fit_one).collect()
}

/// Whether `port` can take `number` unchanged. The engines hold integers in 32 bits.
pub(super) fn holds(port: &Port, number: f64) -> Result<(), String> {
    let dtype = port.dtype;
    let survives = |dtype: DType| Tensor::scalar(dtype, number).item() == Some(number);
    let in_table = |rows: usize| (-(rows as f64)..rows as f64).contains(&number);
    if dtype.is_float() {
        Ok(())
    } else if !survives(dtype) {
        Err(format!("has {number}, which an input of type {dtype} cannot hold. Correct it."))
    } else if !survives(DType::I32) {
        Err(format!("has {number}, but the engines hold integers in 32 bits. Use a smaller value."))
    } else if let Some(rows) = port.table_rows.filter(|&rows| !in_table(rows)) {
        Err(format!("has {number}, but it indexes a table of {rows} rows. Use ids below {rows}."))
    } else {
        Ok(())
    }
}
