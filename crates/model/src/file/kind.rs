//! Names the files that people take for ONNX models.

use super::ReadError;

const WITH_ITS_FOLDER: &str =
    "To convert it, bring its whole folder or its Hub id: it needs its config.json, and shards need their index.";
const AS_EXAMPLE: &str = "To use it as an example, give its name the usual ending, and bring it with a model.";
const UNPACK: &str = "Unpack it, and choose the .onnx file inside.";

/// What `bytes` is, if it is recognisably something else.
pub fn other_kind(bytes: &[u8]) -> Option<ReadError> {
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let text = head.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if bytes.is_empty() {
        return Some(ReadError::Empty);
    }
    if text.starts_with("version https://git-lfs") {
        let size = text.lines().find_map(|line| line.strip_prefix("size ")?.trim().parse().ok())?;
        return Some(ReadError::LfsPointer { size });
    }
    let (what, advice) = if at(0, b"GGUF") {
        ("a GGUF file", "It is for llama.cpp. Look for an ONNX export of the same model, or export the original.")
    } else if at(4, b"TFL3") {
        ("a TFLite model", "Convert it with `python -m tf2onnx.convert --tflite`.")
    } else if at(4, b"ORTM") {
        ("an ORT-format (.ort) model", "Use the .onnx file that it was converted from.")
    } else if at(5, b"\0\0\0{") {
        ("a safetensors file, which holds weights but no graph", WITH_ITS_FOLDER)
    } else if (at(0, b"PK\x03\x04")
        && (head.contains("data.pkl") || head.contains("/data/") || head.contains("/.data/")))
        || matches!(bytes, [0x80, 2..=5, ..])
    {
        ("a PyTorch checkpoint", data::checkpoints::PICKLE_ADVICE)
    } else if at(0, b"%PDF") {
        ("a PDF", "Choose the .onnx file.")
    } else if at(0, b"\x89HDF") {
        ("a Keras or HDF5 file", "Convert it with `python -m tf2onnx.convert --keras`.")
    } else if at(0, b"\x93NUMPY") {
        ("a NumPy array", AS_EXAMPLE)
    } else if at(0, b"\x89PNG") || at(0, b"\xff\xd8\xff") || at(8, b"WEBP") {
        ("an image", AS_EXAMPLE)
    } else if at(8, b"WAVE") || at(0, b"fLaC") || at(0, b"OggS") || at(0, b"ID3") {
        ("a sound", AS_EXAMPLE)
    } else if at(0, b"PK\x03\x04") {
        ("a zip archive", UNPACK)
    } else if at(0, b"\x1f\x8b") || at(257, b"ustar") {
        ("a gzip or tar archive", UNPACK)
    } else if text.starts_with('<') {
        (
            "a web page",
            "Use the raw download link: on Hugging Face, /resolve/ in place of /blob/; on GitHub, the Raw button.",
        )
    } else if text.starts_with(['{', '[']) {
        (
            "a JSON file",
            "Choose the .onnx file, a checkpoint's whole folder, or a report that was saved from this page.",
        )
    } else {
        return None;
    };
    Some(ReadError::OtherKind { what, advice })
}
