//! All of the command that needs no operating system: what its flags mean, which files they name, whether an outcome
//! passes, and how it reads. It measures nothing. `cli/` does the rest, in Node.

pub mod cache;
mod concluding;
mod describing;
mod document;
mod flags;
mod gates;
mod glossary;
mod invocation;
mod ordering;

pub use concluding::{Answer, Exit, Printed};
pub use document::{Colours, visible};
pub use invocation::{Action, Invocation, Plan};
pub use ordering::{Disk, Found, Offer};
