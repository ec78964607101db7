//! The rules of a page that lasts through many models and jobs: which model Run measures, which settings it gets, and
//! whether a result still holds.

mod changes;
mod inheritance;
mod loading;

pub use changes::changes_since;
pub use inheritance::Inheritance;
pub use loading::{Action, Effect, Loading};
