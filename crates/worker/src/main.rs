//! The web worker that builds models, and times them on rten or ONNX Runtime. One instance does one of those jobs.

#[cfg(feature = "full")]
mod building;
#[cfg(feature = "full")]
mod onnxruntime;
#[cfg(feature = "full")]
mod reading;
mod rten;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

fn main() {}
