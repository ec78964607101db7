//! Which stand-ins to time, and how many times each counts. A piece that is too large is sliced, never narrowed:
//! fewer examples, rows or heads at the true width.

use crate::architectures;
use contract::protocol::UserError;
use contract::reports::Remedy;
use contract::reports::simulate::{Architecture, Block, Family, Residual, STEM_CHANNELS, StandIn};

use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error("Nothing is known of this model's size. To simulate it, give its family and size, as in decoder,135M.")]
    NoGuess,
    #[error("That is no size. Enter a number of parameters, such as 135M or 7B.")]
    NoSize,
    #[error(
        "The parameter simulate cannot be \"{0}\": write a family and a size, layers and width, or both, as in decoder,135M,12x768."
    )]
    BadCorrection(String),
    #[error("These sizes make no model. Correct the family and size.")]
    Unsound,
    #[error("A simulation needs every axis to be between 1 and 1,048,576. Change the shapes.")]
    AxisOutOfRange,
    #[error("An image of {height} × {width} does not suit patches of {patch} pixels.")]
    UnfitImage { height: usize, width: usize, patch: usize },
}

impl UserError for PlanError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::UnfitImage { .. } => Some(Remedy::OtherInputs),
            _ => None,
        }
    }
}

/// What one stand-in may cost.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub flops: f64,
    /// A piece with little arithmetic is grown towards this, so that its weights do not stay in the processor's cache.
    pub bytes: f64,
}

impl Budget {
    pub const USUAL: Self = Self { flops: 3e9, bytes: 64e6 };
    /// For a software adapter, which is about a hundred times slower than the CPU engine.
    pub const SLOW_DEVICE: Self = Self { flops: 3e7, bytes: 4e6 };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub name: String,
    pub stand_in: StandIn,
    /// The stand-in's time, multiplied by this, is the time of the part that it stands for.
    pub times: f64,
}

const LARGEST_AXIS: usize = 1 << 20;
/// Matrix kernels are near their full speed from this many rows.
const EFFICIENT_ROWS: usize = 128;

pub fn plan(model: &Architecture, work: Workload, budget: Budget) -> Result<Vec<Piece>, PlanError> {
    let Workload { batch, tokens, past, height, width, frames } = work;
    if !architectures::is_sound(model) {
        return Err(PlanError::Unsound);
    }
    if past > LARGEST_AXIS || [batch, tokens, height, width, frames].iter().any(|n| !(1..=LARGEST_AXIS).contains(n)) {
        return Err(PlanError::AxisOutOfRange);
    }
    let hidden = model.block.width;
    let image = [batch, 3, height, width];
    let (stem, tokens, head_rows) = match model.family {
        Family::Resnet => return Ok(resnet(model, image, budget)),
        Family::TextEncoder | Family::Decoder => {
            (StandIn::Embedding { batch, tokens, width: hidden }, tokens, batch.saturating_mul(tokens))
        }
        Family::VisionTransformer => {
            let patches = (height / model.patch).saturating_mul(width / model.patch);
            if !(1..LARGEST_AXIS).contains(&patches) {
                return Err(PlanError::UnfitImage { height, width, patch: model.patch });
            }
            (StandIn::Patches { image, patch: model.patch, width: hidden }, patches + 1, batch)
        }
        Family::AudioEncoder => {
            (StandIn::Spectrogram { batch, mels: model.mels, frames, width: hidden }, frames.div_ceil(2), 0)
        }
        _ => return Ok(calibration(model, work, budget)),
    };
    let past = if model.block.causal { past } else { 0 };
    let blocks = StandIn::Blocks { batch, tokens, past, block: model.block, copies: 1 };
    let mut pieces = vec![piece("stem", stem, 1, budget), piece("layers", blocks, model.layers, budget)];
    if model.outputs > 0 {
        let head = StandIn::Linear { rows: head_rows, inputs: hidden, outputs: model.outputs };
        pieces.push(piece("head", head, 1, budget));
    }
    Ok(pieces)
}

/// Each stage's first block differs from its others, and runs once, so those share a piece with the stem and head.
fn resnet(model: &Architecture, image: [usize; 4], budget: Budget) -> Vec<Piece> {
    let blocks = model.stages.iter().map(|&(_, first)| first).collect();
    let once = StandIn::ResNet { image, stem: Some(STEM_CHANNELS), blocks, classes: model.outputs };
    let mut pieces = vec![piece("stem, first blocks and head", once, 1, budget)];
    let [batch, _, height, width] = image;
    let mut stride = 4;
    for (index, &(depth, first)) in model.stages.iter().enumerate() {
        stride *= first.stride;
        let image = [batch, first.channels, height.div_ceil(stride), width.div_ceil(stride)];
        let block = StandIn::ResNet { image, stem: None, blocks: vec![Residual { stride: 1, ..first }], classes: 0 };
        if depth > 1 {
            pieces.push(piece(&format!("rest of stage {}", index + 1), block, depth - 1, budget));
        }
    }
    pieces
}

/// For no known family: its arithmetic at this machine's rate, and its weights at this machine's bandwidth.
fn calibration(model: &Architecture, work: Workload, budget: Budget) -> Vec<Piece> {
    // How often one example uses each weight. Common image classifiers use one 90 to 200 times at 224 × 224.
    let uses = match model.family {
        Family::OtherText => work.tokens as f64,
        Family::OtherVision => 160.0 * (work.height as f64 / 224.0) * (work.width as f64 / 224.0),
        Family::OtherAudio => work.frames as f64 / 2.0,
        _ => 1.0,
    };
    let product = sliced(StandIn::Linear { rows: 256, inputs: 1024, outputs: 2048 }, budget);
    let stream = sliced(StandIn::Linear { rows: 1, inputs: 2048, outputs: 8192 }, budget);
    let weights = model.weights as f64;
    let flops = 2.0 * weights * uses * work.batch as f64;
    vec![
        Piece { name: "arithmetic".into(), times: flops / product.flops(), stand_in: product },
        Piece { name: "memory traffic".into(), times: weights / stream.parameters(), stand_in: stream },
    ]
}

/// The piece for a part that runs `count` times, each with weights of its own.
fn piece(name: &str, whole: StandIn, count: usize, budget: Budget) -> Piece {
    let total = whole.flops() * count as f64;
    let mut stand_in = sliced(whole, budget);
    let room = (budget.flops / 2.0 / stand_in.flops()).min(budget.bytes / stand_in.bytes());
    let wanted = (room as usize).clamp(1, count);
    match &mut stand_in {
        StandIn::Blocks { copies, .. } => *copies = wanted,
        StandIn::ResNet { blocks, .. } => *blocks = blocks.repeat(wanted),
        _ => {}
    }
    Piece { name: name.into(), times: total / stand_in.flops(), stand_in }
}

/// `size` split into as many equal parts as `excess` asks for, but no smaller than `least`.
fn split(size: usize, excess: f64, least: usize) -> usize {
    size.div_ceil(excess.ceil().max(1.0) as usize).max(least.min(size))
}

fn sliced(mut part: StandIn, budget: Budget) -> StandIn {
    // Weights go first: cutting rows instead would turn matrix products into slower matrix-vector ones.
    let excess = part.bytes() / budget.bytes;
    cut_weights(&mut part, excess);
    for least_rows in [EFFICIENT_ROWS, 16] {
        for cut in [cut_batch, cut_rows] {
            let excess = excess_work(&part, budget);
            cut(&mut part, excess, least_rows);
        }
        let excess = excess_work(&part, budget);
        cut_weights(&mut part, excess);
    }
    part
}

fn excess_work(part: &StandIn, budget: Budget) -> f64 {
    match part {
        // A lookup's one operation for each value moves a float of 4 bytes.
        StandIn::Embedding { .. } => 16.0 * part.flops() / budget.bytes,
        _ => part.flops() / budget.flops,
    }
}

fn cut_weights(part: &mut StandIn, excess: f64) {
    match part {
        StandIn::Linear { outputs, .. } if excess > 1.0 => {
            *outputs = split(*outputs, excess, 64).next_multiple_of(64).min(*outputs);
        }
        StandIn::Blocks { block, .. } if excess > 1.0 => {
            let group = block.heads / block.kv_heads;
            let heads = split(block.heads, excess, 1);
            let kv_heads = (heads / group).max(1);
            let heads = heads.min(kv_heads * group);
            let ffn = split(block.ffn, block.heads as f64 / heads as f64, 16).next_multiple_of(16);
            *block = Block { heads, kv_heads, ffn, ..*block };
        }
        _ => {}
    }
}

fn cut_batch(part: &mut StandIn, excess: f64, _least_rows: usize) {
    match part {
        StandIn::Embedding { batch, .. }
        | StandIn::Spectrogram { batch, .. }
        | StandIn::Blocks { batch, .. }
        | StandIn::Patches { image: [batch, ..], .. }
        | StandIn::ResNet { image: [batch, ..], .. } => *batch = split(*batch, excess, 1),
        StandIn::Linear { .. } | StandIn::Peaks { .. } => {}
    }
}

fn cut_rows(part: &mut StandIn, excess: f64, least: usize) {
    match part {
        StandIn::Embedding { tokens: rows, .. }
        | StandIn::Spectrogram { frames: rows, .. }
        | StandIn::Linear { rows, .. } => *rows = split(*rows, excess, least),
        // The tokens that are cut are still attended to.
        StandIn::Blocks { tokens, past, .. } => {
            let kept = split(*tokens, excess, least);
            (*tokens, *past) = (kept, *past + *tokens - kept);
        }
        StandIn::Peaks { .. } => {}
        StandIn::Patches { image: [.., height, _], patch, .. } => *height = split(*height / *patch, excess, 1) * *patch,
        StandIn::ResNet { image: [.., height, width], stem, .. } => {
            // Whole multiples of the strides that follow, so that no layer rounds its size up.
            let step = if stem.is_some() { 32 } else { 1 };
            let cut = |size: usize, excess| split(size, excess, 4).next_multiple_of(step).min(size);
            let kept = cut(*height, excess);
            *width = cut(*width, excess * kept as f64 / *height as f64 / 2.0);
            *height = kept;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_loses_only_as_much_width_as_its_height_could_not_give() {
        let image = |image| StandIn::ResNet { image, stem: None, blocks: Vec::new(), classes: 0 };
        let mut part = image([1, 3, 64, 64]);
        cut_rows(&mut part, 4.0, 1);
        assert_eq!(part, image([1, 3, 16, 64]));
    }
}
