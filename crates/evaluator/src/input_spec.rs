//! The input that an example goes into, and the sizes that it must take there.

use contract::format;
use contract::protocol::review::Fed;
use contract::reports::{AxisRole, Dim, InputPlan, Port};
use contract::settings::{InputSettings, Modality};
use data::agreement::Unpadded;
use data::inputs::{self, Layout};
use tensor::{DType, Tensor, Tensors};

use crate::error::ExampleError;

/// One example, as the tensors that it gives.
pub struct Prepared {
    pub arrays: Tensors,
    /// `None` where the arrays have their own rows and masks.
    pub valid: Option<Unpadded>,
    pub fed: Fed,
    pub was_cut: bool,
}

pub struct InputSpec {
    pub port: Port,
    /// Whether the model runs one step of a stream.
    pub is_step: bool,
    /// Whether tokens come before the example's, in a cache.
    pub has_past: bool,
    axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub role: AxisRole,
    /// With no example.
    pub size: usize,
    /// Whether the model, the user or the build allows no other.
    is_firm: bool,
    /// Whether nothing bears `size` out.
    pub is_guessed: bool,
}

impl Axis {
    pub fn firm(self) -> Option<usize> {
        self.is_firm.then_some(self.size)
    }
}

impl InputSpec {
    pub fn of(
        ports: &[Port],
        modality: Modality,
        settings: &InputSettings,
        bound: Option<&InputPlan>,
    ) -> Result<Self, ExampleError> {
        let layout = Layout::of(ports, modality);
        let plan = bound
            .cloned()
            .map_or_else(|| inputs::synthetic(ports, &InputSettings { modality, ..settings.clone() }), Ok)?;
        let (port, planned) = ports.iter().zip(&plan.inputs).nth(layout.main).ok_or(ExampleError::OutOfOrder)?;
        let axis = |(at, (&role, &size)): (usize, (&AxisRole, &usize))| {
            let planned = plan.axes.iter().find(|axis| Some(&axis.name) == port.axis_name(at).as_ref());
            let is_pinned = planned.is_some_and(|axis| axis.pinned);
            let is_needed = matches!(port.dims()[at], Dim::Fixed(_))
                || port.uses.get(at).is_some_and(|found| found.needs.is_some());
            let is_guessed = planned.is_some_and(|axis| axis.guessed);
            Axis { role, size, is_firm: bound.is_some() || is_pinned || is_needed, is_guessed }
        };
        Ok(Self {
            port: port.clone(),
            is_step: layout.has_state,
            has_past: plan.axes.iter().any(|axis| axis.role == AxisRole::Past && axis.size > 0),
            axes: layout.roles[layout.main].iter().zip(&planned.shape).enumerate().map(axis).collect(),
        })
    }

    pub fn axes(&self, role: AxisRole) -> impl Iterator<Item = Axis> {
        self.axes.iter().copied().filter(move |axis| axis.role == role)
    }

    pub fn axis(&self, role: AxisRole) -> Option<Axis> {
        self.axes(role).next()
    }

    /// Whether the axis in `role` comes after every axis in `other`.
    pub fn has_after(&self, role: AxisRole, other: AxisRole) -> bool {
        let last = |role: AxisRole| self.axes.iter().rposition(|axis| axis.role == role);
        last(role) > last(other)
    }

    pub fn unfit_for(&self, what: &'static str) -> ExampleError {
        ExampleError::OtherLayout { input: self.port.name.clone(), shape: format::shape(self.port.dims()), what }
    }

    /// `values` lie along the axes that `own` gives sizes for, in the input's order. The batch holds copies of them.
    pub fn fill<T: bytemuck::Pod + Send>(&self, dtype: DType, own: &[(AxisRole, usize)], values: Vec<T>) -> Tensor {
        let mut left = own.to_vec();
        let mut shape = Vec::new();
        let mut inner = 1;
        for axis in &self.axes {
            let given = left.iter().position(|(role, _)| *role == axis.role).map(|at| left.remove(at).1);
            let size = given.or(axis.firm()).unwrap_or(1);
            inner = if given.is_some() { 1 } else { inner * size };
            shape.push(size);
        }
        let count = shape.iter().product();
        if count == values.len() {
            return Tensor::from_elements(dtype, &shape, values);
        }
        let copies = values.iter().flat_map(|&value| std::iter::repeat_n(value, inner)).cycle().take(count);
        Tensor::from_elements(dtype, &shape, copies.collect())
    }
}
