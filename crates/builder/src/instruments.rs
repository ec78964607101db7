//! Builds that are made to look inside another: one whose kernels can be timed, and one that shows its inner values.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::builder::{Attribute, Tap};
use contract::protocol::{Failure, NoTrace, Traced};
use contract::reports::{Baseline, Divergence, OperatorTime};
use contract::settings::Profiler;
use model::attribution::{self, Counting, Marked, Traces};
use model::lower::segments::Segmented;
use model::modules::Roster;
use model::rewrite::PassLog;
use model::taps::{self, Taps};
use model::trace::Trace;
use runner::EngineError;
use runner::plan::Kind;
use runner::profile::{Kernel, Step};
use tensor::{Tensor, Tensors};

use crate::build::Build;
use crate::calibration::CalibrationData;
use crate::{divergence, needed};

pub enum Instrument {
    Marks { marked: Marked, trace: Option<Rc<Trace>>, steps: Vec<Step> },
    Taps { taps: Taps, against: Baseline, expected: Tensors },
}

impl Instrument {
    pub fn steps(&self) -> &[Step] {
        if let Self::Marks { steps, .. } = self { steps } else { &[] }
    }
}

impl Build {
    pub async fn marked(&self, calibration: Option<&CalibrationData>) -> Result<Self, Failure> {
        let subject = &self.subject;
        let profiler = self.spec.engine.row().profiler;
        let mut standard = self.with_origins(calibration).await?;
        let trace = match subject.trace().await.ok() {
            Some(_) if !subject.is_unchanged(&standard) => {
                subject.trace_keeping(&standard, &[], None).await.ok().map(Rc::new)
            }
            of_source => of_source,
        };
        // An `If` would be one step, and a merged decoder is little else.
        trace
            .iter()
            .filter(|_| profiler == Profiler::Stepping)
            .for_each(|trace| trace.inline_branches(&mut standard.graph));
        let marked = Marked::of(standard);
        let mut steps = Vec::new();
        let mut once_lowered = |lowered: &mut Segmented| {
            for (at, segment) in lowered.segments.iter_mut().enumerate() {
                attribution::name_by_marks(&mut segment.model.graph);
                // The GPU names its own.
                if segment.kind != Kind::Wonnx {
                    steps.extend(attribution::steps(&segment.model.graph, at, trace.as_deref()));
                }
            }
        };
        let mut build =
            Self::of_standard(subject, &self.spec, marked.model.clone(), PassLog::default(), &mut once_lowered).await?;
        build.instrument = Some(Instrument::Marks { marked, trace, steps });
        Ok(build)
    }

    pub async fn attribute(&self, kernels: &[Kernel], call: &Attribute) -> Result<Vec<OperatorTime>, Failure> {
        let Some(Instrument::Marks { marked, trace, .. }) = &self.instrument else { return needed(None) };
        let source = self.subject.trace().await.ok();
        let roster = Roster::of(&self.subject.model);
        let traces = Traces { source: source.as_deref(), built: trace.as_deref() };
        Ok(marked.operators(
            kernels,
            &roster,
            traces,
            Counting { clock_step_ms: call.clock_step_ms, keeps_fp16: call.keeps_fp16 },
        ))
    }

    pub async fn tapped(
        &self,
        &Tap { against, reference, .. }: &Tap,
        calibration: Option<&CalibrationData>,
    ) -> Result<Self, Failure> {
        let subject = &self.subject;
        let untraced = |why: NoTrace| Failure::NeedsTrace(Traced::InnerValues, why);
        let mut standard = self.with_origins(calibration).await?;
        let of_source = subject.trace().await.map_err(untraced)?;
        let first_nan = OnceCell::new();
        let observe = |name: &str, value: &Tensor| {
            if first_nan.get().is_none() && divergence::has_nan(value) {
                first_nan.get_or_init(|| name.to_string());
            }
        };
        let trace = subject.trace_keeping(&standard, &[], Some(&observe)).await.map_err(untraced)?;
        trace.inline_branches(&mut standard.graph);
        let must = first_nan.get().map(String::as_str);
        let taps = taps::add(&mut standard, &trace, (&subject.model, &of_source), against, must);
        let names = Vec::from_iter(taps.taps.iter().map(|tap| tap.counterpart.clone()));
        let expected = match (against, reference.filter(|engine| !engine.row().is_reference)) {
            (Baseline::Source, _) => subject.trace_keeping(&subject.model, &names, None).await.map_err(untraced)?.kept,
            (_, None) => subject.trace_keeping(&standard, &names, None).await.map_err(untraced)?.kept,
            (_, Some(engine)) => {
                let failed = |error: EngineError| Failure::Engine(engine, error);
                subject.evaluators.second.run(&standard, &subject.feeds).await.map_err(failed)?
            }
        };
        let mut build = Self::of_standard(subject, &self.spec, standard, PassLog::default(), &mut |_| {}).await?;
        build.instrument = Some(Instrument::Taps { taps, against, expected });
        Ok(build)
    }

    pub fn diverge(&self, outputs: Tensors, limit: f64) -> Result<Divergence, Failure> {
        let Some(Instrument::Taps { taps, against, expected }) = &self.instrument else { return needed(None) };
        Ok(Divergence { against: *against, ..divergence::find(taps, &self.unwired(outputs)?, expected, limit) })
    }
}
