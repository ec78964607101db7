//! Finds the build of ONNX Runtime Web that `ort` names.

use contract::protocol::{Failure, UserError};
use contract::settings::{Ort, OrtBuild};

use super::Host;

#[derive(Debug, thiserror::Error)]
#[error(
    "own is your copy of ONNX Runtime Web, and none was brought. Choose another ort, or give the command that copy's \
     folder, as in --ort ./node_modules/onnxruntime-web."
)]
struct NoOwnCopy;

impl UserError for NoOwnCopy {}

pub(crate) fn ort_build(host: &dyn Host, ort: Ort) -> Result<OrtBuild, Failure> {
    Ok(ort.served().or_else(|| host.own_ort()).ok_or(NoOwnCopy)?)
}
