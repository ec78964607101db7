//! What families are built from. Each block is a method of [`Module`](crate::net::Module), or takes one.
//!
//! The forms are those that ONNX Runtime's optimizer and our own O2 fuse, so change one only together with its matcher.

mod activation;
mod attention;
mod cache;
mod heads;
mod images;
mod layers;
mod masks;
mod ops;
mod pooling;
mod relative_bias;
mod rotary;

pub use activation::Activation;
pub use attention::{Heads, Projections};
pub use cache::{CrossAttention, Decoding};
pub use heads::{BATCH, LOGITS, SEQUENCE, STATES};
pub use images::Patches;
pub use layers::Norm;
pub use masks::Places;
pub use relative_bias::Buckets;
pub use rotary::{Frequencies, Rotation};
