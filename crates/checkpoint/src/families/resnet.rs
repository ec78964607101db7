//! ResNet, with basic blocks or bottlenecks.

use contract::reports::Head;
use model::graph::Node;

use crate::Result;
use crate::blocks::{Activation, BATCH, STATES};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

/// A convolution's inputs, outputs, size and stride.
type Filter = [usize; 4];

pub fn resnet(net: &Net, config: &Settings) -> Result<()> {
    let activation = Activation::of(config, "hidden_act", "relu")?;
    let has_bottlenecks = config.choice("layer_type", "bottleneck", &[("bottleneck", true), ("basic", false)])?;
    let strides_first_stage = config.flag("downsample_in_first_stage", false)?;
    let strides_in_bottleneck = config.flag("downsample_in_bottleneck", false)?;
    let channels = config.size("num_channels", 3)?;
    let mut width = config.size("embedding_size", 64)?;
    let stages =
        config.sizes("hidden_sizes", &[256, 512, 1024, 2048])?.into_iter().zip(config.sizes("depths", &[3, 4, 6, 3])?);
    config.ignore("stage_names out_features out_indices");
    let root = net.start("model");
    let base = net.base();
    let stem =
        convolution(&base.at("embedder.embedder"), &net.pixels(channels, None), [channels, width, 7, 2], activation)?;
    let pool = Node::new("MaxPool", &[&stem], &[]).with("kernel_shape", vec![3_i64; 2]).with("strides", vec![2_i64; 2]);
    let mut x = base.at("embedder.pooler").node(pool.with("pads", vec![1_i64; 4]));
    for (stage, (outputs, depth)) in stages.enumerate() {
        for at in 0..depth {
            let stride = if at == 0 && (stage > 0 || strides_first_stage) { 2 } else { 1 };
            let narrow = outputs / 4;
            let [first, second] = if strides_in_bottleneck { [stride, 1] } else { [1, stride] };
            let filters = match has_bottlenecks {
                true => vec![[width, narrow, 1, first], [narrow, narrow, 3, second], [narrow, outputs, 1, 1]],
                false => vec![[width, outputs, 3, stride], [outputs, outputs, 3, 1]],
            };
            let shortcut = (width != outputs || stride != 1).then_some([width, outputs, 1, stride]);
            x = block(&base.at("encoder.stages").at(stage).at("layers").at(at), &x, &filters, shortcut, activation)?;
            width = outputs;
        }
    }
    if net.head == Head::None {
        net.output(STATES, &x, &[&BATCH, &width, &"output_height", &"output_width"]);
        return Ok(());
    }
    let pooled = base.at("pooler").op("GlobalAveragePool", &[&x]);
    root.at("classifier.1").give_classes(&root.at("classifier.0").op("Flatten", &[&pooled]), width)
}

fn block(
    block: &Module,
    x: &str,
    filters: &[Filter],
    shortcut: Option<Filter>,
    activation: Activation,
) -> Result<Value> {
    let mut change = x.to_string();
    for (at, &filter) in filters.iter().enumerate() {
        // In Transformers the config's activation is only that at the block's end.
        let inner = if at + 1 < filters.len() { Activation::Relu } else { Activation::Identity };
        change = convolution(&block.at("layer").at(at), &change, filter, inner)?;
    }
    let kept =
        shortcut.map_or(Ok(x.into()), |filter| convolution(&block.at("shortcut"), x, filter, Activation::Identity))?;
    Ok(block.activate(&block.sum(&change, &kept), activation))
}

/// With its batch norm.
fn convolution(
    module: &Module,
    x: &str,
    [inputs, outputs, size, stride]: Filter,
    activation: Activation,
) -> Result<Value> {
    let x = module.at("convolution").convolve(x, &[outputs, inputs, size, size], &[stride; 2], size / 2, false)?;
    let norm = module.at("normalization");
    let mut node = Node::new("BatchNormalization", &[&x], &[]).with("epsilon", 1e-5_f32);
    for name in ["weight", "bias", "running_mean", "running_var"] {
        node.inputs.push(norm.weight(name, &[outputs])?);
    }
    Ok(module.activate(&norm.node(node), activation))
}
