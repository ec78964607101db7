//! Small models with random weights that stand in for one that cannot be fetched. They are written node for node as
//! PyTorch's exporter writes the real ones, so that passes and engines treat both alike.

mod net;
mod resnet;
mod transformer;

use contract::format;
use contract::protocol::UserError;
use contract::reports::simulate::StandIn;

use crate::graph::Model;
use net::Net;

const LARGEST_BYTES: f64 = 512e6;
/// In elements. wonnx dispatches twice as many at most.
const LARGEST_SUM: usize = 1 << 23;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StandInError {
    #[error("Even a slice of this model takes {}. Choose a smaller size or shorter inputs.", format::bytes(*.bytes))]
    TooLarge { bytes: u64 },
}

impl UserError for StandInError {}

/// The same request always gives the same model.
pub fn generate(stand_in: &StandIn) -> Result<Model, StandInError> {
    if stand_in.bytes() > LARGEST_BYTES {
        return Err(StandInError::TooLarge { bytes: stand_in.bytes() as u64 });
    }
    let mut net = Net::new();
    let output = match *stand_in {
        StandIn::Embedding { batch, tokens, width } => net.embedding(batch, tokens, width),
        StandIn::Patches { image, patch, width } => net.patches(image, patch, width),
        StandIn::Spectrogram { batch, mels, frames, width } => net.spectrogram(batch, mels, frames, width),
        StandIn::Blocks { batch, tokens, past, block, copies } => net.blocks(batch, tokens, past, block, copies),
        StandIn::Linear { rows, inputs, outputs } => {
            let x = net.input("hidden_states", &[1, rows, inputs]);
            net.linear(&x, inputs, outputs, false)
        }
        StandIn::Peaks { side } => {
            let x = net.input("x", &[1, side, side]);
            let product = net.linear(&x, side, side, false);
            let copies = (LARGEST_SUM / (side * side)).clamp(2, 16);
            let [a, b] = ["a", "b"].map(|name| net.input(name, &[copies, side, side]));
            let sum = net.op("Add", &[&a, &b]);
            // The result is small, so that it is quick to read back. The sum is read twice, or it would be fused away.
            let [first, second, third] = [(&sum, 0), (&sum, 1), (&product, 0)].map(|(whole, copy)| {
                let [starts, ends] = [[copy, 0], [copy + 1, 1]].map(|bounds| net.ints(&bounds));
                net.op("Slice", &[whole, &starts, &ends])
            });
            let both = net.op("Mul", &[&first, &second]);
            net.op("Mul", &[&both, &third])
        }
        StandIn::ResNet { image, stem, ref blocks, classes } => net.resnet(image, stem, blocks, classes),
    };
    Ok(net.finish(output))
}
