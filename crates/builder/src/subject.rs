//! What is measured: the whole model or one module of it, with its inputs.

use std::cell::OnceCell;
use std::rc::Rc;

use call::Crash;
use contract::building::{Bind, Bound, Target};
use contract::engines::Lowering;
use contract::failure::{Failure, NoTrace, Traced};
use contract::report::Work;
use contract::spec::{Binding, BuildSpec};
use contract::summary::Port;
use contract::warnings::Warning;
use model::graph::Model;
use model::modules::{self, Cut, Cutter};
use model::trace::{Cause, Trace, TraceError, TraceOptions, trace};
use model::{cost, lower};
use tensor::Tensors;

use crate::binding;
use crate::source::Source;

/// What may run a model inside the builder.
#[derive(Clone)]
pub struct Evaluators {
    /// With one, nothing is run on rten.
    pub rten_crash: Option<Crash>,
}

pub struct Subject {
    pub source: Rc<Source>,
    pub model: Model,
    pub feeds: Tensors,
    binding: Binding,
    /// With one, nothing is run on rten.
    trace_crash: Option<Crash>,
    trace: OnceCell<Result<Rc<Trace>, NoTrace>>,
}

impl Subject {
    /// Makes the inputs, and traces the source on them.
    pub async fn bind(source: &Rc<Source>, bind: &Bind, arrays: Option<Tensors>) -> Result<(Self, Bound), Failure> {
        let evaluators = Evaluators { rten_crash: bind.trace_crash.clone() };
        let (subject, plan, mut warnings) = binding::choose(source, bind, arrays, &evaluators).await?;
        warnings.extend(bind.trace_crash.clone().map(Warning::NoTrace));
        let trace = subject.trace().await.ok();
        let deciding = trace.as_ref().map(|trace| trace.inputs_that_decide_work()).unwrap_or_default();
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

    pub fn whole(source: &Rc<Source>, feeds: Tensors, evaluators: &Evaluators) -> Self {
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
            trace_crash: evaluators.rten_crash.clone(),
            trace: OnceCell::new(),
        }
    }

    /// One subject for each path, or why it cannot be cut out.
    pub async fn cut(&self, paths: &[String]) -> Result<Vec<Result<Self, Failure>>, Failure> {
        let untraceable = |why: NoTrace| Failure::NeedsTrace(Traced::Modules, why);
        let first = self.trace().await.map_err(untraceable)?;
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
    pub async fn trace(&self) -> Result<Rc<Trace>, NoTrace> {
        self.trace.get_or_init(|| self.run(&self.model)).clone()
    }

    /// Of a build of this subject.
    pub async fn trace_of(&self, built: &Model) -> Result<Rc<Trace>, NoTrace> {
        // Comparing the weights' bytes is far quicker than an inference.
        if built.graph == self.model.graph && built.opsets == self.model.opsets {
            self.trace().await
        } else {
            self.run(built)
        }
    }

    /// As [`Subject::trace`], but with every input left free.
    pub async fn open_trace(&self) -> Result<Rc<Trace>, NoTrace> {
        if self.binding.fixed.is_empty() {
            self.trace().await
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
