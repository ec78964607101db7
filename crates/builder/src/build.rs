//! One build of a subject: the export config, then lowering for an engine.

use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use call::Part;
use contract::protocol::builder::{BuildFile, Built, CheckOutputs, Checked};
use contract::protocol::clues::TaskClues;
use contract::protocol::{BuildSpec, Failure, Footprint, Traced};
use contract::reports::{BuildRecord, Quality};
use contract::settings::{Arithmetic, EngineKind, arithmetic_label};
use model::equivalence::compute_alike;
use model::export::{Evaluation, ExportError, Guidance};
use model::graph::Model;
use model::lower::segments::Segmented;
use model::rewrite::PassLog;
use model::{export, file, footprint, lower, npz, output_shapes};
use tensor::{DType, Tensor, Tensors};

use crate::artifact::Artifact;
use crate::instrument::Instrument;
use crate::learning::Calibration;
use crate::lowering::{Lowered, for_cpu_engine, inner_values, lowered, unlowered_layout};
use crate::output_check::Checker;
use crate::reference_cache::ReferenceCache;
use crate::references::References;
use crate::request::encoded;
use crate::subject::Subject;
use crate::verdicts::Verdicts;

pub fn key(spec: &BuildSpec) -> String {
    spec.key(env!("BUILDER_VERSION"))
}

pub struct Build {
    pub subject: Rc<Subject>,
    pub spec: BuildSpec,
    /// Of a build that was made to look inside another.
    pub instrument: Option<Instrument>,
    artifact: Artifact,
    is_reused: bool,
    /// Of the standard file.
    references: Rc<ReferenceCache>,
    /// As they were last checked.
    outputs: Tensors,
    seeded_outputs: Option<Tensors>,
}

impl Build {
    /// Sees the bound shapes only where `spec` holds them, so that nothing outside the key can shape the artifact.
    pub async fn make(subject: &Rc<Subject>, spec: &BuildSpec, calibration: &Calibration) -> Result<Self, Failure> {
        let (standard, log) = exported(subject, spec, calibration).await?;
        Self::of_standard(subject, spec, standard, log, &mut |_| {}).await
    }

    /// `once_lowered` is shown the graphs that the engine will get, and may rename their nodes.
    pub async fn of_standard(
        subject: &Rc<Subject>,
        spec: &BuildSpec,
        standard: Model,
        mut log: PassLog,
        once_lowered: &mut dyn FnMut(&mut Segmented),
    ) -> Result<Self, Failure> {
        let standard_file = file::encode_chunks(&standard, &inner_values(spec, &standard));
        let Lowered { file: engine, data: engine_data, layout, wiring, trace } =
            lowered(subject, spec, &standard, &standard_file, &mut log, once_lowered).await?;
        let stored = model::precision::stored(&standard);
        let computed = model::precision::computed(&standard);
        let record = BuildRecord {
            file_bytes: standard_file.iter().map(|chunk| chunk.len() as u64).sum(),
            gzip_bytes: None,
            opset: standard.opset(),
            arithmetic: arithmetic_label(stored, computed, Arithmetic::Fp32),
            passes: log.0,
            stored,
            floats: model::precision::floats(&standard),
            computed,
            builder_bytes: 0,
        };
        let footprint = Footprint { is_external: spec.has_external_data, ..footprint::of(&standard) };
        let verdicts = Verdicts::default();
        let artifact =
            Artifact { record, footprint, layout, wiring, verdicts, standard: standard_file, engine, engine_data };
        let build = Self::new(subject, spec, artifact, standard);
        if let (Some(trace), false) = (trace.filter(|trace| trace.beyond_rten.is_none()), subject.is_random().await) {
            build.references.adopt(trace);
        }
        Ok(build)
    }

    pub fn from_artifact(subject: &Rc<Subject>, spec: &BuildSpec, file: Bytes) -> Option<Self> {
        let artifact = Artifact::decode(&file, &key(spec))?;
        let standard = file::read(artifact.standard.first()?.clone()).ok()?;
        Some(Self { is_reused: true, ..Self::new(subject, spec, artifact, standard) })
    }

    fn new(subject: &Rc<Subject>, spec: &BuildSpec, artifact: Artifact, standard: Model) -> Self {
        let subject = subject.clone();
        let spec = spec.clone();
        let references = ReferenceCache::of(standard).into();
        Self {
            subject,
            spec,
            artifact,
            is_reused: false,
            references,
            outputs: Tensors::new(),
            seeded_outputs: None,
            instrument: None,
        }
    }

    /// Its standard file as ONNX Runtime gets it from a user: whole, and with nothing done for that engine.
    pub fn as_downloaded(&self) -> Self {
        let Artifact { record, footprint, standard, .. } = &self.artifact;
        let artifact = Artifact {
            record: record.clone(),
            footprint: Footprint { is_external: false, ..*footprint },
            layout: unlowered_layout(&self.references.model),
            wiring: None,
            verdicts: Verdicts::default(),
            standard: standard.clone(),
            engine: standard.clone(),
            engine_data: Vec::new(),
        };
        Self {
            subject: self.subject.clone(),
            spec: BuildSpec { engine: EngineKind::unlowered(), has_external_data: false, ..self.spec.clone() },
            instrument: None,
            artifact,
            is_reused: self.is_reused,
            references: self.references.clone(),
            outputs: Tensors::new(),
            seeded_outputs: None,
        }
    }

    /// `subject` is the bound form of the one that it was made from.
    pub async fn rebind(&mut self, subject: Rc<Subject>) -> Result<(), Failure> {
        subject.admit(&self.spec).await?;
        self.subject = subject;
        Ok(())
    }

    fn references(&self) -> References<'_> {
        References { subject: &self.subject, cache: &self.references }
    }

    pub async fn run_reference(&self) {
        self.references().on_rten().await;
    }

    pub async fn describe(&self) -> Built {
        let Artifact { record, footprint, layout, engine_data, wiring, .. } = &self.artifact;
        let standard = &self.references.model;
        let computes_in_fp16 = model::precision::computes_in_fp16(standard);
        let has_data = !engine_data.is_empty();
        let is_random = self.subject.is_random().await;
        Built {
            reused: self.is_reused,
            record: record.clone(),
            footprint: *footprint,
            has_data,
            is_random,
            computes_in_fp16,
            is_fusable: model::precision::is_fusable(standard),
            has_masked_groups: lower::onnxruntime::has_masked_groups(standard),
            layout: layout.clone(),
            is_bound: self.spec.binding.is_some(),
            is_wired: wiring.is_some(),
            ..Built::default()
        }
    }

    /// The standard model, whose nodes know their origins. The cache does not keep those.
    pub async fn with_origins(&self, calibration: &Calibration) -> Result<Model, Failure> {
        match self.is_reused {
            true => Ok(exported(&self.subject, &self.spec, calibration).await?.0),
            false => Ok(self.references.model.clone()),
        }
    }

    pub fn standard_file(&self) -> &[Bytes] {
        &self.artifact.standard
    }

    pub async fn file(&self, file: BuildFile) -> Result<Part, Failure> {
        let artifact = &self.artifact;
        let feeds = &self.subject.feeds;
        let archive = |tensors: &Tensors| Ok(Part::File(vec![npz::write(tensors).map_err(Failure::refused)?.into()]));
        match file {
            BuildFile::EngineModel => Ok(Part::Buffer(artifact.engine.clone())),
            BuildFile::EngineData => Ok(Part::Buffer(artifact.engine_data.clone())),
            BuildFile::SeededModel => {
                let seeded = self.references().compared().await.as_ref();
                let seeded = seeded.map_err(|obstacle| Failure::Unsupported(self.spec.engine, obstacle.clone()))?;
                let file = file::encode_chunks(seeded, &[]);
                let log = &mut PassLog::default();
                let lowered = lowered(&self.subject, &self.spec, seeded, &file, log, &mut |_| {}).await?;
                Ok(Part::Buffer(if lowered.data.is_empty() { lowered.file } else { file }))
            }
            BuildFile::Fp16Emulation(engine) => {
                let compared = self.references().compared().await.as_ref().map_err(Clone::clone);
                Ok(Part::Buffer(for_cpu_engine(compared.and_then(export::emulating_fp16), engine)?))
            }
            BuildFile::Feeds => Ok(encoded(feeds)),
            BuildFile::EngineFeeds => Ok(encoded(&self.engine_feeds(feeds)?)),
            BuildFile::Steps => Ok(Part::json(&self.instrument.as_ref().map(Instrument::steps))),
            BuildFile::Artifact => Ok(Part::File(artifact.encode(&key(&self.spec)))),
            BuildFile::Model => Ok(Part::File(artifact.standard.clone())),
            BuildFile::Standard => Ok(Part::Buffer(artifact.standard.clone())),
            BuildFile::Inputs => archive(feeds),
            BuildFile::Outputs => archive(&self.outputs),
        }
    }

    /// `given` may be made for another file of the model, which has more inputs, or others of other types.
    pub fn feeds(&self, given: &Tensors) -> Tensors {
        let feed = |(name, own): (&String, &Tensor)| (name.clone(), given.get(name).unwrap_or(own).cast(own.dtype));
        self.subject.feeds.iter().map(feed).collect()
    }

    /// The same, as its engine takes them.
    pub fn engine_feeds(&self, given: &Tensors) -> Result<Tensors, Failure> {
        let feeds = self.feeds(given);
        match &self.artifact.wiring {
            Some(wiring) => wiring.feeds(&feeds).map_err(|error| self.miswired(error)),
            None => Ok(feeds),
        }
    }

    fn miswired(&self, error: lower::gpu::WiringError) -> Failure {
        Failure::Engine(self.spec.engine, runner::EngineError::Run(error.to_string()))
    }

    /// With no `outputs`, of the last ones.
    pub async fn check(
        &mut self,
        request: CheckOutputs,
        outputs: Option<Tensors>,
        of_seeded: Option<Tensors>,
    ) -> Result<Checked, Failure> {
        if let Some(outputs) = outputs {
            self.outputs = self.as_declared(outputs).await?;
        }
        if let Some(of_seeded) = of_seeded {
            self.seeded_outputs = Some(self.as_declared(of_seeded).await?);
        }
        let checker = Checker {
            subject: &self.subject,
            references: self.references(),
            engine: self.spec.engine,
            is_in_fp16: self.artifact.layout.is_in_fp16,
            request: &request,
            verdicts: &self.artifact.verdicts,
        };
        let (checked, compared) = match self.subject.is_random().await {
            true => {
                (checker.check_random(&self.outputs, self.seeded_outputs.as_ref()).await, self.seeded_outputs.as_ref())
            }
            false => (checker.check(&self.outputs).await, Some(&self.outputs)),
        };
        let checked =
            Checked { sound_samples: data::workloads::sound::among(&self.outputs).map(Tensor::len), ..checked };
        match request.clues.as_ref().zip(compared) {
            Some((clues, outputs)) => Ok(Checked { quality: self.agreement(clues, outputs).await?, ..checked }),
            None => Ok(checked),
        }
    }

    async fn agreement(&self, clues: &TaskClues, outputs: &Tensors) -> Result<Option<Quality>, Failure> {
        let is_source = compute_alike(&self.references.model, &self.subject.model);
        let source =
            if is_source { Some(outputs.clone()) } else { References::of_source(&self.subject).outputs().await };
        source.map(|source| Ok(Quality { is_source, ..self.subject.agreement(clues, &source, outputs)? })).transpose()
    }

    /// An engine's outputs, under the model's own names.
    pub fn unwired(&self, outputs: Tensors) -> Result<Tensors, Failure> {
        match &self.artifact.wiring {
            Some(wiring) => wiring.outputs(&outputs).map_err(|error| self.miswired(error)),
            None => Ok(outputs),
        }
    }

    /// The same, in the model's own types.
    pub async fn as_declared(&self, outputs: Tensors) -> Result<Tensors, Failure> {
        let mut outputs = self.unwired(outputs)?;
        let trace = self.subject.trace().await.ok();
        let traced = |name: &str| Some(trace.as_ref()?.outputs.get(name)?.dtype);
        let declared = self.subject.model.graph.outputs.iter();
        let types: HashMap<&str, DType> =
            declared.map(|output| (output.name.as_str(), traced(&output.name).unwrap_or(output.dtype))).collect();
        outputs.retain(|name, output| {
            let dtype = types.get(name.as_str());
            *output = output.cast(dtype.copied().filter(|dtype| dtype.is_numeric()).unwrap_or(output.dtype));
            dtype.is_some()
        });
        Ok(outputs)
    }
}

/// The standard model, whose nodes know their origins.
async fn exported(
    subject: &Rc<Subject>,
    spec: &BuildSpec,
    calibration: &Calibration,
) -> Result<(Model, PassLog), Failure> {
    let engine = spec.engine;
    let row = spec.engine.row();
    let mut log = PassLog(vec![subject.source.repairs.clone()]);
    let mut standard = subject.model.clone();
    if let Some(wrong) = &spec.wrong_outputs {
        let correct = |model: &mut Model| Ok::<_, Failure>(output_shapes::correct(model, wrong));
        log.run("Correct the declared shapes", &mut standard, correct)?;
    }
    let shapes = if spec.export.fix_axes { Some(subject.open_trace().await) } else { None };
    let shapes = shapes.transpose().map_err(|why| Failure::NeedsTrace(Traced::FixedAxes, why))?;
    let evaluation = match &shapes {
        Some(trace) => Evaluation::AtShapes(trace),
        None if spec.evaluates => Evaluation::Constants,
        None => Evaluation::Unavailable,
    };
    let named = Guidance::of(&subject.source.model, &spec.export).map_err(Failure::refused)?;
    let prepared = export::prepare(&mut standard, &spec.export, evaluation, &mut log).map_err(Failure::refused)?;
    let learnt = calibration.learn(subject, &spec.export).await?;
    let guidance =
        learnt.added_to(Guidance { large_values: spec.large_values.clone(), ..named }, spec.module.is_some());
    match prepared.narrow(&mut standard, &guidance, &mut log) {
        // The precision applies to the model, which has modules that it leaves as they are.
        Err(ExportError::NothingToConvert { .. } | ExportError::AllKept(_)) if spec.module.is_some() => {}
        outcome => outcome.map_err(Failure::refused)?,
    }
    let suited = match (spec.export.ort_limits, row.newest_opset) {
        (Some(limits), _) => export::keep_within(&mut standard, limits, &mut log),
        (None, Some(newest)) => export::bring_down(&mut standard, newest, &mut log),
        (None, None) => Ok(()),
    };
    suited.map_err(|why| Failure::Unsupported(engine, why))?;
    Ok((standard, log))
}
