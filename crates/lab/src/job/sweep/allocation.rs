//! Chooses how each layer is stored, so that some bytes leave the least error.

use contract::reports::{Layer, StorageChoice};

/// The nodes and the names that widen an 8-bit weight take about so much more than a 4-bit one's.
const WIDENING_BYTES: u64 = 400;

fn bytes(choice: &StorageChoice) -> u64 {
    choice.bytes + if choice.block.is_none() { WIDENING_BYTES } else { 0 }
}

/// The one that was measured, times how much more error the choice leaves in the layer's own outputs.
fn error(layer: &Layer, choice: &StorageChoice) -> f64 {
    layer.error.max(f64::MIN_POSITIVE) * choice.loss / layer.choices[0].loss.max(f64::MIN_POSITIVE)
}

/// Each of its layers has choices.
pub(super) struct Allocator<'a>(pub Vec<&'a Layer>);

impl Allocator<'_> {
    /// As the layers were measured.
    pub fn usual_bytes(&self) -> u64 {
        self.0.iter().map(|layer| bytes(&layer.choices[0])).sum()
    }

    pub fn fewest_bytes(&self) -> u64 {
        self.smallest().iter().map(bytes).sum()
    }

    pub fn most_bytes(&self) -> u64 {
        self.0.iter().filter_map(|layer| layer.choices.iter().map(bytes).max()).sum()
    }

    fn smallest(&self) -> Vec<StorageChoice> {
        self.0.iter().filter_map(|layer| layer.choices.iter().copied().min_by_key(bytes)).collect()
    }

    /// For each layer. From the smallest, it takes whichever step saves the most error for each byte, while any fits.
    pub fn within(&self, most_bytes: u64) -> Vec<StorageChoice> {
        let mut chosen = self.smallest();
        loop {
            let room = most_bytes.saturating_sub(chosen.iter().map(bytes).sum());
            let steps = self.0.iter().zip(&chosen).enumerate().flat_map(|(at, (layer, now))| {
                layer.choices.iter().filter_map(move |next| {
                    let cost = bytes(next).checked_sub(bytes(now)).filter(|&cost| cost <= room)?;
                    let gain = Some(error(layer, now) - error(layer, next)).filter(|&gain| gain > 0.0)?;
                    Some((gain / cost as f64, at, *next))
                })
            });
            let Some((_, at, next)) = steps.max_by(|a, b| a.0.total_cmp(&b.0)) else { return chosen };
            chosen[at] = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(weights: u64, error: f64) -> Layer {
        let choices = [(Some(32), 0.625, 1.0), (Some(16), 0.75, 0.8), (Some(128), 0.53, 1.4), (None, 1.0, 0.01)];
        let choice =
            |(block, bytes, loss): (_, f64, _)| StorageChoice { block, bytes: (bytes * weights as f64) as u64, loss };
        Layer { error, choices: choices.map(choice).into(), ..Layer::default() }
    }

    #[test]
    fn bytes_go_to_the_layers_that_gain_most_for_each() {
        let layers = [layer(1_000_000, 1.0), layer(100_000, 1.0), layer(1_000_000, 0.001)];
        let allocator = Allocator(layers.iter().collect());
        let blocks = |bytes| Vec::from_iter(allocator.within(bytes).iter().map(|choice| choice.block));
        assert_eq!(blocks(allocator.fewest_bytes()), [Some(128); 3]);
        assert_eq!(blocks(allocator.usual_bytes()), [Some(32), None, Some(128)]);
        assert_eq!(blocks(1_700_000), [None, None, Some(128)]);
        assert_eq!(blocks(allocator.most_bytes()), [None; 3]);
        for most in (allocator.fewest_bytes()..allocator.most_bytes()).step_by(9973) {
            assert!(allocator.within(most).iter().map(bytes).sum::<u64>() <= most);
        }
    }
}
