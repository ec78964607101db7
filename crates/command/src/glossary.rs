//! The lab's messages speak of the page. This adds what their next step is in a terminal.

/// What a message may say, and what that is here.
const STEPS: [(&str, &str); 14] = [
    ("under Inputs", "set inputs with --dim.AXIS, --shape.INPUT, --value.INPUT or --modality"),
    ("access token", "the token is HF_TOKEN"),
    ("drop it here", "name the file with -m"),
    ("drop the file here", "name the file with -m"),
    ("Drop or choose the data", "put the data beside the model"),
    ("ring an .npz", "bring one with --input-data"),
    ("ring examples", "bring them with --examples"),
    ("tokenizer.json", "put it beside the model, or name it with --examples"),
    ("\"until stable\"", "that is --until-stable SECONDS"),
    ("warm-ups", "that is --warmup, and each invocation has a new browser"),
    ("Try ONNX Runtime", "that is --runtime onnxruntime"),
    ("optimize none", "that is --optimize none"),
    ("the Cache tab", "use onnx-workbench cache clear"),
    ("COOP and COEP", "--site-url must be https, or lead to the device's own loopback"),
];

pub(crate) fn for_a_terminal(message: &str) -> String {
    let steps: Vec<&str> = STEPS.iter().filter(|(said, _)| message.contains(said)).map(|&(_, step)| step).collect();
    if steps.is_empty() { message.into() } else { format!("{message} (Here, {}.)", steps.join("; ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phrase_is_still_in_a_message() {
        let sources = [
            include_str!("../../contract/src/reports/warnings.rs"),
            include_str!("../../contract/src/protocol/failure/advice.rs"),
            include_str!("../../data/src/files.rs"),
            include_str!("../../hub/src/refusal.rs"),
            include_str!("../../lab/src/subject.rs"),
        ];
        let messages =
            sources.concat().replace("\\\n", "").replace('\\', "").split_whitespace().collect::<Vec<_>>().join(" ");
        for (said, _) in STEPS {
            assert!(messages.contains(said), "{said}");
        }
    }
}
