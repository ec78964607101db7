//! What is measured: the whole model or one module of it, with its inputs.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::config::InputSettings;
use contract::inputs::{self, Trial};
use contract::protocol::{Bound, Failure, Target};
use contract::report::Work;
use contract::spec::{Binding, BuildSpec, EngineKind};
use contract::summary::Obstacle;
use contract::warnings::Warning;
use model::file::limits;
use model::graph::Model;
use model::modules::{self, Cut, Cutter};
use model::trace::{Trace, TraceOptions, trace};
use model::{cost, lower};
use tensor::{Tensors, element_count};

use crate::sizes;
use crate::source::Source;

pub struct Subject {
    pub source: Rc<Source>,
    pub model: Model,
    pub feeds: Tensors,
    binding: Binding,
    trace: OnceCell<Result<Rc<Trace>, Obstacle>>,
}

pub fn cannot_run(engine: EngineKind, obstacle: &Obstacle) -> Failure {
    Failure::engine(format!("{engine} cannot run {obstacle}"))
}

impl Subject {
    /// Makes the inputs. Where the model fails at the default sizes, it looks for sizes that work.
    pub fn bind(
        source: &Rc<Source>,
        settings: &InputSettings,
        arrays: Option<Tensors>,
    ) -> Result<(Self, Bound), Failure> {
        let ports = &source.summary.inputs;
        let brought =
            arrays.map(|arrays| inputs::fit(arrays, ports)).transpose().map_err(Failure::refused)?.unwrap_or_default();
        let attempt = |trial: Trial| {
            let plan = inputs::plan(ports, settings, &brought, trial).map_err(Failure::refused)?;
            let bytes = plan
                .inputs
                .iter()
                .fold(0u64, |sum, input| sum.saturating_add(input.dtype.bytes_for(element_count(&input.shape))));
            limits::check_tensor_bytes(bytes).map_err(|error| {
                Failure::refused(format!("The inputs are too large. {error} Or lower the batch or an axis."))
            })?;
            Ok::<_, Failure>((Self::whole(source, plan.feeds(&brought)), plan))
        };
        let (mut subject, mut plan) = attempt(None)?;
        let mut warnings = Vec::new();
        if let Some(obstacle) = subject.trace().err().filter(|_| source.summary.rten_obstacles.is_empty()) {
            let tried = sizes::trials(&source.model, &plan).into_iter().filter_map(|trial| attempt(trial).ok());
            if let Some((working, found)) = tried.into_iter().find(|(subject, _)| subject.trace().is_ok()) {
                warnings.push(sizes::warning(&plan, &found, &obstacle));
                (subject, plan) = (working, found);
            }
        }
        let trace = subject.trace().ok();
        let deciding = trace.as_ref().map(|trace| trace.inputs_that_decide_work()).unwrap_or_default();
        if !deciding.is_empty() {
            let names = deciding.join(", ");
            let message = format!(
                "The values of {names} decide how much work this model does, so the time holds for these values only. Set realistic ones under Inputs, or bring an .npz."
            );
            warnings.push(Warning::new("values-decide-work", message));
        }
        let work = trace.as_deref().map(|trace| Work {
            flops: cost::total_flops(trace),
            flops_by_operator: cost::flops_by_operator(trace).into_iter().collect(),
        });
        let tree = modules::tree(&source.model, trace.as_deref());
        Ok((subject, Bound { plan, work: work.unwrap_or_default(), tree, warnings }))
    }

    fn whole(source: &Rc<Source>, feeds: Tensors) -> Self {
        let switches = source.summary.inputs.iter().filter(|port| port.switch);
        let binding = Binding {
            shapes: feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())).collect(),
            fixed: switches.map(|port| (port.name.clone(), feeds[&port.name].item() != Some(0.0))).collect(),
        };
        Self { source: source.clone(), model: source.model.clone(), feeds, binding, trace: OnceCell::new() }
    }

    /// One subject for each path, or why it cannot be cut out.
    pub fn cut(&self, paths: &[String]) -> Result<Vec<Result<Self, Failure>>, Failure> {
        let untraceable =
            |obstacle: Obstacle| Failure::refused(format!("Modules need a trace on rten, which cannot run {obstacle}"));
        let first = self.trace().map_err(untraceable)?;
        let cutter = Cutter::new(&self.model, &first);
        let options = TraceOptions { fixed: &self.fixed(), keep: &cutter.boundary(paths) };
        let kept = trace(&self.model, &self.feeds, &options).map_err(untraceable)?.kept;
        let subject = |path: &String| {
            let Cut { model, feeds } = cutter.cut(path, &kept).map_err(Failure::refused)?;
            // An inner shape may follow from the inputs' values, which the whole model's shapes do not tell.
            let mut binding = self.binding.clone();
            binding.shapes.extend(feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())));
            Ok(Self { source: self.source.clone(), model, feeds, binding, trace: OnceCell::new() })
        };
        Ok(paths.iter().map(subject).collect())
    }

    pub fn spec(&self, target: &Target) -> BuildSpec {
        let Target { module, export, engine } = target.clone();
        let lowering_needs_shapes = match engine {
            EngineKind::Wonnx => true,
            EngineKind::Rten => lower::cpu::needs_shapes(&self.model),
            EngineKind::Onnxruntime => false,
        };
        let binding = (module.is_some() || export.fix_axes || lowering_needs_shapes).then(|| self.binding.clone());
        BuildSpec { source: self.source.hash.clone(), module, export, engine, binding }
    }

    fn fixed(&self) -> Vec<String> {
        self.binding.fixed.keys().cloned().collect()
    }

    /// Of the unbuilt model: the reference for the build error.
    pub fn trace(&self) -> Result<Rc<Trace>, Obstacle> {
        self.trace.get_or_init(|| self.run(&self.model)).clone()
    }

    /// Of a build of this subject.
    pub fn trace_of(&self, built: &Model) -> Result<Rc<Trace>, Obstacle> {
        // Comparing the weights' bytes is far quicker than an inference.
        if built.graph == self.model.graph && built.opsets == self.model.opsets {
            self.trace()
        } else {
            self.run(built)
        }
    }

    /// As [`Subject::trace`], but with every input left free.
    pub fn open_trace(&self) -> Result<Rc<Trace>, Obstacle> {
        if self.binding.fixed.is_empty() {
            self.trace()
        } else {
            trace(&self.model, &self.feeds, &TraceOptions::default()).map(Rc::new)
        }
    }

    fn run(&self, model: &Model) -> Result<Rc<Trace>, Obstacle> {
        trace(model, &self.feeds, &TraceOptions { fixed: &self.fixed(), keep: &[] }).map(Rc::new)
    }
}
