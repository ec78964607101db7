//! One program for all of these tests, since each takes seconds to link.

mod attribution;
mod errors;
mod export;
mod export_opset;
mod half;
mod inner_shapes;
mod kernels;
mod lower_forms;
mod lower_limits;
mod lower_support;
mod lower_tuned;
mod lower_zoo;
mod modules;
mod operators;
mod provenance;
mod quantise;
mod segments;
mod stand_in;
mod support;
mod trace;
