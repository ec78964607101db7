//! What a user can do about a failure.

use serde::{Deserialize, Serialize};
use strum::Display;

/// These are the page's words. The command has its own where its next step differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    #[strum(to_string = "Lower the batch or the axes, or use a smaller build.")]
    Smaller,
    #[strum(
        to_string = "The inputs' sizes make no difference. Use a build whose weights stay in 8 or 4 bits, or one part of the model."
    )]
    FewerWeights,
    #[strum(to_string = "Save the model with external data, which ONNX Runtime holds once and not twice.")]
    ExternalData,
    #[strum(to_string = "Export the model at an older opset.")]
    OlderOpset,
    #[strum(to_string = "Check the sizes and values under Inputs.")]
    OtherInputs,
    #[strum(to_string = "Try ONNX Runtime, which has more operators.")]
    MoreOperators,
    #[strum(to_string = "Try ONNX Runtime, which needs no trace.")]
    NoTraceNeeded,
    #[strum(to_string = "Try optimize none, or the other runtime.")]
    OtherBuildOrRuntime,
    #[strum(to_string = "Try optimize none, another opset or another precision.")]
    OtherBuild,
    #[strum(to_string = "Try the other runtime.")]
    OtherRuntime,
    #[strum(to_string = "Try another opset or another precision.")]
    OtherOpsetOrPrecision,
    #[strum(
        to_string = "That is a custom operator, which no runtime here has. Export the model with standard ones in its place."
    )]
    StandardOperators,
    #[strum(to_string = "Export the model with plain tensors at its edges.")]
    PlainTensors,
    #[strum(to_string = "Leave the axes free.")]
    FreeAxes,
    #[strum(to_string = "Time the whole model instead.")]
    WholeModel,
    #[strum(to_string = "Use fp32, or the CPU.")]
    NoFp16,
    #[strum(to_string = "Reload the page: past runs and the cache are kept.")]
    Reload,
    #[strum(to_string = "Check the connection, and reload the page.")]
    Network,
    #[strum(to_string = "Try smaller examples, or bring their tensors as .npz files.")]
    OtherExamples,
    #[strum(to_string = "To measure the model, download its ONNX file and drop it here.")]
    LocalFile,
    #[strum(
        to_string = "To measure the model, accept its terms on its Hub page and enter an access token, or download its ONNX file and drop it here."
    )]
    GatedAccess,
    #[strum(to_string = "To measure the model, export it to ONNX and drop the file here.")]
    ExportToOnnx,
    #[strum(to_string = "Check the id's spelling, or enter an access token.")]
    IdOrToken,
    #[strum(to_string = "Enter a valid read token, or clear it.")]
    ValidToken,
    #[strum(to_string = "Drop or choose the data now: the model is kept.")]
    AddData,
    #[strum(to_string = "Drop that file here, or bring the token ids as an .npz.")]
    AddTokenizer,
    #[strum(
        to_string = "Drop some of what the model really gets: images, sounds, lines of text or .npz files, 20 or more if you can."
    )]
    AddExamples,
    #[strum(to_string = "Set its shape under Inputs, or bring an .npz.")]
    SetShape,
    #[strum(
        to_string = "If the model does take that, set the modality under Inputs and drop it again. Otherwise bring its tensors as .npz files."
    )]
    SetModality,
    #[strum(to_string = "To time one inference, set workload=inference.")]
    OneInference,
    #[strum(to_string = "Pair each state with its output under Workload, or with state.INPUT=OUTPUT in the link.")]
    PairStates,
    #[strum(
        to_string = "The network is down, or CORS or a firewall blocks it. To measure the model, download its ONNX file and drop it here."
    )]
    Unblock,
    #[strum(
        to_string = "Set the precision to int8 or q4, so that each tensor is rounded as it is read, and load it again."
    )]
    Quantise,
    #[strum(to_string = "To convert it without its head, add head=none to the link.")]
    NoHead,
}
