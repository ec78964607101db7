//! What a build holds that was made to look inside another.

use std::rc::Rc;

use contract::reports::Baseline;
use model::attribution::TaggedModel;
use model::taps::Taps;
use model::trace::Trace;
use runner::profile::Step;
use tensor::Tensors;

pub enum Instrument {
    Tags { tagged: TaggedModel, trace: Option<Rc<Trace>>, steps: Vec<Step> },
    Taps { taps: Taps, against: Baseline, expected: Tensors },
}

impl Instrument {
    pub fn steps(&self) -> &[Step] {
        if let Self::Tags { steps, .. } = self { steps } else { &[] }
    }
}
