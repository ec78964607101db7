//! A model's modules: their tree, choosing among them, and their times.

mod result;
mod select;
mod tree;

pub use result::ModuleResult;
pub use select::{EVERYTHING, NoMatch};
pub use tree::{Module, ModuleTree, Naming, OWN, Operator, operators_label};

/// Cut out like a module's path, this gives a model that does next to nothing. Its time is the cost of any run.
pub const FLOOR: &str = "/floor";

/// Why an idle module has no time.
pub const NOTHING_TO_TIME: &str = "Nothing to time: none of its nodes works on these inputs' values.";
