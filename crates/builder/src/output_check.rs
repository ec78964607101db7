//! The check of what an engine gave for one build. It asks the second reference when it is told to, and where the first
//! leaves a doubt.

use contract::protocol::builder::{CheckOutputs, Checked};
use contract::reports::{CheckStatus, Warning};
use contract::settings::{Arithmetic, EngineKind, Reference};
use data::check::{self, OutputCheck, ReferenceRun, Spread, Verdict};
use model::trace::Trace;
use model::{export, precision};
use tensor::Tensors;

use crate::references::References;
use crate::subject::Subject;
use crate::verdicts::{Verdicts, run_key};

pub struct Checker<'a> {
    pub subject: &'a Subject,
    /// Of the standard build.
    pub references: References<'a>,
    pub engine: EngineKind,
    /// Whether our shaders compute it in fp16.
    pub is_in_fp16: bool,
    pub request: &'a CheckOutputs,
    pub verdicts: &'a Verdicts,
}

impl Checker<'_> {
    pub async fn check(&self, outputs: &Tensors) -> Checked {
        let subject = self.subject;
        let engine = self.engine;
        let run = engine.row().is_reference.then(|| run_key(&subject.feeds, outputs, self.request.is_plain));
        if let Some(known) = run.as_ref().and_then(|run| self.verdicts.get(run)) {
            return known;
        }
        let trace = self.references.on_rten().await;
        let first = match trace {
            Ok(trace) => {
                let source = References::of_source(subject).on_rten().await.as_ref().ok();
                Ok(self.reference_run(EngineKind::Rten, &trace.outputs, source.map(|source| &source.outputs)))
            }
            Err(why) => Err(why.to_string()),
        };
        let narrowing = self.narrowing(trace.as_deref().ok()).await;
        let is_plain = self.request.is_plain;
        let rten = first.as_ref().map_err(String::as_str);
        let mut output_check =
            OutputCheck { outputs, engine, is_plain, narrowing, rten, onnxruntime: None, spread: None };
        let is_asked = self.request.reference == Reference::Onnxruntime || output_check.needs_second_reference();
        let second = if is_asked { Some(self.second_reference_run().await) } else { None };
        output_check.onnxruntime = second.as_ref().map(|second| second.as_ref().map_err(String::as_str));

        let Verdict { mut check, mut warning } = output_check.verdict();
        let differ = check.status == CheckStatus::Failed || check.odd_one_out.is_some();
        // 32 bits in place of 64 are no right engine's rounding.
        if let (Some(Ok(second)), true, None) = (&second, differ, &output_check.narrowing) {
            output_check.spread = self.spread(&second.outputs).await;
            Verdict { check, warning } = output_check.verdict();
        }
        let overflow = trace.as_deref().ok().and_then(overflow_warning);
        let warnings = [warning, overflow, check.large_loss().map(Warning::LargeBuildError)];
        let warnings = warnings.into_iter().flatten().map(Into::into).collect();
        let awaits_second_reference = run.is_some() && second.is_none() && self.request.reference == Reference::Auto;
        let checked = Checked { check, warnings, awaits_second_reference, ..Checked::default() };
        let kept = run.filter(|_| matches!(second, Some(Ok(_)))).map(|run| self.verdicts.keep(run, checked.clone()));
        Checked { is_newly_kept: kept.is_some(), ..checked }
    }

    /// `outputs` come from the engine's own draws, and `of_seeded` from the fixed ones that the references get.
    pub async fn check_random(&self, outputs: &Tensors, of_seeded: Option<&Tensors>) -> Checked {
        let Some(of_seeded) = of_seeded else {
            let reason = "The model is random, and this engine did not run it with fixed draws.";
            return Checked { check: check::unchecked(outputs, reason), ..Checked::default() };
        };
        let mut checked = self.check(of_seeded).await;
        let check = &mut checked.check;
        let nan_count = check::nan_count(outputs);
        if nan_count > 0 && check.nan_count == 0 && check.status == CheckStatus::Passed {
            check.status = CheckStatus::Failed;
            check.reason = Some("With the engine's own draws the outputs hold NaN, and with fixed draws none.".into());
        }
        check.same_draws = true;
        check.nan_count = nan_count;
        checked
    }

    /// Folding is done on rten, so a build may have lost what made its source too wide.
    async fn narrowing(&self, built: Option<&Trace>) -> Option<String> {
        let source = self.subject.trace().await.ok();
        let traces = [built, source.as_deref()].into_iter().flatten();
        traces.filter_map(|trace| trace.narrowing.as_ref()).map(ToString::to_string).next()
    }

    async fn second_reference_run(&self) -> Result<ReferenceRun, String> {
        let subject = self.subject;
        let is_unchanged = subject.is_unchanged(&self.references.cache.model);
        let references = if is_unchanged { References::of_source(subject) } else { self.references };
        let outputs = references.on_onnxruntime().await.as_ref()?;
        let source = References::of_source(subject).on_onnxruntime().await.as_ref().ok();
        Ok(self.reference_run(EngineKind::unlowered(), outputs, source))
    }

    async fn spread(&self, outputs: &Tensors) -> Option<Spread> {
        let moved = check::difference(self.references.nudged().await.as_ref()?, outputs);
        let sizes_vary = self.subject.trace().await.is_ok_and(|trace| !trace.inputs_that_decide_work().is_empty());
        Some(Spread { moved, sizes_vary })
    }

    fn reference_run(&self, reference: EngineKind, outputs: &Tensors, source: Option<&Tensors>) -> ReferenceRun {
        let build_error = source.map(|source| check::difference(outputs, source));
        let noise = build_error.as_ref().map_or(0.0, |error| error.relative_error);
        let tolerance = check::tolerance(self.coarsest_arithmetic(reference), noise);
        ReferenceRun { outputs: outputs.clone(), tolerance, build_error }
    }

    /// Rounding an activation turns a last-bit difference into a whole step, so such builds get a wider limit.
    fn coarsest_arithmetic(&self, reference: EngineKind) -> Arithmetic {
        let standard = &self.references.cache.model;
        let has_half_outputs =
            standard.graph.outputs.iter().any(|output| output.dtype.is_float() && output.dtype.bits() == 16);
        let keeps_fp16 = self.is_in_fp16 || self.engine.row().keeps_fp16 || reference.row().keeps_fp16;
        if precision::rounds_activations(standard) {
            Arithmetic::Int8
        } else if has_half_outputs || (keeps_fp16 && precision::computes_in_fp16(standard)) {
            Arithmetic::Fp16
        } else {
            Arithmetic::Fp32
        }
    }
}

fn overflow_warning(built: &Trace) -> Option<Warning> {
    let overflows = export::fp16_overflows(built);
    let (name, largest) = overflows.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Warning::Fp16Overflow { count: overflows.len(), value: name.clone(), largest: *largest })
}
