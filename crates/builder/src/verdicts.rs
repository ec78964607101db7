//! The checks that ONNX Runtime took part in. They are cached with their build, so that a run which gives the same
//! outputs again need not load it.

use std::cell::RefCell;

use contract::protocol::builder::Checked;
use contract::settings::EngineKind;
use serde::{Deserialize, Serialize};
use tensor::{Tensors, wire};

const MOST_KEPT: usize = 8;

/// By their runs, the newest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verdicts(RefCell<Vec<(String, Checked)>>);

/// All that a verdict depends on, beside its build.
pub fn run_key(feeds: &Tensors, outputs: &Tensors, is_plain: bool) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(EngineKind::unlowered().row().version.as_bytes()).update(&[is_plain.into()]);
    hasher.update(&wire::encode(feeds)).update(&wire::encode(outputs)).finalize().to_hex().to_string()
}

impl Verdicts {
    pub fn get(&self, run: &str) -> Option<Checked> {
        self.0.borrow().iter().find(|(own, _)| own == run).map(|(_, checked)| checked.clone())
    }

    pub fn keep(&self, run: String, checked: Checked) {
        let mut kept = self.0.borrow_mut();
        kept.insert(0, (run, checked));
        kept.truncate(MOST_KEPT);
    }
}
