//! What is measured: the whole model or one module of it, with its inputs.

use std::cell::OnceCell;
use std::rc::Rc;

use call::Crash;
use contract::building::{Bind, Bound, Target};
use contract::config::InputSettings;
use contract::engines::Lowering;
use contract::failure::{Failure, NoTrace, Traced};
use contract::inputs::{Role, Shapes};
use contract::report::Work;
use contract::spec::{Binding, BuildSpec};
use contract::summary::Port;
use contract::warnings::Warning;
use data::inputs::{self, Trial};
use model::file::limits;
use model::graph::Model;
use model::modules::{self, Cut, Cutter};
use model::trace::{Cause, Trace, TraceError, TraceOptions, trace};
use model::{cost, lower};
use tensor::{Tensors, element_count};

use crate::sizes;
use crate::source::Source;

pub struct Subject {
    pub source: Rc<Source>,
    pub model: Model,
    pub feeds: Tensors,
    binding: Binding,
    /// With one, nothing is run on rten.
    trace_crash: Option<Crash>,
    trace: OnceCell<Result<Rc<Trace>, NoTrace>>,
}

#[derive(Debug, thiserror::Error)]
#[error("The inputs are {0}. Lower the batch or an axis.")]
struct LargeInputs(limits::OverLimit);

impl Subject {
    /// Makes the inputs. Where the model fails at the default sizes, it looks for sizes that work.
    pub fn bind(
        source: &Rc<Source>,
        Bind { settings, trace_crash }: &Bind,
        arrays: Option<Tensors>,
    ) -> Result<(Self, Bound), Failure> {
        let ports = &source.summary.inputs;
        let brought =
            arrays.map(|arrays| inputs::fit(arrays, ports)).transpose().map_err(Failure::refused)?.unwrap_or_default();
        let attempt = |trial: Trial| {
            let plan = inputs::plan(ports, settings, &brought.shapes(), trial).map_err(Failure::refused)?;
            let bytes = plan
                .inputs
                .iter()
                .fold(0u64, |sum, input| sum.saturating_add(input.dtype.bytes_for(element_count(&input.shape))));
            limits::check_tensor_bytes(bytes).map_err(LargeInputs).map_err(Failure::refused)?;
            Ok::<_, Failure>((Self::whole(source, inputs::feeds(&plan, &brought.arrays), trace_crash.clone()), plan))
        };
        let (mut subject, mut plan) = attempt(None)?;
        let mut warnings = Vec::from_iter(trace_crash.clone().map(Warning::NoTrace));
        warnings.extend((!brought.unused.is_empty()).then(|| Warning::UnusedArrays(brought.unused.clone())));
        if let Err(NoTrace::Unsupported(obstacle) | NoTrace::FailsOnInputs(obstacle) | NoTrace::TooLarge(obstacle)) =
            subject.trace()
            && source.summary.rten_obstacles.is_empty()
        {
            let tried = sizes::trials(&source.model, &plan).into_iter().filter_map(|trial| attempt(trial).ok());
            if let Some((working, found)) = tried.into_iter().find(|(subject, _)| subject.trace().is_ok()) {
                warnings.push(sizes::warning(&plan, &found, obstacle));
                (subject, plan) = (working, found);
            }
        }
        if let Err(NoTrace::FailsOnInputs(_)) = subject.trace() {
            let usual = InputSettings { modality: settings.modality, ..InputSettings::default() };
            let works = |tokens: usize| {
                let plan = inputs::plan(ports, &usual, &Shapes::new(), Some((Role::Sequence, tokens)));
                plan.is_ok_and(|plan| Self::whole(source, inputs::feeds(&plan, &Tensors::new()), None).trace().is_ok())
            };
            sizes::too_long(&source.model, &plan, works).map_or(Ok(()), |error| Err(Failure::refused(error)))?;
        }
        let trace = subject.trace().ok();
        let deciding = trace.as_ref().map(|trace| trace.inputs_that_decide_work()).unwrap_or_default();
        if !deciding.is_empty() {
            warnings.push(Warning::ValuesDecideWork(deciding));
        }
        let work = trace.as_deref().map(|trace| Work {
            flops: cost::total_flops(trace),
            flops_by_operator: cost::flops_by_operator(trace).into_iter().collect(),
        });
        let tree = modules::tree(&source.model, trace.as_deref());
        Ok((
            subject,
            Bound {
                plan,
                is_traced: trace.is_some(),
                work: work.unwrap_or_default(),
                tree,
                warnings: warnings.into_iter().map(Into::into).collect(),
            },
        ))
    }

    fn whole(source: &Rc<Source>, feeds: Tensors, trace_crash: Option<Crash>) -> Self {
        let switches = source.summary.inputs.iter().filter(|port| port.switch);
        let binding = Binding {
            shapes: feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())).collect(),
            fixed: switches.map(|port| (port.name.clone(), feeds[&port.name].item() != Some(0.0))).collect(),
        };
        Self {
            source: source.clone(),
            model: source.model.clone(),
            feeds,
            binding,
            trace_crash,
            trace: OnceCell::new(),
        }
    }

    /// One subject for each path, or why it cannot be cut out.
    pub fn cut(&self, paths: &[String]) -> Result<Vec<Result<Self, Failure>>, Failure> {
        let untraceable = |why: NoTrace| Failure::NeedsTrace(Traced::Modules, why);
        let first = self.trace().map_err(untraceable)?;
        let cutter = Cutter::new(&self.model, &first);
        let options = TraceOptions { fixed: &self.fixed(), keep: &cutter.boundary(paths) };
        let kept = self.run_with(&self.model, &options).map_err(untraceable)?.kept;
        let subject = |path: &String| {
            let Cut { model, feeds } = cutter.cut(path, &kept).map_err(Failure::refused)?;
            // An inner shape may follow from the inputs' values, which the whole model's shapes do not tell.
            let mut binding = self.binding.clone();
            binding.shapes.extend(feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())));
            Ok(Self { source: self.source.clone(), model, feeds, binding, trace_crash: None, trace: OnceCell::new() })
        };
        Ok(paths.iter().map(subject).collect())
    }

    pub fn spec(&self, target: &Target) -> BuildSpec {
        let Target { module, export, engine } = target.clone();
        let lowering_needs_shapes = match engine.row().lowering {
            Lowering::Gpu => true,
            Lowering::Cpu => lower::cpu::needs_shapes(&self.model),
            Lowering::None => false,
        };
        let binding = (module.is_some() || export.fix_axes || lowering_needs_shapes).then(|| self.binding.clone());
        BuildSpec {
            source: self.source.hash.clone(),
            module,
            export,
            engine,
            binding,
            evaluates: self.trace_crash.is_none(),
        }
    }

    fn fixed(&self) -> Vec<String> {
        self.binding.fixed.keys().cloned().collect()
    }

    /// Of the unbuilt model: the reference for the build error.
    pub fn trace(&self) -> Result<Rc<Trace>, NoTrace> {
        self.trace.get_or_init(|| self.run(&self.model)).clone()
    }

    /// Of a build of this subject.
    pub fn trace_of(&self, built: &Model) -> Result<Rc<Trace>, NoTrace> {
        // Comparing the weights' bytes is far quicker than an inference.
        if built.graph == self.model.graph && built.opsets == self.model.opsets {
            self.trace()
        } else {
            self.run(built)
        }
    }

    /// As [`Subject::trace`], but with every input left free.
    pub fn open_trace(&self) -> Result<Rc<Trace>, NoTrace> {
        if self.binding.fixed.is_empty() {
            self.trace()
        } else {
            self.run_with(&self.model, &TraceOptions::default()).map(Rc::new)
        }
    }

    fn run(&self, model: &Model) -> Result<Rc<Trace>, NoTrace> {
        self.run_with(model, &TraceOptions { fixed: &self.fixed(), keep: &[] }).map(Rc::new)
    }

    fn run_with(&self, model: &Model, options: &TraceOptions) -> Result<Trace, NoTrace> {
        self.trace_crash.clone().map_or(Ok(()), |crash| Err(NoTrace::Crashed(crash)))?;
        trace(model, &self.feeds, options).map_err(|TraceError { obstacle, cause }| match cause {
            Cause::FailsOnInputs if self.source.summary.inputs.iter().any(Port::leaves_a_choice) => {
                NoTrace::FailsOnInputs(obstacle)
            }
            // With nothing to change under Inputs, only another engine can help.
            Cause::FailsOnInputs | Cause::Unsupported => NoTrace::Unsupported(obstacle),
            Cause::TooLarge => NoTrace::TooLarge(obstacle),
        })
    }
}
