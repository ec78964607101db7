//! Builds that are made to look inside another: one whose kernels can be timed, and one that shows its inner values.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::builder::{Attribute, Tap};
use contract::protocol::{Failure, NoTrace, Traced};
use contract::reports::{Baseline, Divergence, OperatorTime};
use contract::settings::Profiler;
use model::attribution::{self, ProfileOptions, TaggedModel, Traces};
use model::lower::segments::Segmented;
use model::modules::{Kept, NodeNames};
use model::rewrite::PassLog;
use model::taps;
use runner::EngineError;
use runner::plan::Kind;
use runner::profile::Kernel;
use tensor::{Tensor, Tensors};

use crate::build::Build;
use crate::divergence;
use crate::instrument::Instrument;
use crate::learning::Calibration;
use crate::request::needed;

pub async fn tagged(build: &Build, calibration: &Calibration) -> Result<Build, Failure> {
    let subject = &build.subject;
    let profiler = build.spec.engine.row().profiler;
    let mut standard = build.with_origins(calibration).await?;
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
    let tagged = TaggedModel::of(standard);
    let mut steps = Vec::new();
    let mut once_lowered = |lowered: &mut Segmented| {
        for (at, segment) in lowered.segments.iter_mut().enumerate() {
            attribution::name_by_tags(&mut segment.model.graph);
            // The GPU names its own.
            if segment.kind != Kind::Wonnx {
                steps.extend(attribution::steps(&segment.model.graph, at, trace.as_deref()));
            }
        }
    };
    let mut copy =
        Build::of_standard(subject, &build.spec, tagged.model.clone(), PassLog::default(), &mut once_lowered).await?;
    copy.instrument = Some(Instrument::Tags { tagged, trace, steps });
    Ok(copy)
}

pub async fn attribute(build: &Build, kernels: &[Kernel], call: &Attribute) -> Result<Vec<OperatorTime>, Failure> {
    let Some(Instrument::Tags { tagged, trace, .. }) = &build.instrument else { return needed(None) };
    let source = build.subject.trace().await.ok();
    let node_names = NodeNames::of(&build.subject.model);
    let traces = Traces { source: source.as_deref(), built: trace.as_deref() };
    Ok(tagged.operators(
        kernels,
        &node_names,
        traces,
        ProfileOptions { clock_step_ms: call.clock_step_ms, keeps_fp16: call.keeps_fp16 },
    ))
}

pub async fn tapped(
    build: &Build,
    &Tap { against, reference, .. }: &Tap,
    calibration: &Calibration,
) -> Result<Build, Failure> {
    let subject = &build.subject;
    let untraced = |why: NoTrace| Failure::NeedsTrace(Traced::InnerValues, why);
    let mut standard = build.with_origins(calibration).await?;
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
    let kept =
        Kept::of(&subject.source.model, build.spec.export.in_effect().keep.as_deref()).map_err(Failure::refused)?;
    let taps = taps::add(&mut standard, &trace, (&subject.model, &of_source), against, must, &kept);
    let names = Vec::from_iter(taps.taps.iter().map(|tap| tap.counterpart.clone()));
    let expected = match (against, reference.filter(|engine| !engine.row().is_reference)) {
        (Baseline::Source, _) => subject.trace_keeping(&subject.model, &names, None).await.map_err(untraced)?.kept,
        (_, None) => subject.trace_keeping(&standard, &names, None).await.map_err(untraced)?.kept,
        (_, Some(engine)) => {
            let failed = |error: EngineError| Failure::Engine(engine, error);
            subject.engines.fallback.run(&standard, &subject.feeds).await.map_err(failed)?
        }
    };
    let mut copy = Build::of_standard(subject, &build.spec, standard, PassLog::default(), &mut |_| {}).await?;
    copy.instrument = Some(Instrument::Taps { taps, against, expected });
    Ok(copy)
}

pub fn diverge(build: &Build, outputs: Tensors, limit: f64) -> Result<Divergence, Failure> {
    let Some(Instrument::Taps { taps, against, expected }) = &build.instrument else { return needed(None) };
    Ok(Divergence { against: *against, ..divergence::find(taps, &build.unwired(outputs)?, expected, limit) })
}
