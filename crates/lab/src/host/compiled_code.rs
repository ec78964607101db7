//! When an engine's code is fully optimised. A browser shares that code between workers, and may drop it with the last one.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use contract::settings::{EngineKind, Ort};

use super::{Host, Placement};

/// To be held for as long as a worker that runs this code.
pub(crate) struct CompiledCode {
    engine: EngineKind,
    ort: Ort,
    pub optimised_at_ms: f64,
}

#[derive(Default)]
pub(super) struct CodeInUse(RefCell<Vec<Weak<CompiledCode>>>);

impl CodeInUse {
    /// For a worker that has just made its first run. One that `is_cold` shares no code.
    pub fn of(&self, host: &dyn Host, Placement { engine, ort, .. }: Placement, is_cold: bool) -> Rc<CompiledCode> {
        let fresh = Rc::new(CompiledCode { engine, ort, optimised_at_ms: host.now() + host.compile_ms(engine) });
        if is_cold {
            return fresh;
        }
        let mut all = self.0.borrow_mut();
        let shared = all.iter().filter_map(Weak::upgrade).find(|code| (code.engine, code.ort) == (engine, ort));
        shared.unwrap_or_else(|| {
            all.push(Rc::downgrade(&fresh));
            fresh
        })
    }
}
