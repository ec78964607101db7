//! The module tree of a model, and cutting a module out.

use measure::modules::ModuleTree;
use tensor::Tensors;

use crate::graph::Model;
use crate::trace::Trace;

/// A module as a model of its own, and the activations that reached it.
pub struct Cut {
    pub model: Model,
    pub feeds: Tensors,
}

/// `model` is the repaired source. Without a trace, FLOPs are unknown.
pub fn tree(_model: &Model, _trace: Option<&Trace>) -> ModuleTree {
    ModuleTree::default()
}

/// Knows which nodes each module holds. Make one, and cut many modules with it.
pub struct Cutter<'a> {
    _model: &'a Model,
}

impl<'a> Cutter<'a> {
    pub fn new(model: &'a Model, _trace: &'a Trace) -> Self {
        Self { _model: model }
    }

    /// The values that a trace must keep for `paths` to be cut.
    pub fn boundary(&self, _paths: &[String]) -> Vec<String> {
        Vec::new()
    }

    /// `kept` is from a trace that kept the module's boundary.
    pub fn cut(&self, path: &str, _kept: &Tensors) -> Result<Cut, String> {
        Err(format!("{path} cannot be cut out yet"))
    }
}
