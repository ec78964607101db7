//! A LoRA adapter, as PEFT saves it.

use contract::reports::Head;
use data::checkpoints::{ADAPTER, ADAPTER_CONFIG};

use crate::Result;
use crate::settings::{Settings, is_listed};
use crate::stored::{Files, Stored};

/// The adapter's tensors show which layers these chose, and at which rank. The others are about training.
const WITHOUT_EFFECT: &str = "r rank_pattern target_modules exclude_modules modules_to_save layers_to_transform layers_pattern bias \
    lora_bias fan_in_fan_out lora_dropout inference_mode base_model_name_or_path revision auto_mapping megatron_core \
    peft_version qalora_group_size loftq_config eva_config runtime_config ensure_weight_tying";
/// With `bias="all"`, a module that is saved whole has its biases saved again, as trained and as they were.
const COPIES: &str = "*.modules_to_save.* *.original_module.*";
/// The other ways to initialise an adapter change its base as well.
const PLAIN_INITIALISATIONS: [&str; 3] = ["gaussian", "eva", "orthogonal"];
const TASKS: [(&str, Option<Head>); 7] = [
    ("", None),
    ("FEATURE_EXTRACTION", Some(Head::None)),
    ("SEQ_CLS", Some(Head::SequenceClassification)),
    ("TOKEN_CLS", Some(Head::TokenClassification)),
    ("QUESTION_ANS", Some(Head::QuestionAnswering)),
    ("CAUSAL_LM", Some(Head::NextToken)),
    ("SEQ_2_SEQ_LM", Some(Head::NextToken)),
];

#[derive(Clone)]
pub struct Adapter {
    /// By their names in the model.
    pub tensors: Vec<(String, Stored)>,
    /// The head that it was trained with, if it names a task, and else the class of its model.
    pub head: Option<Head>,
    pub class: Option<String>,
    pub is_dora: bool,
    alpha: f64,
    /// For the modules whose paths end so.
    other_alphas: Vec<(String, f64)>,
    is_rank_stabilised: bool,
}

impl Adapter {
    pub fn read(files: &Files) -> Result<Option<Self>> {
        if !files.has(ADAPTER) {
            return Ok(None);
        }
        let config = Settings::of_file(&files.checkpoint.texts, ADAPTER_CONFIG)?;
        config.require("peft_type", "LORA")?;
        config.require("use_qalora", false)?;
        config.read("init_lora_weights", "true, false, gaussian, eva or orthogonal", |how| {
            (how.is_boolean() || PLAIN_INITIALISATIONS.iter().any(|plain| how == plain)).then_some(())
        })?;
        let is_plain =
            |path: &str| path.trim_start_matches('^').chars().all(|c| c.is_alphanumeric() || "._".contains(c));
        let other_alphas = config.read("alpha_pattern", "the paths of modules, with no other pattern", |patterns| {
            let entry =
                |(path, alpha): (&String, &serde_json::Value)| is_plain(path).then(|| path.clone()).zip(alpha.as_f64());
            patterns.as_object()?.iter().map(entry).collect::<Option<Vec<_>>>()
        })?;
        let in_model =
            |(name, stored): (String, Stored)| (name.trim_start_matches("base_model.model.").to_string(), stored);
        let adapter = Self {
            tensors: files
                .tensors(ADAPTER)?
                .into_iter()
                .filter(|(name, _)| !is_listed(name, COPIES))
                .map(in_model)
                .collect(),
            head: config.choice("task_type", "", &TASKS)?,
            class: config
                .get("auto_mapping")
                .and_then(|mapping| mapping["base_model_class"].as_str())
                .map(String::from),
            is_dora: config.flag("use_dora", false)?,
            alpha: config.number("lora_alpha", 8.0)?,
            other_alphas: other_alphas.unwrap_or_default(),
            is_rank_stabilised: config.flag("use_rslora", false)?,
        };
        config.ignore(WITHOUT_EFFECT);
        config.finish().map(|()| Some(adapter))
    }

    /// Of the update of the module at that path.
    pub fn scale(&self, module: &str, rank: usize) -> f32 {
        let is_for_it = |path: &str| match path.strip_prefix('^') {
            Some(whole) => module == whole,
            None => module == path || module.ends_with(&format!(".{path}")),
        };
        // PEFT takes the first in its file, which has them in the order of their names.
        let alpha = self.other_alphas.iter().find(|(path, _)| is_for_it(path)).map_or(self.alpha, |&(_, alpha)| alpha);
        (alpha / if self.is_rank_stabilised { (rank as f64).sqrt() } else { rank as f64 }) as f32
    }
}
