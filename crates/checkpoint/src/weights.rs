//! A checkpoint's tensors by name. It notes each that is used, so that any other can be refused.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use contract::reports::Head;
use tensor::DType;

use crate::adapter::Adapter;
use crate::recipe::{LowRankUpdate, Recipe};
use crate::settings::is_listed;
use crate::stored::Stored;
use crate::{Error, Result};

/// What older versions of Transformers saved, though it is not learnt.
const BUFFERS: &str = "*.position_ids *.token_type_ids *.inv_freq *.num_batches_tracked";

/// The heads of all families. One that was not asked for is spare.
const OF_HEADS: &str =
    "cls.* lm_head.* classifier.* pre_classifier.* qa_outputs.* vocab_* head.* score.* proj_out.* pooler.*";

pub struct Weights {
    /// What the names of the base model's tensors may start with, such as `bert`. Names are held without it.
    prefix: &'static str,
    base: RefCell<BTreeMap<String, Recipe>>,
    adapter: Option<Adapter>,
    /// Those of the adapter: its own, and those that replace one of the base's.
    adapted: BTreeMap<String, Stored>,
    used: RefCell<BTreeSet<String>>,
}

impl Weights {
    pub fn new(prefix: &'static str, tensors: Vec<(String, Stored)>, adapter: Option<Adapter>) -> Result<Self> {
        let mut weights = Self {
            prefix,
            base: RefCell::default(),
            adapter: None,
            adapted: BTreeMap::new(),
            used: RefCell::default(),
        };
        for (name, stored) in tensors {
            let earlier = weights.base.borrow_mut().insert(weights.usual_name(&name), Recipe::of(stored));
            earlier.map_or(Ok(()), |_| Err(Error::Twice(name)))?;
        }
        for (name, stored) in adapter.iter().flat_map(|adapter| &adapter.tensors) {
            let name = weights.usual_name(name);
            // A layer that has an update is saved whole if its embeddings or its bias were trained too.
            match name.split_once(".base_layer.") {
                Some((module, own)) => {
                    _ = weights.base.borrow_mut().insert(format!("{module}.{own}"), Recipe::of(stored.clone()))
                }
                None => _ = weights.adapted.insert(name, stored.clone()),
            }
        }
        Ok(Self { adapter, ..weights })
    }

    fn usual_name(&self, name: &str) -> String {
        let name = name.strip_prefix(self.prefix).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
        name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
    }

    /// Makes `copy` the same tensor as `original`. A file may hold either, or both.
    pub fn tie(&self, copy: &str, original: &str) {
        let [copy, original] = [copy, original].map(|name| self.usual_name(name));
        let mut base = self.base.borrow_mut();
        let shared = match (base.remove(&original), base.remove(&copy)) {
            (Some(own), Some(other)) if own.stored != other.stored => {
                Recipe { tied: Some((copy.clone(), other.stored)), ..own }
            }
            (Some(only), _) | (None, Some(only)) => only,
            (None, None) => return,
        };
        base.extend([(copy.clone(), shared.clone()), (original.clone(), shared)]);
        self.used.borrow_mut().extend([copy, original]);
    }

    /// These are spare, since the part that they belong to is not built.
    pub fn leave_out(&self, patterns: &str) {
        let base = self.base.borrow();
        self.used
            .borrow_mut()
            .extend(base.keys().chain(self.adapted.keys()).filter(|name| is_listed(name, patterns)).cloned());
    }

    /// It does not count as a use.
    pub fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.find(&self.usual_name(name))?.stored.shape)
    }

    fn find(&self, name: &str) -> Option<Recipe> {
        self.adapted.get(name).cloned().map(Recipe::of).or_else(|| self.base.borrow().get(name).cloned())
    }

    /// `is_transposed` says that a matrix has a row for each input.
    pub fn take(&self, name: &str, shape: &[usize], is_transposed: bool) -> Result<Recipe> {
        let usual = self.usual_name(name);
        let is_of_head = is_listed(name, OF_HEADS);
        let recipe = self.find(&usual).ok_or_else(|| Error::NoTensor { name: name.into(), is_of_head })?;
        self.use_as(&usual, &recipe.stored, shape)?;
        let update = match (usual.strip_suffix(".weight"), shape) {
            (Some(module), &[rows, columns]) => {
                let [outputs, inputs] = if is_transposed { [columns, rows] } else { [rows, columns] };
                self.update(module, name, [outputs, inputs], is_transposed)?
            }
            _ => None,
        };
        Ok(Recipe { update, ..recipe })
    }

    fn use_as(&self, name: &str, stored: &Stored, wanted: &[usize]) -> Result<()> {
        self.used.borrow_mut().insert(name.into());
        (stored.dtype != DType::Unknown).then_some(()).ok_or_else(|| Error::NotFloats(name.into()))?;
        let wrong = || Error::WrongShape { name: name.into(), found: stored.shape.clone(), wanted: wanted.to_vec() };
        (stored.shape == wanted && !wanted.contains(&0)).then_some(()).ok_or_else(wrong)
    }

    fn update(
        &self,
        module: &str,
        full_name: &str,
        [outputs, inputs]: [usize; 2],
        is_transposed: bool,
    ) -> Result<Option<LowRankUpdate>> {
        let names = [["lora_A.weight", "lora_B.weight"], ["lora_embedding_A", "lora_embedding_B"]];
        let found =
            names.into_iter().find_map(|[down, up]| Some((self.adapted.get(&format!("{module}.{down}"))?, down, up)));
        let (Some(adapter), Some((stored, down, up))) = (&self.adapter, found) else { return Ok(None) };
        let rank = stored.shape.first().copied().unwrap_or(0);
        let own = |name: &str, shape: &[usize]| {
            let name = format!("{module}.{name}");
            let stored =
                self.adapted.get(&name).ok_or_else(|| Error::NoTensor { name: name.clone(), is_of_head: false })?;
            self.use_as(&name, stored, shape).map(|()| stored.clone())
        };
        Ok(Some(LowRankUpdate {
            down: own(down, &[rank, inputs])?,
            up: own(up, &[outputs, rank])?,
            scale: adapter.scale(full_name.trim_end_matches(".weight"), rank),
            magnitude: adapter.is_dora.then(|| own("lora_magnitude_vector", &[outputs])).transpose()?,
            is_transposed,
        }))
    }

    /// Refuses any tensor that was not used, unless it is among the `spare` ones.
    pub fn finish(&self, spare: &str, head: Head) -> Result<()> {
        let used = self.used.borrow();
        // Beside a head that is built, the tensors of that head's own modules are not spare.
        let is_of_a_used_module =
            |name: &str| head != Head::None && used.iter().any(|own| first_word(own) == first_word(name));
        let base = self.base.borrow();
        let is_unused = |name: &&String| {
            !used.contains(*name)
                && !is_listed(name, BUFFERS)
                && !is_listed(name, spare)
                && (!is_listed(name, OF_HEADS) || is_of_a_used_module(name))
        };
        let unused = Vec::from_iter(base.keys().chain(self.adapted.keys()).filter(is_unused).cloned());
        if unused.is_empty() { Ok(()) } else { Err(Error::UnusedTensors(unused)) }
    }
}

fn first_word(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}
