//! Which of the examples that the lab has sent a build learns from.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::settings::BuildOptions;

use crate::calibration::{CalibrationData, Learnt};
use crate::rounding::RoundingData;
use crate::subject::Subject;

#[derive(Clone, Default)]
pub struct Calibration {
    pub data: Option<Rc<CalibrationData>>,
    pub rounding: Option<Rc<RoundingData>>,
}

impl Calibration {
    /// What a build of `export` depends on.
    pub fn used_by(&self, export: &BuildOptions) -> Self {
        Self {
            data: self.data.clone().filter(|_| export.precision().row().needs_examples),
            rounding: self.rounding.clone().filter(|_| export.has_calibrated_rounding()),
        }
    }

    /// Of the whole model, which serves its modules too.
    pub async fn learn(&self, subject: &Rc<Subject>, export: &BuildOptions) -> Result<Learnt, Failure> {
        let Self { data, rounding } = self.used_by(export);
        match (rounding, data) {
            (Some(rounding), data) => rounding.learnt(subject, export, data).await,
            (None, Some(data)) => Ok(Learnt { tuning: data.tuning(subject, export).await?, codebook: None }),
            (None, None) => Ok(Learnt::default()),
        }
    }
}
