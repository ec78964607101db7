//! One build of a subject: the export config, then lowering for an engine, and the check of what that engine gives.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use contract::check::{Check, Difference, tolerance};
use contract::format;
use contract::precision::{self, Arithmetic, Storage};
use contract::protocol::{Checked, Failure};
use contract::report::BuildRecord;
use contract::spec::{BuildSpec, EngineKind, Optimize};
use contract::summary::Obstacle;
use contract::warnings::Warning;
use model::graph::Model;
use model::rewrite::PassLog;
use model::trace::Trace;
use model::{export, file, lower, npz};
use tensor::{Tensors, wire};

use crate::Part;
use crate::artifact::Artifact;
use crate::subject::{Subject, cannot_run};

pub fn key(spec: &BuildSpec) -> String {
    spec.key(env!("BUILDER_VERSION"))
}

pub struct Build {
    subject: Rc<Subject>,
    spec: BuildSpec,
    artifact: Artifact,
    /// Both are made on first use after a cache hit.
    standard: Option<Model>,
    reference: Option<Result<Rc<Trace>, Obstacle>>,
    outputs: Tensors,
}

impl Build {
    /// Sees the bound shapes only where `spec` holds them, so that nothing outside the key can shape the artifact.
    pub fn make(subject: &Rc<Subject>, spec: &BuildSpec) -> Result<Self, Failure> {
        let blocked = |obstacle: Obstacle| cannot_run(spec.engine, &obstacle);
        let untraceable = |obstacle: Obstacle| {
            Failure::engine(format!("This build needs a trace on rten, which cannot run {obstacle}"))
        };
        if spec.engine == EngineKind::Rten && spec.module.is_none() {
            subject.trace().map_err(blocked)?;
        }
        let mut log = PassLog(vec![subject.source.repairs.clone()]);
        let mut standard = subject.model.clone();
        let shapes = spec.binding.as_ref().filter(|_| spec.export.fix_axes).map(|_| subject.open_trace());
        let shapes = shapes.transpose().map_err(untraceable)?;
        match export::apply(&mut standard, &spec.export, shapes.as_deref(), &mut log) {
            // The precision applies to the model, which has modules that it leaves as they are.
            Err(export::ExportError::NothingToConvert { .. }) if spec.module.is_some() => {}
            outcome => outcome.map_err(Failure::refused)?,
        }

        let standard_file = file::encode_chunks(&standard, &[]);
        let lowers_at_shapes = spec.engine == EngineKind::Wonnx
            || (spec.engine == EngineKind::Rten && lower::cpu::needs_shapes(&standard));
        let trace = spec.binding.as_ref().filter(|_| lowers_at_shapes).map(|_| subject.trace_of(&standard));
        let trace = trace.transpose().map_err(untraceable)?;
        let (engine, wiring) = match (spec.engine, &trace) {
            (EngineKind::Wonnx, Some(trace)) => {
                let lowered = lower::gpu::lower(trace, &mut log).map_err(blocked)?;
                (file::encode_chunks(&lowered.model, &lowered.inner_values), Some(lowered.wiring))
            }
            (EngineKind::Onnxruntime, _) => (standard_file.clone(), None),
            _ => (
                file::encode_chunks(&lower::cpu::lower(&standard, trace.as_deref(), &mut log).map_err(blocked)?, &[]),
                None,
            ),
        };
        let stored = export::stored_precision(&standard);
        let is_integer = |op: &str| op.contains("Integer") || op.contains("QLinear") || op.contains("DynamicQuantize");
        let computed = if standard.graph.all_nodes().any(|node| is_integer(&node.op)) {
            Arithmetic::Int8
        } else {
            Arithmetic::Fp32
        };
        let record = BuildRecord {
            file_bytes: standard_file.iter().map(|chunk| chunk.len() as u64).sum(),
            opset: standard.opset(),
            arithmetic: precision::describe(stored, computed),
            passes: log.0,
            stored,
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

    pub fn engine_files(&self) -> Result<Vec<Part>, Failure> {
        let feeds = match &self.artifact.wiring {
            Some(wiring) => wiring.feeds(&self.subject.feeds).map_err(Failure::engine)?,
            None => self.subject.feeds.clone(),
        };
        Ok(vec![Part::Buffer(self.artifact.engine.clone()), Part::Buffer(vec![wire::encode(&feeds).into()])])
    }

    pub fn check(&mut self, engine_outputs: &[u8]) -> Result<Checked, Failure> {
        let outputs = wire::decode(engine_outputs).map_err(Failure::engine)?;
        let mut outputs = match &self.artifact.wiring {
            Some(wiring) => wiring.outputs(&outputs).map_err(Failure::engine)?,
            None => outputs,
        };
        let names: HashSet<&str> = self.subject.model.graph.outputs.iter().map(|output| output.name.as_str()).collect();
        outputs.retain(|name, _| names.contains(name.as_str()));
        let reference = self.reference()?;
        for declared in &self.subject.model.graph.outputs {
            let traced = reference.as_ref().ok().and_then(|trace| trace.outputs.get(&declared.name));
            if let Some(output) = outputs.get_mut(&declared.name) {
                let dtype = traced.map_or(declared.dtype, |traced| traced.dtype);
                *output = output.cast(if dtype.is_numeric() { dtype } else { output.dtype });
            }
        }
        let checked = match &reference {
            Ok(reference) => Checked {
                check: self.compare(&outputs, reference),
                warnings: overflow_warning(reference).into_iter().collect(),
            },
            Err(obstacle) => {
                let check =
                    Check::unchecked(&outputs, format!("There is no reference, since rten cannot run {obstacle}"));
                Checked { check, warnings: Vec::new() }
            }
        };
        self.outputs = outputs;
        Ok(checked)
    }

    fn reference(&mut self) -> Result<Result<Rc<Trace>, Obstacle>, Failure> {
        if let Some(reference) = &self.reference {
            return Ok(reference.clone());
        }
        let stored = || file::read(self.artifact.standard[0].clone()).map_err(Failure::refused);
        let standard = self.standard.take().map_or_else(stored, Ok)?;
        Ok(self.reference.insert(self.subject.trace_of(&standard)).clone())
    }

    fn compare(&self, outputs: &Tensors, reference: &Trace) -> Check {
        if let Some(node) = reference.random_node() {
            let reason = format!("{} (node \"{}\") is random, so no two runs agree.", node.op, node.label());
            return Check::unchecked(outputs, reason);
        }
        let source = self.subject.trace().ok();
        let build_error = source.map(|source| Difference::between(&reference.outputs, &source.outputs));
        let noise = build_error.as_ref().map_or(0.0, |error| error.relative_error);
        let check = if self.spec.engine == EngineKind::Rten && self.spec.export.optimize == Optimize::None {
            Check::unchecked(
                outputs,
                "rten with its optimizer off is the reference itself. Use O1 or higher for a check.",
            )
        } else {
            Check::against(outputs, &reference.outputs, tolerance(self.coarsest_arithmetic(&reference.model), noise))
        };
        Check { build_error, ..check }
    }

    /// Rounding an activation turns a last-bit difference into a whole step, so such builds get a wider limit.
    fn coarsest_arithmetic(&self, standard: &Model) -> Arithmetic {
        let quantises =
            |node: &model::graph::Node| node.op == "QuantizeLinear" || node.int("accuracy_level") == Some(4);
        let BuildRecord { stored, computed, .. } = self.artifact.record;
        let has_half_outputs =
            standard.graph.outputs.iter().any(|output| output.dtype.is_float() && output.dtype.bits() == 16);
        if computed == Arithmetic::Int8 || standard.graph.all_nodes().any(quantises) {
            Arithmetic::Int8
        } else if has_half_outputs || (stored == Storage::Fp16 && self.spec.engine == EngineKind::Onnxruntime) {
            Arithmetic::Fp16
        } else {
            Arithmetic::Fp32
        }
    }

    pub fn downloads(&self) -> Result<Vec<Part>, Failure> {
        let archive =
            |tensors: &Tensors| npz::write(tensors).map(|npz| Part::File(vec![npz.into()])).map_err(Failure::refused);
        Ok(vec![archive(&self.subject.feeds)?, archive(&self.outputs)?, Part::File(self.artifact.standard.clone())])
    }
}

fn overflow_warning(built: &Trace) -> Option<Warning> {
    let overflows = export::fp16_overflows(built);
    let (name, largest) = overflows.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let (count, largest) = (overflows.len(), format::number(*largest));
    let message = format!(
        "{count} fp16 value(s) would overflow 65,504 on an engine that computes in fp16; \"{name}\" reaches {largest}. Ship bf16 or fp32 for such engines."
    );
    Some(Warning::new("fp16-overflow", message))
}
