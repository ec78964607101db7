//! The names of downloads, which say which model and which build they are of.

use contract::format::file_name;
use contract::reports::{HubIdentity, ModelIdentity, Report};

use crate::table::is_active;

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("onnx")).map_or(path, |(stem, _)| stem)
}

/// With nothing that a browser or a file system would change, so that a download has the name that its code expects.
pub fn cleaned(name: &str) -> String {
    let is_odd = |c: char| is_active(c) || "/\\:*?\"<>|~%".contains(c);
    name.replace(is_odd, "_").trim_matches(|c: char| c == '.' || c.is_whitespace()).into()
}

/// What every file of this model starts with.
pub fn stem(model: &ModelIdentity) -> String {
    let (repo, path) = match &model.hub {
        Some(HubIdentity { id, file, .. }) => {
            (file_name(id), file.as_deref().filter(|file| !HubIdentity::USUAL_PATHS.contains(file)).unwrap_or_default())
        }
        None => ("", model.name.as_str()),
    };
    // A checkpoint goes by its folder.
    let path = if model.converted.is_some() { path.rsplit_once('/').map_or("", |(folder, _)| folder) } else { path };
    let parts = std::iter::once(repo).chain(without_extension(path).split('/'));
    let stem = cleaned(&parts.filter(|part| !["", "onnx"].contains(part)).collect::<Vec<_>>().join("."));
    let stem = if stem.is_empty() { "model".into() } else { stem };
    // As exporters name every model.
    let says_nothing = stem.to_lowercase().starts_with("model");
    if says_nothing { format!("{stem}-{}", model.short_hash()) } else { stem }
}

/// Such as `all-MiniLM-L6-v2.O2-int8.onnx`.
pub fn built_model(report: &Report) -> String {
    let export = &report.config.export;
    let opset = export.opset.map(|_| format!("-opset{}", report.build.opset)).unwrap_or_default();
    let fixed = if export.fix_axes { "-fixed" } else { "" };
    let dtype = if export.dtype.is_quantised() { export.dtype.to_string() } else { report.build.stored.to_string() };
    let mixed = if export.in_effect().keep.is_some() { "-mixed" } else { "" };
    let ending = if report.parts.is_empty() { "onnx" } else { "zip" };
    format!("{}.{}-{dtype}{mixed}{opset}{fixed}.{ending}", stem(&report.model), export.optimize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_which_model_it_is() {
        let of = |name: &str, file: Option<&str>| {
            let hub =
                file.map(|file| HubIdentity { id: name.into(), file: Some(file.into()), ..HubIdentity::default() });
            stem(&ModelIdentity { name: name.into(), hash: "0123456789".into(), hub, ..ModelIdentity::default() })
        };
        assert_eq!(
            [of("a/mini", Some("onnx/model.onnx")), of("a/mini", Some("onnx/model_q4.onnx"))],
            ["mini", "mini.model_q4"]
        );
        assert_eq!(
            ["yolo.ONNX", "bert/onnx/model.onnx", "model.onnx"].map(|name| of(name, None)),
            ["yolo", "bert.model", "model-01234567"]
        );
        assert_eq!(of("..a\"b|c<d>\ne.onnx", None), "a_b_c_d__e");
    }
}
