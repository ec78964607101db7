//! What is measured: the whole model or one module of it, with its inputs.

use std::cell::OnceCell;
use std::rc::Rc;

use call::Crash;
use contract::protocol::builder::Target;
use contract::protocol::clues::TaskClues;
use contract::protocol::{Binding, BuildSpec, Failure, NoTrace, Traced};
use contract::reports::{Port, Quality};
use contract::settings::{Kernels, Lowering};
use data::agreement::{self, Case};
use model::graph::{Model, Node};
use model::modules::{Cut, Cutter};
use model::trace::{Cause, FallbackEngine, Observer, Trace, TraceError, TraceOptions, trace_async};
use model::{draws, inner_shapes, lower, output_shapes};
use tensor::Tensors;

use crate::once::get_or_init;
use crate::reference_cache::ReferenceCache;
use crate::source::Source;

/// What may run a model inside the builder.
#[derive(Clone)]
pub struct Engines {
    /// With one, nothing is run on rten.
    pub rten_crash: Option<Crash>,
    pub fallback: Rc<dyn FallbackEngine>,
}

pub struct Subject {
    pub source: Rc<Source>,
    pub model: Model,
    pub feeds: Tensors,
    pub engines: Engines,
    /// Of the unbuilt model, for the build error.
    pub references: ReferenceCache,
    binding: Binding,
    /// Without inputs it can be built, but not traced.
    is_bound: bool,
    trace: OnceCell<Result<Rc<Trace>, NoTrace>>,
}

impl Subject {
    pub fn whole(source: &Rc<Source>, feeds: Tensors, engines: &Engines) -> Self {
        let switches = source.summary.inputs.iter().filter(|port| port.switch);
        let binding = Binding {
            shapes: feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())).collect(),
            fixed: switches.map(|port| (port.name.clone(), feeds[&port.name].item() != Some(0.0))).collect(),
        };
        Self::new(source, source.model.clone(), feeds, binding, engines)
    }

    pub fn unbound(source: &Rc<Source>, fallback: &Rc<dyn FallbackEngine>) -> Self {
        let engines = Engines { rten_crash: None, fallback: fallback.clone() };
        Self {
            is_bound: false,
            ..Self::new(source, source.model.clone(), Tensors::new(), Binding::default(), &engines)
        }
    }

    fn new(source: &Rc<Source>, model: Model, feeds: Tensors, binding: Binding, engines: &Engines) -> Self {
        let references = ReferenceCache::of(model.clone());
        let engines = engines.clone();
        Self {
            source: source.clone(),
            model,
            feeds,
            engines,
            references,
            binding,
            is_bound: true,
            trace: OnceCell::new(),
        }
    }

    /// One subject for each path, or why it cannot be cut out.
    pub async fn cut(&self, paths: &[String]) -> Result<Vec<Result<Self, Failure>>, Failure> {
        let untraceable = |why: NoTrace| Failure::NeedsTrace(Traced::Modules, why);
        let first = self.trace().await.map_err(untraceable)?;
        let cutter = Cutter::new(&self.model, &first);
        let kept = self.trace_keeping(&self.model, &cutter.boundary(paths), None).await.map_err(untraceable)?.kept;
        let subject = |path: &String| {
            let Cut { model, feeds } = cutter.cut(path, &kept).map_err(Failure::refused)?;
            // An inner shape may follow from the inputs' values, which the whole model's shapes do not tell.
            let mut binding = self.binding.clone();
            binding.shapes.extend(feeds.iter().map(|(name, feed)| (name.clone(), feed.shape.clone())));
            Ok(Self::new(&self.source, model, feeds, binding, &self.engines))
        };
        Ok(paths.iter().map(subject).collect())
    }

    pub fn spec(&self, target: &Target) -> BuildSpec {
        let Target {
            module,
            export,
            engine,
            kernels,
            has_shader_f16,
            decoding,
            may_split,
            large_values,
            doubts_shapes,
        } = target.clone();
        let lowering_needs_shapes = match engine.row().lowering {
            Lowering::Gpu => true,
            Lowering::Cpu => lower::cpu::needs_shapes(&self.model),
            Lowering::None => false,
        };
        let binding = (module.is_some() || export.fix_axes || lowering_needs_shapes).then(|| self.binding.clone());
        let trace = self.known_trace();
        let has_wrong_shapes =
            doubts_shapes || trace.is_some_and(|trace| output_shapes::has_a_wrong_rank(&self.model, trace));
        let takes_external_data =
            engine.row().takes_external_data && export.ort_limits.is_none_or(|limits| limits.takes_external_data);
        BuildSpec {
            large_values: large_values.into_iter().collect(),
            keeps_inner_shapes: !has_wrong_shapes && inner_shapes::are_believable(&self.model, trace),
            wrong_outputs: has_wrong_shapes.then(|| output_shapes::wrong(&self.model, trace)),
            has_external_data: takes_external_data && self.source.is_external,
            source: self.source.hash.clone(),
            module,
            export: export.in_effect(),
            engine,
            kernels: if engine.row().lowering == Lowering::None { Kernels::Stock } else { kernels },
            may_split: may_split && engine.row().lowering == Lowering::Gpu,
            has_shader_f16: has_shader_f16 && kernels == Kernels::Tuned && engine.row().lowering == Lowering::Gpu,
            decoding,
            binding,
            calibration: None,
            rounding_data: None,
            evaluates: self.engines.rten_crash.is_none(),
        }
    }

    /// Of the unbuilt model, if it has been made.
    pub fn known_trace(&self) -> Option<&Trace> {
        self.trace.get()?.as_deref().ok()
    }

    /// Fails where that build needs a trace that rten cannot give.
    pub async fn admit(&self, &BuildSpec { engine, may_split, .. }: &BuildSpec) -> Result<(), Failure> {
        if self.is_bound && !engine.row().does_without_trace() && !may_split {
            self.trace_on_rten(&self.model).await.map_err(|why| why.stops(engine))?;
        }
        Ok(())
    }

    fn fixed(&self) -> Vec<String> {
        self.binding.fixed.keys().cloned().collect()
    }

    /// Of the unbuilt model. The nodes that rten cannot run go to the fallback engine.
    pub async fn trace(&self) -> Result<Rc<Trace>, NoTrace> {
        get_or_init(&self.trace, async { self.trace_keeping(&self.model, &[], None).await.map(Rc::new) }).await.clone()
    }

    /// Of a build of this subject, on rten alone. It runs no build of a model that it cannot run unbuilt.
    pub async fn trace_on_rten(&self, built: &Model) -> Result<Rc<Trace>, NoTrace> {
        self.check_rten_may_run()?;
        let unbuilt = self.trace().await?;
        if let Some(error) = &unbuilt.beyond_rten {
            // The fallback engine ran it, so the inputs are not at fault.
            return Err(NoTrace::Unsupported(error.obstacle.clone()));
        }
        if self.is_unchanged(built) {
            return Ok(unbuilt);
        }
        let options = TraceOptions { fixed: &self.fixed(), drops_large_constants: true, ..TraceOptions::default() };
        self.run(built, &options).await.map(Rc::new)
    }

    /// As [`Subject::trace_on_rten`], but with every constant, however large.
    pub async fn full_trace_on_rten(&self, built: &Model) -> Result<Rc<Trace>, NoTrace> {
        let unbuilt = self.trace_on_rten(&self.model).await?;
        if unbuilt.has_every_constant() && self.is_unchanged(built) {
            return Ok(unbuilt);
        }
        self.run(built, &TraceOptions { fixed: &self.fixed(), ..TraceOptions::default() }).await.map(Rc::new)
    }

    /// The same, with the nodes that rten cannot run on the fallback engine.
    pub async fn full_trace(&self, built: &Model) -> Result<Rc<Trace>, NoTrace> {
        self.check_rten_may_run()?;
        let options =
            TraceOptions { fixed: &self.fixed(), fallback: Some(&*self.engines.fallback), ..TraceOptions::default() };
        self.run(built, &options).await.map(Rc::new)
    }

    /// As [`Subject::trace`], but with every input left free. It is for folding, which is done on rten.
    pub async fn open_trace(&self) -> Result<Rc<Trace>, NoTrace> {
        self.check_rten_may_run()?;
        if self.binding.fixed.is_empty() {
            self.trace().await
        } else {
            self.run_on_either(&self.model, TraceOptions::default()).await.map(Rc::new)
        }
    }

    /// Comparing the weights' bytes is far quicker than an inference.
    pub fn is_unchanged(&self, built: &Model) -> bool {
        built.graph == self.model.graph && built.opsets == self.model.opsets
    }

    /// Whether two right engines may give it different outputs by chance.
    pub async fn is_random(&self) -> bool {
        let trace = if self.is_bound { self.trace().await.ok() } else { None };
        let draws = match trace {
            Some(trace) => trace.random_node().is_some(),
            None => self.model.graph.all_nodes().any(Node::is_random),
        };
        draws || !draws::random_spectra(&self.model.graph).is_empty()
    }

    pub fn agreement(&self, clues: &TaskClues, source: &Tensors, build: &Tensors) -> Result<Quality, Failure> {
        let case = Case::of(&self.source.summary.inputs, clues.modality, &self.feeds);
        agreement::of_run(clues, &case, source, build).map_err(Failure::refused)
    }

    fn check_rten_may_run(&self) -> Result<(), NoTrace> {
        self.engines.rten_crash.clone().map_or(Ok(()), |crash| Err(NoTrace::Crashed(crash)))
    }

    /// Of the unbuilt model or a build, on either engine. `keep` and `observe` are as in [`TraceOptions`].
    pub async fn trace_keeping(
        &self,
        model: &Model,
        keep: &[String],
        observe: Option<Observer<'_>>,
    ) -> Result<Trace, NoTrace> {
        self.run_on_either(model, TraceOptions { fixed: &self.fixed(), keep, observe, ..TraceOptions::default() }).await
    }

    /// For a run on whichever engine can run each node.
    pub fn trace_options(&self) -> TraceOptions<'_> {
        let fallback = Some(&*self.engines.fallback);
        let skips_rten = self.engines.rten_crash.is_some();
        TraceOptions { drops_large_constants: true, fallback, skips_rten, ..TraceOptions::default() }
    }

    async fn run_on_either(&self, model: &Model, asked: TraceOptions<'_>) -> Result<Trace, NoTrace> {
        // The values that filled the builder's memory would fill it again, whichever engine made them.
        if self.engines.rten_crash == Some(Crash::OutOfMemory) {
            self.check_rten_may_run()?;
        }
        let TraceOptions { fixed, keep, observe, .. } = asked;
        let trace = self.run(model, &TraceOptions { fixed, keep, observe, ..self.trace_options() }).await;
        trace.map_err(|why| match why {
            // So that other sizes are tried.
            NoTrace::FailsOnInputs(_) => why,
            _ => self.check_rten_may_run().err().unwrap_or(why),
        })
    }

    async fn run(&self, model: &Model, options: &TraceOptions<'_>) -> Result<Trace, NoTrace> {
        trace_async(model, &self.feeds, options).await.map_err(|TraceError { obstacle, cause }| match cause {
            Cause::FailsOnInputs if self.source.summary.inputs.iter().any(Port::leaves_a_choice) => {
                NoTrace::FailsOnInputs(obstacle)
            }
            // With nothing to change under Inputs, only another engine can help.
            Cause::FailsOnInputs | Cause::Unsupported => NoTrace::Unsupported(obstacle),
            Cause::TooLarge => NoTrace::TooLarge(obstacle),
        })
    }
}
