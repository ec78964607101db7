//! Typical architectures, and whether a config's sizes make one.

use contract::reports::simulate::{Activation, Architecture, Block, Family, Residual, STEM_CHANNELS};

/// No model comes near this in any one size, and sums of such sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 20;

/// The family's usual design at this depth and width.
pub fn transformer(family: Family, layers: usize, width: usize) -> Architecture {
    let heads = (width / 64).max(1);
    let causal = family == Family::Decoder;
    let block = Block {
        width,
        heads,
        kv_heads: heads,
        head_width: width / heads,
        ffn: width.saturating_mul(4),
        activation: if causal { Activation::GeluTanh } else { Activation::Gelu },
        masked: causal || family == Family::TextEncoder,
        causal,
        ..Block::default()
    };
    let plain = Architecture { family, layers, block, ..Architecture::default() };
    match family {
        Family::Decoder => Architecture { vocabulary: 50_257, outputs: 50_257, ..plain },
        Family::VisionTransformer => Architecture { patch: 16, ..plain },
        Family::AudioEncoder => Architecture { mels: 80, ..plain },
        _ => Architecture { vocabulary: 30_522, ..plain },
    }
}

/// `depths` has the blocks of each stage.
pub fn resnet(depths: &[usize], bottleneck: bool) -> Architecture {
    let stage = |(index, &depth): (usize, &usize)| {
        let inner = STEM_CHANNELS << index.min(8);
        let stride = if index == 0 { 1 } else { 2 };
        let channels = if bottleneck { 4 * inner } else { inner };
        (depth, Residual { channels, stride, bottleneck: bottleneck.then_some(inner) })
    };
    let stages = depths.iter().enumerate().map(stage).collect();
    Architecture { family: Family::Resnet, stages, outputs: 1000, ..Architecture::default() }
}

/// ResNet-18 to ResNet-200, by that number.
pub fn standard_resnet(layers: usize) -> Option<Architecture> {
    let (depths, bottleneck) = match layers {
        10 => ([1, 1, 1, 1], false),
        18 => ([2, 2, 2, 2], false),
        34 => ([3, 4, 6, 3], false),
        26 => ([2, 2, 2, 2], true),
        50 => ([3, 4, 6, 3], true),
        101 => ([3, 4, 23, 3], true),
        152 => ([3, 8, 36, 3], true),
        200 => ([3, 24, 36, 3], true),
        _ => return None,
    };
    Some(resnet(&depths, bottleneck))
}

/// A typical member of the family with about so many parameters.
pub fn sized(family: Family, parameters: u64) -> Architecture {
    let target = parameters as f64;
    let candidates: Vec<Architecture> = match family {
        _ if family.is_other() => Vec::new(),
        Family::Resnet => (10..=200).filter_map(standard_resnet).collect(),
        // Published transformers are about 64 times as wide as they are deep, and wider when very large.
        _ => (2..=256).map(|n| transformer(family, n.min(16 + n / 4), 64 * n)).collect(),
    };
    let distance = |candidate: &Architecture| (candidate.parameters() as f64 / target).ln().abs();
    let nearest = candidates.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
    let mut nearest = nearest.unwrap_or(Architecture { family, weights: parameters, ..Architecture::default() });
    if family.is_transformer() {
        let missing_layers = (target - nearest.parameters() as f64) / nearest.block.parameters();
        nearest.layers = (nearest.layers as f64 + missing_layers).round().max(1.0) as usize;
    }
    nearest
}

/// The same design at another depth and width.
pub fn reshaped(model: &Architecture, layers: usize, width: usize) -> Architecture {
    let scale = |size: usize| (size as f64 * width as f64 / model.block.width as f64).round().max(1.0) as usize;
    let kv_heads = scale(model.block.kv_heads);
    let ffn = scale(model.block.ffn);
    let heads = kv_heads.saturating_mul(model.block.heads / model.block.kv_heads.max(1));
    Architecture { layers, block: Block { width, heads, kv_heads, ffn, ..model.block }, ..model.clone() }
}

/// Whether stand-ins can be made of it. A config.json may say anything.
pub fn is_sound(model: &Architecture) -> bool {
    let fits = |size: &usize| (1..=LARGEST_SIZE).contains(size);
    let Block { width, heads, kv_heads, head_width, ffn, rotary, .. } = model.block;
    let ends = [model.vocabulary, model.outputs].iter().all(|&size| size <= LARGEST_SIZE);
    ends && match model.family {
        family if family.is_other() => model.weights > 0,
        Family::Resnet => {
            let sound = |&(depth, first): &(usize, Residual)| {
                (1..=1000).contains(&depth) && [first.channels, first.bottleneck.unwrap_or(1)].iter().all(fits)
            };
            (1..=8).contains(&model.stages.len()) && model.stages.iter().all(sound)
        }
        family => {
            [model.layers, width, heads, kv_heads, head_width, ffn].iter().all(fits)
                && heads.is_multiple_of(kv_heads)
                && (!rotary || head_width.is_multiple_of(2))
                && (family != Family::VisionTransformer || fits(&model.patch))
                && (family != Family::AudioEncoder || fits(&model.mels))
        }
    }
}
