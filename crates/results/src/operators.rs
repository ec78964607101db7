//! A report's operators as tables, findings and files for other tools.

mod export;
mod findings;
mod pairing;
mod rows;
#[cfg(test)]
mod tests;

pub use export::{to_csv, to_trace};
pub use findings::{effect_of_keeping, findings, method, starts, sum_line};
pub use pairing::{Pairing, caveat, profile_line};
pub use rows::{Column, by_type, sorted};
