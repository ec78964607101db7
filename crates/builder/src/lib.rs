//! The builder worker's side of a job, in plain Rust: it answers [`BuilderCalls`].

mod arrays;
mod artifact;
mod binding;
mod build;
mod calibration;
mod divergence;
mod fallback;
mod instrument;
mod instrumenting;
mod learning;
mod lowering;
mod once;
mod output_check;
mod packing;
mod probing;
mod reference_cache;
mod references;
mod request;
mod rounding;
mod sizes;
mod source;
mod subject;
mod verdicts;

use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use call::{Part, Reply};
use contract::protocol::builder::{
    self as calls, Bound, BuilderCalls, Built, Checked, NpzContents, Opened, ProbeScore, Probed, RoundingProgress,
    Target,
};
use contract::protocol::{BuildSpec, Failure, NoTrace};
use contract::reports::{Check, Difference, Divergence, OperatorTime, Quality};
use model::export::magnitudes;
use model::file::{self, Parsed, limits};
use model::outline::outline;
use model::trace::FallbackEngine;
use model::{npz, stand_in};
use runner::profile::Kernel;
use sha2::{Digest, Sha256};
use tensor::Tensors;

use arrays::read_npz;
use build::Build;
use calibration::CalibrationData;
pub use fallback::FallbackBackend;
use learning::Calibration;
use probing::Probing;
use references::References;
use request::{decoded, encoded, needed};
use rounding::RoundingData;
use source::Source;
use subject::Subject;

type Answer<T> = Result<Reply<T>, Failure>;

/// Refuses files of `bytes` in all that are too large to read, by their kind if `head`, the first one's start, tells it.
pub fn admit(bytes: u64, head: &[u8]) -> Result<(), Failure> {
    limits::check_file_bytes(bytes).map_err(|error| Failure::refused(file::other_kind(head).unwrap_or(error)))
}

pub struct Builder {
    parsed: Option<(Bytes, Parsed)>,
    source: Option<Rc<Source>>,
    whole: Option<Rc<Subject>>,
    modules: HashMap<String, Result<Rc<Subject>, Failure>>,
    builds: Vec<Option<Build>>,
    calibration: Calibration,
    probing: Option<Probing>,
    /// The values whose magnitudes the last [`calls::WatchMagnitudes`] gives.
    watched: Vec<String>,
    memory_bytes: fn() -> u64,
    fallback: Rc<dyn FallbackEngine>,
}

impl Builder {
    /// `memory_bytes` tells how much memory the builder has taken so far.
    pub fn new(memory_bytes: fn() -> u64, fallback: Rc<dyn FallbackEngine>) -> Self {
        Self {
            parsed: None,
            source: None,
            whole: None,
            modules: HashMap::new(),
            builds: Vec::new(),
            calibration: Calibration::default(),
            probing: None,
            watched: Vec::new(),
            memory_bytes,
            fallback,
        }
    }

    /// The size of the model that is waiting for its external data.
    pub fn parsed_bytes(&self) -> u64 {
        self.parsed.as_ref().map_or(0, |(bytes, _)| bytes.len() as u64)
    }

    fn adopt(&mut self, source: Source) -> Answer<Opened> {
        let opened = source.opened();
        self.source = Some(source.into());
        self.whole = None;
        self.modules = HashMap::new();
        Ok(opened.into())
    }

    fn subject(&self, target: &Target) -> Result<Rc<Subject>, Failure> {
        match (&target.module, &self.whole) {
            (Some(path), _) => needed(self.modules.get(path).cloned())?,
            (None, Some(whole)) => Ok(whole.clone()),
            (None, None) => {
                let unbound = Subject::unbound(needed(self.source.as_ref())?, &self.fallback);
                needed(unbound.spec(target).binding.is_none().then(|| unbound.into()))
            }
        }
    }

    fn spec(&self, subject: &Subject, target: &Target) -> BuildSpec {
        let Calibration { data, rounding } = self.calibration.used_by(&target.export);
        let mut spec = subject.spec(target);
        spec.calibration = data.map(|data| data.hash.clone());
        spec.rounding_data = rounding.map(|data| data.hash.clone());
        let trace = self.whole.as_ref().and_then(|whole| whole.known_trace()).filter(|_| target.export.uses_fp16());
        spec.large_values.extend(trace.into_iter().flat_map(magnitudes::large_in));
        spec
    }

    async fn hold(&mut self, build: Build) -> Answer<Built> {
        let mut built = Built { id: self.builds.len(), ..build.describe().await };
        built.record.builder_bytes = (self.memory_bytes)();
        self.builds.push(Some(build));
        Ok(built.into())
    }

    fn held(&mut self, id: usize) -> Result<&mut Build, Failure> {
        needed(self.builds.get_mut(id).and_then(Option::as_mut))
    }
}

impl BuilderCalls for Builder {
    async fn sha256(&mut self, _: calls::Sha256, mut parts: Vec<Bytes>) -> Answer<String> {
        Ok(format!("{:x}", Sha256::digest(needed(parts.pop())?)).into())
    }

    async fn parse(&mut self, _: calls::Parse, mut parts: Vec<Bytes>) -> Answer<Vec<String>> {
        let bytes = needed(parts.pop())?;
        let parsed = Parsed::new(bytes.clone()).map_err(Failure::refused)?;
        let locations = parsed.data_locations().map_err(Failure::refused)?;
        self.parsed = Some((bytes, parsed));
        Ok(Vec::from_iter(locations).into())
    }

    async fn open(&mut self, _: calls::Open, data: Vec<Bytes>) -> Answer<Opened> {
        let (bytes, parsed) = needed(self.parsed.take())?;
        self.adopt(Source::of_files(&bytes, parsed, data).map_err(Failure::refused)?)
    }

    async fn open_stand_in(
        &mut self,
        calls::OpenStandIn(stand_in): calls::OpenStandIn,
        _: Vec<Bytes>,
    ) -> Answer<Opened> {
        self.adopt(Source::generated(stand_in::generate(&stand_in).map_err(Failure::refused)?, &stand_in))
    }

    async fn inspect_npz(
        &mut self,
        calls::InspectNpz(ports): calls::InspectNpz,
        mut parts: Vec<Bytes>,
    ) -> Answer<NpzContents> {
        let supplied = data::inputs::fit(read_npz(&needed(parts.pop())?)?, &ports).map_err(Failure::refused)?;
        Ok(NpzContents { shapes: supplied.shapes(), unused: supplied.unused }.into())
    }

    async fn unpack(&mut self, calls::Unpack(paths): calls::Unpack, parts: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(encoded(&arrays::read(&paths, parts)?)))
    }

    async fn bind(&mut self, bind: calls::Bind, mut parts: Vec<Bytes>) -> Answer<Bound> {
        let arrays =
            parts.pop().map(|part| if bind.is_unpacked { decoded(&part) } else { read_npz(&part) }).transpose()?;
        self.whole = None;
        self.modules = HashMap::new();
        let (subject, bound) = binding::bind(needed(self.source.as_ref())?, &bind, arrays, &self.fallback).await?;
        self.whole = Some(subject.into());
        Ok(bound.into())
    }

    async fn cut(&mut self, calls::Cut(paths): calls::Cut, _: Vec<Bytes>) -> Answer<()> {
        let cuts = needed(self.whole.as_ref())?.cut(&paths).await?;
        self.modules = paths.into_iter().zip(cuts.into_iter().map(|cut| cut.map(Rc::new))).collect();
        Ok(().into())
    }

    async fn set_calibration_data(&mut self, _: calls::SetCalibrationData, parts: Vec<Bytes>) -> Answer<()> {
        let calibration = CalibrationData::new(&parts)?;
        // The ranges of the same examples are not measured again.
        self.calibration.data.take_if(|known| known.hash != calibration.hash);
        self.calibration.data.get_or_insert(calibration.into());
        Ok(().into())
    }

    async fn set_rounding_data(
        &mut self,
        calls::SetRoundingData(texts): calls::SetRoundingData,
        parts: Vec<Bytes>,
    ) -> Answer<()> {
        let data = RoundingData::new(texts, &parts)?;
        self.calibration.rounding.take_if(|known| known.hash != data.hash);
        self.calibration.rounding.get_or_insert(data.into());
        Ok(().into())
    }

    async fn round(&mut self, calls::Round(export): calls::Round, _: Vec<Bytes>) -> Answer<Option<RoundingProgress>> {
        let (whole, data) = needed(self.whole.as_ref().zip(self.calibration.rounding.as_ref()))?;
        Ok(data.advance(whole, &export, self.calibration.used_by(&export).data).await?.into())
    }

    async fn probe(&mut self, call: calls::Probe, _: Vec<Bytes>) -> Answer<Probed> {
        let (probing, value, file) = Probing::start(needed(self.whole.clone())?, &self.calibration, call).await?;
        self.probing = Some(probing);
        Ok(Reply { value, part: Some(Part::Buffer(file)) })
    }

    async fn probe_feeds(&mut self, feeds: calls::ProbeFeeds, parts: Vec<Bytes>) -> Answer<()> {
        let of_encoder = parts.first().map(decoded).transpose()?;
        Ok(Reply::of(encoded(&needed(self.probing.as_ref())?.feeds(feeds, of_encoder)?)))
    }

    async fn score_probe(
        &mut self,
        calls::ScoreProbe(example): calls::ScoreProbe,
        mut parts: Vec<Bytes>,
    ) -> Answer<ProbeScore> {
        Ok(needed(self.probing.as_mut())?.score_probe(example, decoded(&needed(parts.pop())?)?)?.into())
    }

    async fn watch_magnitudes(&mut self, call: calls::WatchMagnitudes, _: Vec<Bytes>) -> Answer<()> {
        let (prepared, _) = calibration::prepared(needed(self.whole.as_ref())?, &call.export)?;
        let watching = magnitudes::watching(&prepared).map(|(model, watched)| {
            self.watched = watched;
            model
        });
        Ok(Reply::of(Part::Buffer(lowering::for_cpu_engine(watching, call.engine)?)))
    }

    async fn large_values(&mut self, _: calls::LargeValues, mut parts: Vec<Bytes>) -> Answer<Vec<String>> {
        let (_, row) = needed(decoded(&needed(parts.pop())?)?.pop())?;
        let large = self.watched.iter().zip(row.to_f64s()).filter(|&(_, magnitude)| magnitudes::is_large(magnitude));
        Ok(Vec::from_iter(large.map(|(name, _)| name.clone())).into())
    }

    async fn key(&mut self, calls::Key(target): calls::Key, _: Vec<Bytes>) -> Answer<String> {
        Ok(build::key(&self.spec(&*self.subject(&target)?, &target)).into())
    }

    async fn build(&mut self, calls::Build { target }: calls::Build, mut parts: Vec<Bytes>) -> Answer<Built> {
        let subject = self.subject(&target)?;
        let spec = self.spec(&subject, &target);
        // Before the cache, whose build may be from inputs that rten could run.
        subject.admit(&spec).await?;
        let cached = parts.pop().and_then(|artifact| Build::from_artifact(&subject, &spec, artifact));
        let build = match cached {
            Some(build) => build,
            None => Build::make(&subject, &spec, &self.calibration).await?,
        };
        self.hold(build).await
    }

    async fn rebind(&mut self, calls::Rebind(id): calls::Rebind, _: Vec<Bytes>) -> Answer<Built> {
        let whole = needed(self.whole.clone())?;
        let builder_bytes = (self.memory_bytes)();
        let build = self.held(id)?;
        build.rebind(whole).await?;
        let mut built = Built { id, ..build.describe().await };
        built.record.builder_bytes = builder_bytes;
        Ok(built.into())
    }

    async fn as_downloaded(&mut self, calls::AsDownloaded(id): calls::AsDownloaded, _: Vec<Bytes>) -> Answer<Built> {
        let downloaded = self.held(id)?.as_downloaded();
        self.hold(downloaded).await
    }

    async fn take(&mut self, calls::Take(id, file): calls::Take, _: Vec<Bytes>) -> Answer<()> {
        self.held(id)?.file(file).await.map(Reply::of)
    }

    async fn gzip(&mut self, calls::Gzip(id): calls::Gzip, _: Vec<Bytes>) -> Answer<u64> {
        Ok(packing::gzip_bytes(self.held(id)?.standard_file()).into())
    }

    async fn gzip_files(&mut self, _: calls::GzipFiles, parts: Vec<Bytes>) -> Answer<u64> {
        Ok(parts.chunks(1).map(packing::gzip_bytes).sum::<u64>().into())
    }

    async fn pack(&mut self, calls::Pack(paths): calls::Pack, parts: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::File(vec![packing::archive(&paths, &parts).map_err(Failure::refused)?.into()])))
    }

    async fn translate(&mut self, translate: calls::Translate, mut parts: Vec<Bytes>) -> Answer<()> {
        let tensors = decoded(&needed(parts.pop())?)?;
        let build = self.held(translate.build)?;
        let translated = match (translate.are_inputs, translate.is_emulated) {
            (true, false) => build.engine_feeds(&tensors)?,
            (true, true) => build.feeds(&tensors),
            (false, false) => build.as_declared(tensors).await?,
            (false, true) => tensors,
        };
        Ok(Reply::of(encoded(&translated)))
    }

    async fn run_reference(&mut self, calls::RunReference(id): calls::RunReference, _: Vec<Bytes>) -> Answer<()> {
        self.held(id)?.run_reference().await;
        Ok(().into())
    }

    async fn check_outputs(&mut self, request: calls::CheckOutputs, parts: Vec<Bytes>) -> Answer<Checked> {
        let mut given = parts.iter().map(decoded);
        let outputs = given.next().transpose()?;
        let of_seeded = given.next().transpose()?;
        Ok(self.held(request.build)?.check(request, outputs, of_seeded).await?.into())
    }

    async fn against_source(
        &mut self,
        calls::AgainstSource(clues): calls::AgainstSource,
        mut parts: Vec<Bytes>,
    ) -> Answer<Option<(Difference, Quality)>> {
        let outputs = npz::read(&needed(parts.pop())?).map_err(Failure::refused)?;
        let whole = needed(self.whole.as_ref())?;
        let source = if whole.is_random().await { None } else { References::of_source(whole).outputs().await };
        let compare = |source: Tensors| {
            Ok((data::check::difference(&outputs, &source), whole.agreement(&clues, &source, &outputs)?))
        };
        source.map(compare).transpose().map(Reply::from)
    }

    async fn compare_tensors(
        &mut self,
        calls::CompareTensors { tolerance }: calls::CompareTensors,
        parts: Vec<Bytes>,
    ) -> Answer<Check> {
        let [right, other] = [0, 1].map(|at| decoded(needed(parts.get(at))?));
        Ok(data::check::against(&other?, &right?, tolerance).into())
    }

    async fn archive(&mut self, _: calls::Archive, mut parts: Vec<Bytes>) -> Answer<()> {
        let archive = npz::write(&decoded(&needed(parts.pop())?)?).map_err(Failure::refused)?;
        Ok(Reply::of(Part::File(vec![archive.into()])))
    }

    async fn outline(&mut self, _: calls::WriteOutline, _: Vec<Bytes>) -> Answer<()> {
        let trace = if let Some(whole) = &self.whole { Some(whole.trace().await) } else { None };
        let (trace, why_not) = (trace.clone().and_then(Result::ok), trace.and_then(Result::err));
        let beyond_rten = trace.as_ref().and_then(|trace| Some(&trace.beyond_rten.as_ref()?.obstacle));
        let stopped_by = why_not.as_ref().and_then(NoTrace::obstacle).or(beyond_rten);
        Ok(Reply::of(Part::json(&outline(&needed(self.source.as_ref())?.model, trace.as_deref(), stopped_by))))
    }

    async fn name_nodes(&mut self, calls::NameNodes(id): calls::NameNodes, _: Vec<Bytes>) -> Answer<Built> {
        let calibration = self.calibration.clone();
        let tagged = instrumenting::tagged(self.held(id)?, &calibration).await?;
        self.hold(tagged).await
    }

    async fn attribute(&mut self, call: calls::Attribute, mut parts: Vec<Bytes>) -> Answer<Vec<OperatorTime>> {
        let kernels: Vec<Kernel> = needed(parts.pop().and_then(|part| serde_json::from_slice(&part).ok()))?;
        Ok(instrumenting::attribute(self.held(call.build)?, &kernels, &call).await?.into())
    }

    async fn tap(&mut self, call: calls::Tap, _: Vec<Bytes>) -> Answer<Built> {
        let calibration = self.calibration.clone();
        let tapped = instrumenting::tapped(self.held(call.build)?, &call, &calibration).await?;
        self.hold(tapped).await
    }

    async fn diverge(&mut self, call: calls::Diverge, mut parts: Vec<Bytes>) -> Answer<Divergence> {
        let outputs = decoded(&needed(parts.pop())?)?;
        Ok(instrumenting::diverge(self.held(call.build)?, outputs, call.limit)?.into())
    }

    async fn release(&mut self, calls::Release(id): calls::Release, _: Vec<Bytes>) -> Answer<()> {
        self.builds.get_mut(id).and_then(Option::take);
        Ok(().into())
    }
}
