//! A config as the command that makes the same export with Optimum.

use contract::reports::HubIdentity;
use contract::settings::{BuildOptions, Config, Optimize, Precision};

/// The model types for which optimum-onnx 0.1 takes `--optimize`. It refuses the export of any other.
const OPTIMIZED_TYPES: &str = "albert bart bert big_bird bigbird_pegasus blenderbot bloom camembert clip codegen deberta deberta-v2 \
    dinov2 distilbert electra gpt2 gpt_bigcode gpt_neo gpt_neox gptj granite llama longt5 m2m_100 marian \
    mbart mistral modernbert mpnet mt5 nystromformer pegasus pix2struct roberta segformer t5 vit whisper \
    xlm-roberta";

/// By the type that the Hub lists, or else by a word of the id. MiniLM is of the type bert.
fn can_optimize(repo: &HubIdentity) -> bool {
    let is_optimized = |word: &str| OPTIMIZED_TYPES.split(' ').any(|known| known == word);
    let by_name = || {
        contract::format::file_name(&repo.id)
            .to_lowercase()
            .split(['-', '_', '.'])
            .any(|word| word == "minilm" || is_optimized(word))
    };
    repo.model_type.as_deref().map_or_else(by_name, is_optimized)
}

/// The `optimum-cli` command that exports the repo's model with these settings.
pub fn command(config: &Config, repo: &HubIdentity) -> String {
    let BuildOptions { optimize, dtype, opset, .. } = config.export;
    // Optimum makes O4 on a GPU only, where it is fp16 by itself.
    let can_optimize = can_optimize(repo);
    let dtype = if optimize == Optimize::O4 && !can_optimize { Precision::Fp16 } else { dtype };
    let cuda = optimize == Optimize::O4 || config.device.uses_gpu();
    let options = [
        ("--model", Some(repo.id.clone())),
        ("--task", repo.task.clone()),
        ("--opset", opset.map(|opset| opset.to_string())),
        ("--device", Some(if cuda { "cuda" } else { "cpu" }.into())),
        ("--dtype", matches!(dtype, Precision::Fp32 | Precision::Fp16 | Precision::Bf16).then(|| dtype.to_string())),
        ("--optimize", (can_optimize && optimize != Optimize::None).then(|| optimize.to_string())),
    ];
    let given = options.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten();
    let words = ["optimum-cli", "export", "onnx"].into_iter().chain(given).chain(["onnx/"]);
    let export = shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default();
    match dtype {
        Precision::Int8 => {
            export + " && optimum-cli onnxruntime quantize --onnx_model onnx/ --avx2 --per_channel -o onnx-int8/"
        }
        _ => export,
    }
}

/// What the `optimum-cli` command cannot do of it.
pub fn left_out(export: &BuildOptions) -> Option<String> {
    let dtype = (export.dtype.is_quantised() && export.dtype != Precision::Int8).then(|| export.dtype.to_string());
    let keep = export.in_effect().keep.map(|_| "keep".into());
    let rounding = export.has_calibrated_rounding().then(|| "calibrated rounding".into());
    let left_out: Vec<String> = dtype.into_iter().chain(keep).chain(rounding).collect();
    (!left_out.is_empty()).then(|| format!("The command has no {}, so it leaves that out.", left_out.join(" and no ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(query: &str, id: &str, model_type: Option<&str>) -> String {
        let task = Some("fill-mask".into());
        let model_type = model_type.map(String::from);
        super::command(
            &Config::from_query(query).0,
            &HubIdentity { id: id.into(), task, model_type, ..HubIdentity::default() },
        )
    }

    #[test]
    fn it_matches_the_config_and_is_quoted() {
        assert_eq!(
            command("optimize=O4&opset=17", "a/b", Some("bert")),
            "optimum-cli export onnx --model a/b --task fill-mask --opset 17 --device cuda --optimize O4 onnx/"
        );
        assert_eq!(
            command("optimize=none&dtype=bf16", "a; rm $x", None),
            "optimum-cli export onnx --model 'a; rm $x' --task fill-mask --device cpu --dtype bf16 onnx/"
        );
    }

    #[test]
    fn what_it_cannot_do_is_named() {
        let beyond = |query: &str| left_out(&Config::from_query(query).0.export);
        assert_eq!([beyond("dtype=int8"), beyond("keep=a")], [None, None]);
        assert_eq!(beyond("dtype=q4&keep=a").unwrap(), "The command has no q4 and no keep, so it leaves that out.");
    }

    #[test]
    fn it_asks_for_optimizing_only_where_optimum_allows_that() {
        let repos =
            [("a/resnet-50", None), ("a/wav2vec2-base", None), ("a/llama-like", Some("qwen2")), ("a/bert-base", None)];
        assert_eq!(repos.map(|(id, kind)| command("", id, kind).contains("--optimize")), [false, false, false, true]);
        assert!(command("optimize=O4", "a/detr", None).ends_with("--device cuda --dtype fp16 onnx/"));
    }
}
