//! The Hugging Face Hub: ids, listings and refusals.

mod address;
mod location;

pub use address::{DEFAULT_HUB, Hub, RELAY, Token};
pub use location::{Location, LocationError, Repo};
