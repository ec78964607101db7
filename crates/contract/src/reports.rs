//! What a job finds. Its JSON is a stored format: add fields with defaults, and never rename or remove one.

pub mod cache;
mod check;
mod converted;
mod gates;
mod inputs;
mod modules;
mod operators;
mod outcome;
mod quality;
mod ranking;
mod remedy;
mod report;
pub mod simulate;
mod split;
mod steps;
mod summary;
mod sweep;
mod warnings;
mod workloads;

pub use check::*;
pub use converted::*;
pub use gates::*;
pub use inputs::*;
pub use modules::*;
pub use operators::*;
pub use outcome::*;
pub use quality::*;
pub use ranking::*;
pub use remedy::*;
pub use report::*;
pub use split::*;
pub use steps::*;
pub use summary::*;
pub use sweep::*;
pub use warnings::*;
pub use workloads::*;
