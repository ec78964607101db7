//! Which parts of a run's outputs belong to which example, and which only to padding.

use contract::reports::{AxisRole, Port};
use contract::settings::Modality;
use tensor::{Tensor, Tensors};

use crate::inputs::{Layout, mentions};

/// The part of an example's input that is not padding.
#[derive(Clone, Debug, PartialEq)]
pub enum Unpadded {
    /// For each token.
    Mask(Vec<bool>),
    /// From the start of a sound. A model strides over it, so its outputs have another length.
    Share(f64),
}

impl Unpadded {
    pub const ALL: Self = Self::Share(1.0);

    /// For each of the `length` steps of an output.
    pub(super) fn along(&self, length: usize) -> Vec<bool> {
        match self {
            // A decoder's mask covers its cache too.
            Self::Mask(mask) if mask.len() >= length => mask[mask.len() - length..].to_vec(),
            Self::Mask(_) => vec![true; length],
            Self::Share(share) => (0..length).map(|at| (at as f64) < share * length as f64).collect(),
        }
    }
}

/// What the inputs of one run say of its outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub batch: usize,
    /// One for each example. Any rows of the batch after these only fill it.
    pub rows: Vec<Unpadded>,
    /// The height and width of the image that the model got.
    pub frame: Option<[usize; 2]>,
    /// The same for all the passages of one query.
    pub query: usize,
}

impl Case {
    pub fn of(ports: &[Port], modality: Modality, feeds: &Tensors) -> Self {
        let layout = Layout::of(ports, modality);
        let main = ports.get(layout.main).and_then(|port| feeds.get(&port.name));
        let sizes = |role: AxisRole| {
            let axes = main.into_iter().flat_map(|main| main.shape.iter().zip(&layout.roles[layout.main]));
            axes.filter(|(_, own)| **own == role).map(|(&size, _)| size).collect::<Vec<_>>()
        };
        let batch = sizes(AxisRole::Batch).first().copied().unwrap_or(1).max(1);
        let is_mask = |(name, feed): &(&String, &Tensor)| {
            mentions(name, &["mask"])
                && !mentions(name, &["encoder"])
                && matches!(feed.shape[..], [rows, length] if rows == batch && length > 0)
        };
        let valid = |row: &[f32]| match layout.modality {
            Modality::Audio => Unpadded::Share(row.iter().filter(|&&on| on != 0.0).count() as f64 / row.len() as f64),
            _ => Unpadded::Mask(row.iter().map(|&on| on != 0.0).collect()),
        };
        let masks =
            feeds.iter().find(is_mask).map(|(_, mask)| mask.to_f32s().chunks(mask.shape[1]).map(valid).collect());
        let rows = masks.filter(|rows: &Vec<Unpadded>| rows.len() == batch).unwrap_or(vec![Unpadded::ALL; batch]);
        Self { batch, rows, frame: sizes(AxisRole::Side).try_into().ok(), query: 0 }
    }

    /// Of a run whose outputs are all one example's.
    pub fn whole() -> Self {
        Self { batch: 1, rows: vec![Unpadded::ALL], frame: None, query: 0 }
    }

    /// With a batch of one. An output that has no batch axis stays whole.
    pub fn row(&self, outputs: &Tensors, row: usize) -> Tensors {
        let of_row = |output: &Tensor| {
            if self.batch > 1 && output.shape.first() == Some(&self.batch) { output.row(row) } else { output.clone() }
        };
        outputs.iter().map(|(name, output)| (name.clone(), of_row(output))).collect()
    }
}
