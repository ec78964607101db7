//! The parts of a workload: which files they are, and from each file to a build that is loaded, run once and checked.

mod emulation;
mod loading;
mod model_set;
mod ort_refusal;
mod part;
mod report;
mod resolve;
mod session;

pub(crate) use emulation::{Fp16Emulation, load_on_any_cpu};
pub(crate) use loading::{LoadRequest, Loading, Made, RunPurpose};
pub(crate) use model_set::{BoundPart, ModelSet};
pub(crate) use ort_refusal::{OrtRefusal, export_for_ort, worded};
pub(crate) use part::Part;
pub(crate) use resolve::has_own_inputs;
pub use resolve::suited;
pub(crate) use session::{BoundModel, RoundingData, Session};
