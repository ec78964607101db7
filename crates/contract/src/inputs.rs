//! Inputs for a model that came with none: sizes for its free axes, and seeded values that it will accept.

mod axes;
mod brought;
mod roles;
#[cfg(test)]
mod tests;
mod values;

use serde::{Deserialize, Serialize};
use tensor::{DType, Tensors};

use crate::config::{InputSettings, Modality};
use crate::summary::Port;
pub use axes::Trial;
pub use brought::fit;
pub use roles::Role;
pub use values::Fill;

/// The inputs of a run, without their values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputPlan {
    pub modality: Modality,
    /// The free axes, but for those that follow from others.
    pub axes: Vec<Axis>,
    pub inputs: Vec<PlannedInput>,
    /// Whether the model has a key-value cache, and so can be timed as a decode step.
    pub has_cache: bool,
    pub items_per_run: u64,
    /// Of throughput.
    pub unit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Axis {
    /// An unnamed axis is called `input:position`.
    pub name: String,
    pub size: usize,
    pub role: Role,
    /// Whether the user chose the size.
    pub pinned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedInput {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub fill: Fill,
}

/// `brought` holds the arrays of the user's `.npz`, after [`fit`]. `trial` replaces the default size of one role.
pub fn plan(ports: &[Port], settings: &InputSettings, brought: &Tensors, trial: Trial) -> Result<InputPlan, String> {
    if let Some(port) = ports.iter().find(|port| !port.dtype.is_numeric()) {
        let kind = if port.dtype == DType::Unknown { "not a tensor".into() } else { format!("of type {}", port.dtype) };
        return Err(format!(
            "Input \"{}\" is {kind}, which cannot be fed here. Export the model with numeric inputs.",
            port.name
        ));
    }
    let layout = roles::Layout::of(ports, settings.modality);
    let bound = axes::bind(ports, &layout, settings, brought, trial)?;
    let plan_input = |(port, shape): (&Port, &Vec<usize>)| {
        let fill = values::choose(port, shape, &bound, settings, brought.contains_key(&port.name))?;
        Ok(PlannedInput { name: port.name.clone(), dtype: port.dtype, shape: shape.clone(), fill })
    };
    let inputs = ports.iter().zip(&bound.shapes).map(plan_input).collect::<Result<_, String>>()?;
    let batch = bound.of_main(Role::Batch).unwrap_or(1);
    let (per_example, unit) = match (layout.modality, bound.of_main(Role::Frames)) {
        (Modality::Text, _) => (bound.of_main(Role::Sequence).unwrap_or(1), "tokens/s"),
        (Modality::Vision, _) => (1, "images/s"),
        (Modality::Audio, Some(frames)) => (frames, "frames/s"),
        _ => (1, "samples/s"),
    };
    let items_per_run = (batch as u64).saturating_mul(per_example as u64);
    Ok(InputPlan {
        modality: layout.modality,
        has_cache: layout.has_cache,
        items_per_run,
        unit: unit.into(),
        inputs,
        axes: bound.axes,
    })
}

impl InputPlan {
    /// The same values every time.
    pub fn feeds(&self, brought: &Tensors) -> Tensors {
        let feed = |(seed, input): (usize, &PlannedInput)| {
            let tensor = brought.get(&input.name).cloned().unwrap_or_else(|| values::generate(input, seed as u64));
            (input.name.clone(), tensor)
        };
        self.inputs.iter().enumerate().map(feed).collect()
    }
}
