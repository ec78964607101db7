//! Chooses the inputs' sizes. Where the model fails at the default ones, it looks for sizes that work.

use std::rc::Rc;

use contract::protocol::builder::{Bind, Bound};
use contract::protocol::{Failure, NoTrace, UserError};
use contract::reports::{AxisRole, Fill, InputPlan, Shapes, Warning, Work};
use contract::settings::InputSettings;
use data::inputs::{self, Trial};
use model::file::limits;
use model::trace::FallbackEngine;
use model::{cost, modules};
use tensor::Tensors;

use crate::sizes;
use crate::source::Source;
use crate::subject::{Engines, Subject};

#[derive(Debug, thiserror::Error)]
#[error("The inputs are {0}. Lower the batch or an axis.")]
struct LargeInputs(limits::OverLimit);

impl UserError for LargeInputs {}

/// Makes the inputs, and traces the source on them.
pub async fn bind(
    source: &Rc<Source>,
    bind: &Bind,
    arrays: Option<Tensors>,
    fallback: &Rc<dyn FallbackEngine>,
) -> Result<(Subject, Bound), Failure> {
    let engines = Engines { rten_crash: bind.trace_crash.clone(), fallback: fallback.clone() };
    let (subject, plan, mut warnings) = choose(source, bind, arrays, &engines).await?;
    warnings.extend(bind.trace_crash.clone().map(Warning::NoTrace));
    let others = source.model.graph.outputs.iter().filter(|output| !output.is_tensor());
    let unread: Vec<String> = others.map(|output| output.name.clone()).collect();
    warnings.extend((!unread.is_empty()).then_some(Warning::UnreadOutputs(unread)));
    let trace = subject.trace().await.ok();
    let mut deciding = trace.as_ref().map(|trace| trace.inputs_that_decide_work()).unwrap_or_default();
    // The user's own values are realistic ones.
    deciding.retain(|name| plan.inputs.iter().any(|input| input.name == *name && input.fill != Fill::Brought));
    if !deciding.is_empty() {
        warnings.push(Warning::ValuesDecideWork(deciding));
    }
    let work = trace.as_deref().map(|trace| Work {
        flops: cost::total_flops(trace),
        flops_by_operator: cost::flops_by_operator(trace).into_iter().collect(),
    });
    let tree = modules::tree(&source.model, trace.as_deref());
    let warnings = warnings.into_iter().map(Into::into).collect();
    Ok((subject, Bound { plan, is_traced: trace.is_some(), work: work.unwrap_or_default(), tree, warnings }))
}

async fn choose(
    source: &Rc<Source>,
    Bind { settings, hints, .. }: &Bind,
    arrays: Option<Tensors>,
    engines: &Engines,
) -> Result<(Subject, InputPlan, Vec<Warning>), Failure> {
    let ports = &data::hints::added(&source.summary.inputs, hints);
    let supplied =
        arrays.map(|arrays| inputs::fit(arrays, ports)).transpose().map_err(Failure::refused)?.unwrap_or_default();
    let attempt = |trial: Option<Trial>| {
        let plan = inputs::plan(ports, settings, &supplied.shapes(), trial).map_err(Failure::refused)?;
        limits::check_tensor_bytes(inputs::bytes(&plan)).map_err(LargeInputs).map_err(Failure::refused)?;
        Ok::<_, Failure>((Subject::whole(source, inputs::feeds(&plan, &supplied.arrays), engines), plan))
    };
    let (mut subject, mut plan) = attempt(None)?;
    let mut warnings =
        Vec::from_iter((!supplied.unused.is_empty()).then_some(Warning::UnusedArrays(supplied.unused.len())));
    let obstacle = match subject.trace().await {
        Err(NoTrace::FailsOnInputs(obstacle) | NoTrace::TooLarge(obstacle)) => Some(obstacle),
        // rten calls some sizes unsupported, but no size gives it an operator that it lacks.
        Err(NoTrace::Unsupported(obstacle)) if source.summary.rten_obstacles.is_empty() => Some(obstacle),
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        for (tried, found) in
            sizes::trials(&source.model, &plan).into_iter().filter_map(|trial| attempt(Some(trial)).ok())
        {
            if tried.trace().await.is_ok() {
                warnings.push(sizes::warning(&plan, &found, obstacle));
                subject = tried;
                plan = found;
                break;
            }
        }
    }
    if let Err(NoTrace::FailsOnInputs(_)) = subject.trace().await {
        sizes::empty_caches(&plan).map_or(Ok(()), |error| Err(Failure::refused(error)))?;
        let usual = InputSettings { modality: settings.modality, ..InputSettings::default() };
        let works = async |tokens: usize| {
            let trial = Trial { role: AxisRole::Sequence, from: None, to: tokens };
            let Ok(plan) = inputs::plan(ports, &usual, &Shapes::new(), Some(trial)) else {
                return false;
            };
            Subject::whole(source, inputs::feeds(&plan, &Tensors::new()), engines).trace().await.is_ok()
        };
        sizes::too_long(&source.model, &plan, works).await.map_or(Ok(()), |error| Err(Failure::refused(error)))?;
    }
    warnings.extend(Some(plan.guesses()).filter(|guesses| !guesses.is_empty()).map(Warning::GuessedSizes));
    Ok((subject, plan, warnings))
}
