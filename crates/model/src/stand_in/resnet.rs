//! ResNet's layers, with batch normalisation folded into the convolutions as exporters leave it.

use contract::reports::simulate::Residual;

use super::net::Net;
use crate::graph::Node;

impl Net {
    pub fn resnet(&mut self, image: [usize; 4], stem: Option<usize>, blocks: &[Residual], classes: usize) -> String {
        let mut x = self.input("pixel_values", &image);
        let mut channels = image[1];
        if let Some(stem) = stem {
            let features = self.conv_relu(&x, [stem, channels], 7, 2);
            let pool = Node::new("MaxPool", &[&features], &[]).with("kernel_shape", vec![3_i64; 2]);
            x = self.node(pool.with("strides", vec![2_i64; 2]).with("pads", vec![1_i64; 4]));
            channels = stem;
        }
        for &block in blocks {
            x = self.residual(&x, channels, block);
            channels = block.channels;
        }
        if classes == 0 {
            return x;
        }
        let pooled = self.op("GlobalAveragePool", &[&x]);
        let flat = self.node(Node::new("Flatten", &[&pooled], &[]).with("axis", 1));
        let weight = self.random(&[classes, channels], channels);
        let bias = self.random(&[classes], 100);
        self.node(Node::new("Gemm", &[&flat, &weight, &bias], &[]).with("transB", 1))
    }

    fn residual(&mut self, x: &str, inputs: usize, Residual { channels, stride, bottleneck }: Residual) -> String {
        let branch = match bottleneck {
            Some(inner) => {
                let narrow = self.conv_relu(x, [inner, inputs], 1, 1);
                let mixed = self.conv_relu(&narrow, [inner, inner], 3, stride);
                self.conv(&mixed, &[channels, inner, 1, 1], 1, 0)
            }
            None => {
                let mixed = self.conv_relu(x, [channels, inputs], 3, stride);
                self.conv(&mixed, &[channels, channels, 3, 3], 1, 1)
            }
        };
        let same_shape = inputs == channels && stride == 1;
        let shortcut = if same_shape { x.into() } else { self.conv(x, &[channels, inputs, 1, 1], stride, 0) };
        let sum = self.op("Add", &[&branch, &shortcut]);
        self.op("Relu", &[&sum])
    }

    fn conv_relu(&mut self, x: &str, [outputs, inputs]: [usize; 2], size: usize, stride: usize) -> String {
        let features = self.conv(x, &[outputs, inputs, size, size], stride, size / 2);
        self.op("Relu", &[&features])
    }
}
