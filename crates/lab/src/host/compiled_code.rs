//! When an engine's code is fully optimised. A browser shares that code between workers, and may drop it with the last one.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use contract::settings::{EngineKind, Ort};

use super::{Host, Placement, ort_build};

/// A JSEP build takes this many times as long to optimise as ONNX Runtime's others, with two models loaded.
const JSEP_COMPILE_FACTOR: f64 = 2.4;

fn is_jsep(host: &dyn Host, Placement { engine, ort, .. }: Placement) -> bool {
    engine == EngineKind::unlowered() && ort_build(host, ort).is_ok_and(|build| build.has_jsep())
}

/// Once a third worker has started on the same JSEP build, Chromium optimises its start-up code too, which takes a core for
/// half a minute.
pub(super) fn needs_own_code(host: &dyn Host, placement: Placement) -> bool {
    is_jsep(host, placement) && host.budgets().waits_for_engine
}

/// For how long after its first run the browser may be optimising the code that runs there.
pub(crate) fn compile_ms(host: &dyn Host, placement: Placement) -> f64 {
    host.compile_ms(placement.engine) * if is_jsep(host, placement) { JSEP_COMPILE_FACTOR } else { 1.0 }
}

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
    pub fn of(&self, host: &dyn Host, placement: Placement, is_cold: bool) -> Rc<CompiledCode> {
        let Placement { engine, ort, .. } = placement;
        let fresh = Rc::new(CompiledCode { engine, ort, optimised_at_ms: host.now() + compile_ms(host, placement) });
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
