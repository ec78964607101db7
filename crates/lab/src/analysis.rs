//! What is learnt of a trial beside its time. Each analysis works on a workload's steps or its score, so it is written
//! once for all workloads.

pub(crate) mod agreement;
pub(crate) mod calibration;
pub(crate) mod delivery;
mod drawing;
pub(crate) mod modules;
mod operators;
pub(crate) mod overflow;
mod probe;
pub(crate) mod profile;
pub(crate) mod ranking;
mod rounding;
pub(crate) mod sensitivity;
pub(crate) mod works_on;

pub use drawing::Drawing;
