//! Inputs for a model that came with none: sizes for its free axes, and seeded values that it will accept.

mod axes;
mod defaults;
mod error;
mod roles;
#[cfg(test)]
mod tests;
mod user_arrays;
mod values;

use contract::reports::{AxisRole, Dim, InputPlan, PlannedInput, Port, Shapes};
use contract::settings::{InputSettings, Modality};
use tensor::{DType, Tensors, element_count};

pub use axes::Trial;
pub use defaults::USUAL_RATE;
pub use error::InputError;
pub use roles::{Layout, is_cache, is_sampling_rate, is_state, mentions};
pub use user_arrays::{UserArrays, fit};

/// `supplied` is of the user's `.npz`, after [`fit`]. `trial` replaces one default size.
pub fn plan(
    ports: &[Port],
    settings: &InputSettings,
    supplied: &Shapes,
    trial: Option<Trial>,
) -> Result<InputPlan, InputError> {
    if let Some(port) = ports.iter().find(|port| !port.dtype.is_numeric() && port.dtype != DType::String) {
        return Err(match port.dtype {
            DType::Unknown => InputError::NotATensor(port.name.clone()),
            dtype => InputError::NotNumeric(port.name.clone(), dtype),
        });
    }
    let layout = Layout::of(ports, settings.modality);
    let bound = axes::bind(ports, &layout, settings, supplied, trial)?;
    if let Some((main, shape)) = ports.iter().zip(&bound.shapes).nth(layout.main)
        && shape.contains(&0)
        && !main.shape.iter().flatten().any(|dim| *dim == Dim::Fixed(0))
    {
        return Err(InputError::NoWork { input: main.name.clone(), shape: contract::format::shape(shape) });
    }
    let plan_input = |(port, shape): (&Port, &Vec<usize>)| {
        let fill = values::choose(port, shape, &bound, settings, supplied.contains_key(&port.name))?;
        Ok(PlannedInput { name: port.name.clone(), dtype: port.dtype, shape: shape.clone(), fill })
    };
    let inputs = ports.iter().zip(&bound.shapes).map(plan_input).collect::<Result<_, InputError>>()?;
    let (per_example, unit) = match (layout.modality, bound.of_main(AxisRole::Frames)) {
        (Modality::Text, _) => (bound.of_main(AxisRole::Sequence).unwrap_or(1), "tokens/s"),
        (Modality::Vision, _) => (1, "images/s"),
        (Modality::Audio, Some(frames)) => (frames, "frames/s"),
        _ => (1, "samples/s"),
    };
    let items_per_run = bound.examples().saturating_mul(per_example as u64);
    Ok(InputPlan {
        modality: layout.modality,
        has_cache: layout.has_cache,
        items_per_run,
        unit: unit.into(),
        inputs,
        axes: bound.axes,
    })
}

/// [`plan`], with no `.npz` and at the default sizes.
pub fn synthetic(ports: &[Port], settings: &InputSettings) -> Result<InputPlan, InputError> {
    plan(ports, settings, &Shapes::new(), None)
}

/// The memory that [`feeds`] takes.
pub fn bytes(plan: &InputPlan) -> u64 {
    let of_input = |input: &PlannedInput| match (input.dtype, element_count(&input.shape)) {
        (DType::String, count) => count.saturating_mul(values::BYTES_PER_WORD),
        (dtype, count) => dtype.bytes_for(count),
    };
    plan.inputs.iter().map(of_input).fold(0, u64::saturating_add)
}

/// The same values every time.
pub fn feeds(plan: &InputPlan, supplied: &Tensors) -> Tensors {
    let feed = |(seed, input): (usize, &PlannedInput)| {
        let tensor = supplied.get(&input.name).cloned().unwrap_or_else(|| values::generate(input, seed as u64));
        (input.name.clone(), tensor)
    };
    plan.inputs.iter().enumerate().map(feed).collect()
}
