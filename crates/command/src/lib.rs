//! All of the command that needs no operating system: what its flags mean, which files they name, whether an outcome
//! passes, and how it reads. It measures nothing. `cli/` does the rest, in Node.

pub mod cache;
mod document;
mod evidence;
mod exit;
mod flags;
mod gates;
mod invocation;
mod own_ort;
mod remedies;
mod render;
mod resolve_files;

pub use document::{Colours, visible};
pub use exit::{Answer, Exit, Printed};
pub use invocation::{Action, Invocation, Plan};
pub use resolve_files::{Disk, Found, ResolvedFiles};
