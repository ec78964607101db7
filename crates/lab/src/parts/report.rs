//! What a part found, as the report of one inference that has no samples yet.

use contract::reports::{
    Environment, Memory, Notice, OneThread, OrtIdentity, Report, SCHEMA, Sound, Split, Warning, WarningKind,
};
use contract::settings::{Arithmetic, Device, EngineKind, EngineOptimize, Kernels, Lowering, Ort, OrtBuild, Storage};
use data::workloads::sound;
use runner::Optimizer;

use super::{BoundPart, Part};
use crate::host::{Placement, ort_build};

impl BoundPart {
    /// What one inference takes, if that is a sound.
    pub fn sound(&self) -> Option<Sound> {
        sound::taken(
            &self.model.source.as_ref()?.inputs(),
            &self.model.bound.plan,
            &self.config,
            self.model.sound_seconds,
        )
    }
}

impl Part {
    pub fn bound(&self) -> BoundPart {
        BoundPart { spec: self.spec.clone(), config: self.config.clone(), model: self.model.clone() }
    }

    pub fn report(&self) -> Report {
        let Self { model, placement, options, runner, .. } = self;
        let built = &self.build.built;
        let row = placement.engine.row();
        let mut report = Report {
            schema: SCHEMA,
            engine: placement.engine,
            device: placement.device,
            engine_optimize: row.has_optimizer.then_some(row.level(options.optimizer)),
            kernels: (row.lowering != Lowering::None).then_some(if built.layout.is_tuned {
                Kernels::Tuned
            } else {
                Kernels::Stock
            }),
            threads: runner.threads,
            file_bytes: model.file_bytes,
            memory: Memory::estimated(model.file_bytes),
            check: self.check.clone(),
            quality: self.quality.clone(),
            timed_on: Some(model.timed_on),
            cache: self.cache.clone(),
            gpu_read_backs: placement.device.uses_gpu().then_some(built.layout.read_backs),
            engine_download_bytes: self.lab.host.download_bytes(placement.engine, placement.ort, placement.device),
            model: model.identity.clone(),
            config: self.config.clone(),
            inputs: model.bound.plan.clone(),
            work: model.bound.work.clone(),
            build: built.record.clone(),
            phases_ms: self.phases_ms.clone(),
            environment: Environment {
                clock_step_ms: runner.started.clock_step_ms,
                relaxed_simd: runner.started.relaxed_simd,
                ..model.environment.clone()
            },
            warnings: [&model.bound.warnings[..], &model.warnings, &self.layout_warnings(), &self.warnings].concat(),
            ..Report::default()
        };
        if let Some(OrtBuild { ort: name, version, .. }) = self.ort() {
            report.environment.versions.insert(placement.engine.to_string(), version.clone());
            let file = runner.started.library_file.clone().unwrap_or_default();
            report.environment.ort = Some(OrtIdentity { name, version, file });
        }
        if placement.computes_in_fp16(built) {
            report.build.compute_in_fp16();
        }
        let fuses =
            matches!(options.optimizer, Optimizer::Extended | Optimizer::All) && placement.device == Device::Cpu;
        if built.layout.fuses_codes || (built.is_fusable && row.fuses_codes && fuses) {
            report.build.compute_on_codes(&model.identity.summary);
        }
        if let Some(division) = built.layout.division.clone() {
            let of_cpu = self.lab.host.download_bytes(division.cpu_engine, Ort::Auto, Device::Cpu);
            report.engine_download_bytes = report.engine_download_bytes.zip(of_cpu).map(|(gpu, cpu)| gpu + cpu);
            report.device = Device::Split;
            report.split = Some(Split { division, ..Split::default() }.into());
        }
        if !self.is_module {
            self.add_sound(&mut report);
        }
        report
    }

    /// `None` on another engine.
    fn ort(&self) -> Option<OrtBuild> {
        let Placement { engine, ort, .. } = self.placement;
        ort_build(&*self.lab.host, ort).ok().filter(|_| engine == EngineKind::unlowered())
    }

    pub fn ignored_mask(&self) -> Option<Warning> {
        let is_on_jsep = self.placement.device.uses_gpu() && self.ort()?.has_jsep();
        (is_on_jsep && self.build.built.has_masked_groups).then_some(Warning::IgnoredMask)
    }

    /// Of settings and weights that the engine does not use as they were meant.
    fn layout_warnings(&self) -> Vec<Notice> {
        let engine = self.placement.engine;
        let asked = self.config.engine_optimize;
        let record = &self.build.built.record;
        let has_idle_kernels = engine.row().lowering == Lowering::None && self.config.kernels == Kernels::Stock;
        let has_codes = record.computed != Arithmetic::Int8 && matches!(record.stored, Storage::Int8 | Storage::Int4);
        let warnings = [
            (!engine.row().heeds(asked)).then_some(Warning::NoSuchLevel { engine, asked }),
            (!self.placement.ort.takes_session_options() && asked != EngineOptimize::All)
                .then_some(Warning::FixedOptimizer),
            self.ignored_mask(),
            self.options.saves_memory.then_some(Warning::NotPacked),
            has_idle_kernels.then_some(Warning::IdleKernels(engine)),
            (self.build.built.layout.widens_codes && has_codes)
                .then_some(Warning::Widened { engine, stored: record.stored }),
            (self.runner.threads < self.placement.threads).then_some(Warning::OneThread(OneThread::NoThreadedEngine)),
        ];
        warnings.into_iter().flatten().map(Into::into).collect()
    }

    fn add_sound(&self, report: &mut Report) {
        let ports = self.model.source.as_ref().map(|source| source.inputs()).unwrap_or_default();
        report.sound = self.bound().sound();
        let sample = sound::made(&ports, &report.inputs, &self.config, &report.model.summary.outputs);
        let is_surer =
            |made: &Sound| !ports.is_empty() && report.sound.is_none_or(|taken| taken.is_guessed && !made.is_guessed);
        if let Some((sample, count)) = sample.filter(is_surer).zip(self.sound_samples) {
            report.sound = Some(Sound { seconds: sample.seconds * count as f64, ..sample });
            // The rate is that of what it makes.
            let is_only_the_rate = self.config.without(|name| name == "sample-rate").examples == Default::default();
            report.warnings.retain(|notice| !(is_only_the_rate && notice.is(WarningKind::IdleSettings)));
        }
    }
}
