//! The lab takes a job and returns its outcome, with [`Event`]s on the way. It holds every job's policy, and reaches
//! workers, storage and the clock through a [`host::Host`]. To cancel a job, drop its future. Its workers end with it.
//!
//! A module imports only those before it: `host`, `source`, `parts`, `workload`, `trial`, `analysis`, `job`, `outcome`,
//! `artifact`, `state`.

mod analysis;
mod artifact;
pub mod host;
mod job;
mod outcome;
mod parts;
mod source;
pub mod state;
mod trial;
mod workload;

pub use analysis::Drawing;
pub use artifact::{Export, Unavailable, export};
pub use host::{Budgets, Event, Lab, Reader};
pub use job::cell_count;
pub use outcome::Finished;
pub use parts::suited;
pub use source::{Address, Examples, LocalFile, Model, NotOpened, Repo, Subject, Survey, Unfetched};
pub use trial::RunFiles;
pub use workload::Reviewed;
