//! The export config: what turns the source into the standard file that the user can download.

pub mod opset;
