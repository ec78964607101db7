//! The next step after a failure or a warning, in a terminal's terms.

use contract::reports::{Notice, Remedy, WarningKind};

/// `None` where the page's words hold here too.
fn in_a_terminal(remedy: Remedy) -> Option<&'static str> {
    use Remedy::*;
    Some(match remedy {
        OtherInputs => "Check the inputs, and set them with --dim.AXIS, --shape.INPUT or --value.INPUT.",
        SetShape => "Set it with --shape.INPUT, or bring an .npz with --input-data.",
        SetModality => "If the model does take that, set --modality. Otherwise bring its tensors as .npz files.",
        MoreOperators => "Try --runtime onnxruntime, which has more operators.",
        NoTraceNeeded => "Try --runtime onnxruntime, which needs no trace.",
        OtherBuildOrRuntime => "Try --optimize none, or the other --runtime.",
        OtherBuild => "Try --optimize none, another --opset or another --dtype.",
        OtherRuntime => "Try the other --runtime.",
        OtherOpsetOrPrecision => "Try another --opset or another --dtype.",
        LocalFile => "To measure the model, download its ONNX file and name that with -m.",
        GatedAccess => {
            "To measure the model, accept its terms on its Hub page and set HF_TOKEN, or download its ONNX file and name that with -m."
        }
        ExportToOnnx => "To measure the model, export it to ONNX and name the file with -m.",
        IdOrToken => "Check the id's spelling. For a private repo, run hf auth login or set HF_TOKEN.",
        ValidToken => "Set HF_TOKEN to a valid read token, or run hf auth login again.",
        AddData => "Put the data beside the model.",
        AddTokenizer => "Put that file beside the model or name it with --examples, or bring the token ids as an .npz.",
        AddExamples => "Name some of what the model really gets with --examples: 20 or more if you can.",
        OneInference => "To time one inference, use onnx-workbench perf.",
        PairStates => "Pair each state with --state.INPUT OUTPUT, or time one chunk with onnx-workbench perf.",
        Unblock => {
            "Check the connection, and behind a proxy HTTPS_PROXY. Or download the ONNX file, and name that with -m."
        }
        Quantise => "Add --dtype int8 or --dtype q4, so that each tensor is rounded as it is read.",
        NoHead => "To convert it without its head, add --head none.",
        Reload => "Run the command again.",
        Network => "Check the connection, and run the command again.",
        Smaller | FewerWeights | ExternalData | OlderOpset | StandardOperators | PlainTensors | FreeAxes
        | WholeModel | NoFp16 | OtherExamples => return None,
    })
}

pub(crate) fn of_failure(cause: &str, remedy: Option<Remedy>) -> String {
    let words = |remedy: Remedy| format!("{cause} {}", in_a_terminal(remedy).map_or(remedy.to_string(), String::from));
    remedy.map_or(cause.into(), words)
}

/// A cell's failure is stored with the page's words for its remedy at the end.
pub(crate) fn of_cell(stored: &str, remedy: Option<Remedy>) -> String {
    let cause = remedy.and_then(|remedy| stored.strip_suffix(&format!(" {remedy}")));
    cause.map_or(stored.into(), |cause| of_failure(cause, remedy))
}

/// A warning is stored in the page's words, so the flag comes after them.
pub(crate) fn of_warning(warning: &Notice) -> String {
    use WarningKind::*;
    let flags: [(&[WarningKind], &str); 6] = [
        (
            &[SizeFound, GuessedSizes, UnreadConfig, ValuesDecideWork, Nan],
            "set inputs with --dim.AXIS, --shape.INPUT, --value.INPUT or --input-data",
        ),
        (&[LargeBuildError, SyntheticOnly], "bring them with --examples"),
        (&[Drift], "that is --until-stable SECONDS"),
        (&[ShortWarmup, ColdEngine], "that is --warmup, and each invocation has a new browser"),
        (&[NotCached], "onnx-workbench cache clear makes room"),
        (&[OneThread], "--site-url must be https, or lead to the device's own loopback"),
    ];
    let flag = flags.iter().find(|(kinds, _)| kinds.iter().any(|&kind| warning.is(kind)));
    flag.map_or(warning.message().into(), |(_, flag)| format!("{} (Here, {flag}.)", warning.message()))
}
