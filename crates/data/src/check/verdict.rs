//! Weighs an engine's outputs against one reference, or two.

use contract::format;
use contract::reports::{Check, CheckStatus, Difference, Party, Warning};
use contract::settings::EngineKind;
use tensor::Tensors;

use super::{Spread, against, nan_count, unchecked};

/// What one reference gave for a build.
#[derive(Clone, Debug, Default)]
pub struct ReferenceRun {
    pub outputs: Tensors,
    pub tolerance: f64,
    pub build_error: Option<Difference>,
}

/// All that is known of one run. A reference that gave nothing has the reason why.
pub struct OutputCheck<'a> {
    pub outputs: &'a Tensors,
    pub engine: EngineKind,
    /// Whether the engine ran as a reference does, so that its own reference could not have disagreed with it.
    pub is_plain: bool,
    /// Why 32 bits may not be enough, if they may not.
    pub narrowing: Option<String>,
    pub rten: Result<&'a ReferenceRun, &'a str>,
    /// `None` until it is asked.
    pub onnxruntime: Option<Result<&'a ReferenceRun, &'a str>>,
    /// Of ONNX Runtime, once the three have been found to differ.
    pub spread: Option<Spread>,
}

pub struct Verdict {
    pub check: Check,
    pub warning: Option<Warning>,
}

const FIRST: EngineKind = EngineKind::Rten;
const SECOND: EngineKind = EngineKind::Onnxruntime;

impl OutputCheck<'_> {
    /// Whether rten's word alone is not enough.
    pub fn needs_second_reference(&self) -> bool {
        let Ok(first) = self.rten else { return true };
        self.narrowing.is_some()
            || nan_count(&first.outputs) > 0
            || self.compared_with(FIRST, first).status == CheckStatus::Failed
    }

    pub fn verdict(&self) -> Verdict {
        match (self.rten, self.onnxruntime) {
            (first, Some(Ok(second))) if let Some(check) = self.allowing_for_rounding(first.ok(), second) => {
                check.into()
            }
            (Ok(first), Some(Ok(second))) => self.of_three(first, second),
            (Err(_), Some(Ok(second))) => self.compared_with(SECOND, second).into(),
            (Ok(first), None) => self.compared_with(FIRST, first).into(),
            (Ok(first), Some(Err(why))) => self.without_second(first, why),
            (Err(first), second) => {
                let second = second.and_then(Result::err).map(|why| format!(", and ONNX Runtime is none ({why})"));
                let reason = format!("There is no reference, since {first}{}.", second.unwrap_or_default());
                unchecked(self.outputs, reason).into()
            }
        }
    }

    fn compared_with(&self, reference: EngineKind, reference_run: &ReferenceRun) -> Check {
        let mut check = Check {
            reference: Some(reference),
            ..against(self.outputs, &reference_run.outputs, reference_run.tolerance)
        };
        if self.is_plain && reference == self.engine && check.status == CheckStatus::Passed {
            let next = if reference == FIRST { ", or ONNX Runtime as the reference," } else { "" };
            let reason = format!(
                "{reference} with its optimizer off is the reference itself. Use O1 or higher with that on{next} for a check."
            );
            check = unchecked(self.outputs, reason);
        }
        Check { build_error: reference_run.build_error.clone(), ..check }
    }

    /// Where rounding explains every difference, no engine is the odd one out.
    fn allowing_for_rounding(&self, first: Option<&ReferenceRun>, second: &ReferenceRun) -> Option<Check> {
        let spread = self.spread.as_ref()?;
        let mut others = [self.outputs].into_iter().chain(first.map(|first| &first.outputs));
        others.all(|outputs| spread.explains(outputs, &second.outputs, second.tolerance)).then_some(())?;
        let by_second = self.compared_with(SECOND, second);
        let by_first = first.map(|first| self.compared_with(FIRST, first));
        let unsure = Check { status: CheckStatus::Unchecked, reason: Some(spread.reason()), ..by_second.clone() };
        Some(
            [by_second].into_iter().chain(by_first).find(|check| check.status == CheckStatus::Passed).unwrap_or(unsure),
        )
    }

    fn without_second(&self, first: &ReferenceRun, why: &str) -> Verdict {
        let check = self.compared_with(FIRST, first);
        match self.narrowing.as_ref().filter(|_| self.engine != SECOND) {
            Some(narrowing) if check.status != CheckStatus::Failed => {
                let reason = format!("{narrowing}, and ONNX Runtime could not tell whether that matters ({why}).");
                Check { build_error: check.build_error, ..unchecked(self.outputs, reason) }.into()
            }
            _ => Verdict { check, warning: Some(Warning::NoSecondReference(why.into())) },
        }
    }

    fn of_three(&self, first: &ReferenceRun, second: &ReferenceRun) -> Verdict {
        let by_first = self.compared_with(FIRST, first);
        let by_second = self.compared_with(SECOND, second);
        let between = against(&first.outputs, &second.outputs, first.tolerance.max(second.tolerance));
        let agrees_with_first = against(self.outputs, &first.outputs, first.tolerance).failure().is_none();
        let Some(gap) = between.failure() else {
            return match by_second.failure() {
                Some(reason) if !agrees_with_first => {
                    let reason = format!(
                        "{reason} The two references agree, so this run of {} is the odd one out.",
                        self.engine
                    );
                    Check { reason: Some(reason), odd_one_out: Some(Party::Timed), ..by_second }.into()
                }
                _ if by_second.status != CheckStatus::Passed && by_first.status == CheckStatus::Passed => {
                    by_first.into()
                }
                _ => by_second.into(),
            };
        };
        let cause = self.narrowing.as_ref().map(|narrowing| format!(" {narrowing}.")).unwrap_or_default();
        let stands = |check: Check, odd: Party, name: EngineKind| Verdict {
            check: Check { odd_one_out: Some(odd), ..check },
            warning: Some(Warning::ReferencesDisagree(format!(
                "Of the two references, {name} is the odd one out. {gap}{cause}"
            ))),
        };
        // wonnx's constants come from rten, and it is as narrow, so there the two agree for one cause.
        let shares_rtens_fault =
            self.engine == FIRST || self.narrowing.is_some() || nan_count(self.outputs) > nan_count(&second.outputs);
        match (by_second.failure(), agrees_with_first) {
            (None, true) if by_second.status != CheckStatus::Passed => by_first.into(),
            (None, true) => by_second.into(),
            (None, false) => stands(by_second, Party::Rten, FIRST),
            (Some(_), true) if !shares_rtens_fault => stands(by_first, Party::Onnxruntime, SECOND),
            (Some(reason), true) => {
                let reason = format!("{reason} rten is the odd one out, with its optimizer off too.{cause}");
                Check { reason: Some(reason), odd_one_out: Some(Party::Rten), ..by_second }.into()
            }
            (Some(reason), false) => {
                let apart = between.engine_error.as_ref().map_or(0.0, |error| error.relative_error);
                let reason = format!(
                    "{reason} No two of the three agree: the references are {} apart.{cause}",
                    format::number(apart)
                );
                Check { reason: Some(reason), ..by_second }.into()
            }
        }
    }
}

impl From<Check> for Verdict {
    fn from(check: Check) -> Self {
        Self { check, warning: None }
    }
}
