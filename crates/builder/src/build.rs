//! One build of a subject: the export config, then lowering for an engine, and the check of what that engine gives.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use call::Part;
use contract::building::{BuildFile, Checked};
use contract::check::Check;
use contract::engines::Lowering;
use contract::failure::{Failure, NoTrace, Traced};
use contract::precision::{self, Arithmetic, Storage};
use contract::report::BuildRecord;
use contract::spec::{BuildSpec, Optimize};
use contract::warnings::Warning;
use data::check;
use model::export::Evaluation;
use model::graph::Model;
use model::rewrite::PassLog;
use model::trace::Trace;
use model::{export, file, lower, npz};
use tensor::{Tensors, wire};

use crate::artifact::Artifact;
use crate::subject::Subject;

pub fn key(spec: &BuildSpec) -> String {
    spec.key(env!("BUILDER_VERSION"))
}

pub struct Build {
    subject: Rc<Subject>,
    spec: BuildSpec,
    artifact: Artifact,
    /// Both are made on first use after a cache hit.
    standard: Option<Model>,
    reference: Option<Result<Rc<Trace>, NoTrace>>,
    outputs: Tensors,
}

impl Build {
    /// Sees the bound shapes only where `spec` holds them, so that nothing outside the key can shape the artifact.
    pub async fn make(subject: &Rc<Subject>, spec: &BuildSpec) -> Result<Self, Failure> {
        let (engine, row) = (spec.engine, spec.engine.row());
        if row.is_reference && spec.module.is_none() {
            subject.trace().await.map_err(|why| why.stops(engine))?;
        }
        let mut log = PassLog(vec![subject.source.repairs.clone()]);
        let mut standard = subject.model.clone();
        let shapes = if spec.export.fix_axes { Some(subject.open_trace().await) } else { None };
        let shapes = shapes.transpose().map_err(|why| Failure::NeedsTrace(Traced::FixedAxes, why))?;
        let evaluation = match &shapes {
            Some(trace) => Evaluation::AtShapes(trace),
            None if spec.evaluates => Evaluation::Constants,
            None => Evaluation::Unavailable,
        };
        match export::apply(&mut standard, &spec.export, evaluation, &mut log) {
            // The precision applies to the model, which has modules that it leaves as they are.
            Err(export::ExportError::NothingToConvert { .. }) if spec.module.is_some() => {}
            outcome => outcome.map_err(Failure::refused)?,
        }

        let standard_file = file::encode_chunks(&standard, &[]);
        let traced = async || subject.trace_of(&standard).await.map_err(|why| why.stops(engine));
        let blocked = |obstacle| Failure::Unsupported(engine, obstacle);
        let (engine, wiring, trace) = match row.lowering {
            Lowering::None => (standard_file.clone(), None, None),
            Lowering::Cpu => {
                let needs_trace = spec.binding.is_some() && lower::cpu::needs_shapes(&standard);
                let trace = if needs_trace { Some(traced().await?) } else { None };
                let lowered = lower::cpu::lower(&standard, trace.as_deref(), &mut log).map_err(blocked)?;
                (file::encode_chunks(&lowered, &[]), None, trace)
            }
            Lowering::Gpu => {
                let trace = traced().await?;
                let lowered = lower::gpu::lower(&trace, &mut log).map_err(blocked)?;
                (file::encode_chunks(&lowered.model, &lowered.inner_values), Some(lowered.wiring), Some(trace))
            }
        };
        let (stored, computed) = (model::precision::stored(&standard), model::precision::computed(&standard));
        let record = BuildRecord {
            file_bytes: standard_file.iter().map(|chunk| chunk.len() as u64).sum(),
            opset: standard.opset(),
            arithmetic: precision::describe(stored, computed),
            passes: log.0,
            stored,
            floats: model::precision::floats(&standard),
            computed,
            builder_bytes: 0,
        };
        let artifact = Artifact { record, wiring, standard: standard_file, engine };
        Ok(Self { standard: Some(standard), reference: trace.map(Ok), ..Self::new(subject, spec, artifact) })
    }

    pub fn from_artifact(subject: &Rc<Subject>, spec: &BuildSpec, file: Bytes) -> Option<Self> {
        Some(Self::new(subject, spec, Artifact::decode(&file, &key(spec))?))
    }

    fn new(subject: &Rc<Subject>, spec: &BuildSpec, artifact: Artifact) -> Self {
        Self {
            subject: subject.clone(),
            spec: spec.clone(),
            artifact,
            standard: None,
            reference: None,
            outputs: Tensors::new(),
        }
    }

    pub fn to_artifact(&self) -> Vec<Bytes> {
        self.artifact.encode(&key(&self.spec))
    }

    pub fn record(&self) -> &BuildRecord {
        &self.artifact.record
    }

    pub fn file(&self, file: BuildFile) -> Result<Part, Failure> {
        let (artifact, feeds) = (&self.artifact, &self.subject.feeds);
        let archive = |tensors: &Tensors| Ok(Part::File(vec![npz::write(tensors).map_err(Failure::refused)?.into()]));
        let encoded = |feeds: &Tensors| Ok(Part::Buffer(vec![wire::encode(feeds).into()]));
        match (file, &artifact.wiring) {
            (BuildFile::EngineModel, _) => Ok(Part::Buffer(artifact.engine.clone())),
            (BuildFile::EngineFeeds, Some(wiring)) => {
                encoded(&wiring.feeds(feeds).map_err(|error| self.miswired(error))?)
            }
            (BuildFile::EngineFeeds, None) => encoded(feeds),
            (BuildFile::Model, _) => Ok(Part::File(artifact.standard.clone())),
            (BuildFile::Inputs, _) => archive(feeds),
            (BuildFile::Outputs, _) => archive(&self.outputs),
        }
    }

    fn miswired(&self, error: lower::gpu::WiringError) -> Failure {
        Failure::Engine(self.spec.engine, runner::EngineError::Run(error.to_string()))
    }

    pub async fn check(&mut self, outputs: Tensors) -> Result<Checked, Failure> {
        let mut outputs = match &self.artifact.wiring {
            Some(wiring) => wiring.outputs(&outputs).map_err(|error| self.miswired(error))?,
            None => outputs,
        };
        let names: HashSet<&str> = self.subject.model.graph.outputs.iter().map(|output| output.name.as_str()).collect();
        outputs.retain(|name, _| names.contains(name.as_str()));
        let reference = self.reference().await?;
        for declared in &self.subject.model.graph.outputs {
            let traced = reference.as_ref().ok().and_then(|trace| trace.outputs.get(&declared.name));
            if let Some(output) = outputs.get_mut(&declared.name) {
                let dtype = traced.map_or(declared.dtype, |traced| traced.dtype);
                *output = output.cast(if dtype.is_numeric() { dtype } else { output.dtype });
            }
        }
        let checked = match &reference {
            Ok(reference) => {
                let check = self.compare(&outputs, reference).await;
                let loss = check.large_loss().map(Warning::LargeBuildError);
                Checked {
                    check,
                    warnings: overflow_warning(reference).into_iter().chain(loss).map(Into::into).collect(),
                }
            }
            Err(why) => {
                let check = check::unchecked(&outputs, format!("There is no reference, since {why}"));
                Checked { check, warnings: Vec::new() }
            }
        };
        self.outputs = outputs;
        Ok(checked)
    }

    async fn reference(&mut self) -> Result<Result<Rc<Trace>, NoTrace>, Failure> {
        if let Some(reference) = &self.reference {
            return Ok(reference.clone());
        }
        let stored = || file::read(self.artifact.standard[0].clone()).map_err(Failure::refused);
        let standard = self.standard.take().map_or_else(stored, Ok)?;
        Ok(self.reference.insert(self.subject.trace_of(&standard).await).clone())
    }

    async fn compare(&self, outputs: &Tensors, reference: &Trace) -> Check {
        if let Some(node) = reference.random_node() {
            let reason = format!("{} (node \"{}\") is random, so no two runs agree.", node.op, node.label());
            return check::unchecked(outputs, reason);
        }
        let source = self.subject.trace().await.ok();
        let build_error = source.map(|source| check::difference(&reference.outputs, &source.outputs));
        let noise = build_error.as_ref().map_or(0.0, |error| error.relative_error);
        let check = if self.spec.engine.row().is_reference && self.spec.export.optimize == Optimize::None {
            check::unchecked(
                outputs,
                "rten with its optimizer off is the reference itself. Use O1 or higher for a check.",
            )
        } else {
            check::against(
                outputs,
                &reference.outputs,
                check::tolerance(self.coarsest_arithmetic(&reference.model), noise),
            )
        };
        Check { build_error, ..check }
    }

    /// Rounding an activation turns a last-bit difference into a whole step, so such builds get a wider limit.
    fn coarsest_arithmetic(&self, standard: &Model) -> Arithmetic {
        let has_half_outputs =
            standard.graph.outputs.iter().any(|output| output.dtype.is_float() && output.dtype.bits() == 16);
        if model::precision::rounds_activations(standard) {
            Arithmetic::Int8
        } else if has_half_outputs || (self.record().floats == Storage::Fp16 && self.spec.engine.row().keeps_fp16) {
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
