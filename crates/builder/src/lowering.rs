//! From a standard model to the files that one engine loads.

use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::builder::Layout;
use contract::protocol::{BuildSpec, Failure};
use contract::reports::Obstacle;
use contract::settings::{EngineKind, Kernels, Lowering};
use model::graph::{Model, ValueInfo};
use model::lower::gpu::{self, Shaders, Wiring};
use model::lower::segments::Segmented;
use model::rewrite::PassLog;
use model::trace::Trace;
use model::{export, file, inner_shapes, lower, precision};
use runner::DATA_LOCATION;
use runner::plan::Kind;

use crate::subject::Subject;

#[derive(Default)]
pub struct Lowered {
    pub file: Vec<Bytes>,
    /// Its external data.
    pub data: Vec<Bytes>,
    pub layout: Layout,
    pub wiring: Option<Wiring>,
    /// Of the standard model, if lowering needed one.
    pub trace: Option<Rc<Trace>>,
}

/// What the standard file declares of them.
pub fn inner_values(spec: &BuildSpec, standard: &Model) -> Vec<ValueInfo> {
    if spec.keeps_inner_shapes { inner_shapes::of_build(standard) } else { Vec::new() }
}

pub fn unlowered_layout(standard: &Model) -> Layout {
    Layout {
        read_backs: standard.graph.outputs.iter().filter(|output| output.is_tensor()).count(),
        ..Layout::default()
    }
}

/// For a model that is not timed, and must run at any sizes.
pub fn for_cpu_engine(model: Result<Model, Obstacle>, engine: EngineKind) -> Result<Vec<Bytes>, Failure> {
    let log = &mut PassLog::default();
    let file = model.and_then(|mut model| match engine.row().newest_opset {
        Some(newest) => export::bring_down(&mut model, newest, log).map(|()| file::encode_chunks(&model, &[])),
        None => Ok(lower::cpu::segmented(&model, None, Kernels::Stock, log)?.encode()),
    });
    file.map_err(|obstacle| Failure::Unsupported(engine, obstacle))
}

pub async fn lowered(
    subject: &Subject,
    spec: &BuildSpec,
    standard: &Model,
    standard_file: &[Bytes],
    log: &mut PassLog,
    once_lowered: &mut dyn FnMut(&mut Segmented),
) -> Result<Lowered, Failure> {
    let engine = spec.engine;
    let row = spec.engine.row();
    let blocked = |obstacle| Failure::Unsupported(engine, obstacle);
    let mut wiring = None;
    let mut layout = Layout::default();
    let (mut segmented, trace) = match row.lowering {
        Lowering::None => {
            let (file, data) = match spec.has_external_data {
                true => file::encode_with_data(standard, &inner_values(spec, standard), DATA_LOCATION),
                false => (standard_file.into(), Vec::new()),
            };
            return Ok(Lowered { file, data, layout: unlowered_layout(standard), ..Lowered::default() });
        }
        Lowering::Cpu => {
            let needs_trace = spec.binding.is_some() && lower::cpu::needs_shapes(standard);
            let trace = if needs_trace { Some(subject.trace_on_rten(standard).await) } else { None };
            let trace = trace.transpose().map_err(|why| why.stops(engine))?;
            (lower::cpu::segmented(standard, trace.as_deref(), spec.kernels, log).map_err(blocked)?, trace)
        }
        Lowering::Gpu => {
            let shaders = match spec.kernels {
                Kernels::Stock => Shaders::Stock,
                Kernels::Tuned if spec.has_shader_f16 && precision::computes_in_fp16(standard) => Shaders::TunedInFp16,
                Kernels::Tuned => Shaders::Tuned,
            };
            let (lowered, trace) = for_gpu(subject, spec, standard, shaders, log).await?;
            let decoder = lowered.segmented.decoder.as_ref();
            layout = Layout {
                is_tuned: shaders != Shaders::Stock,
                division: lowered.division,
                is_in_fp16: shaders == Shaders::TunedInFp16,
                widens_codes: lowered.widens_codes,
                fixed_cache: decoder.map(|plan| (plan.decoding.capacity, plan.cache_bytes().sum())),
                ..layout
            };
            wiring = lowered.wiring;
            (lowered.segmented, trace)
        }
    };
    once_lowered(&mut segmented);
    layout.is_tuned |= [Kind::Tuned, Kind::If, Kind::Loop].into_iter().any(|kind| segmented.count(kind) > 0);
    layout.fuses_codes = segmented.gives_kernels_codes() && precision::is_fusable(standard);
    layout.read_backs = segmented.read_backs();
    Ok(Lowered { file: segmented.encode(), data: Vec::new(), layout, wiring, trace })
}

/// With its trace on the subject's inputs, if it needed one.
async fn for_gpu(
    subject: &Subject,
    spec: &BuildSpec,
    standard: &Model,
    shaders: Shaders,
    log: &mut PassLog,
) -> Result<(gpu::Lowered, Option<Rc<Trace>>), Failure> {
    let blocked = |obstacle| Failure::Unsupported(spec.engine, obstacle);
    if let Some(decoding) = &spec.decoding {
        subject.trace_on_rten(&subject.model).await.map_err(|why| why.stops(spec.engine))?;
        return Ok((gpu::lower_decoder(standard, decoding, shaders, log).map_err(blocked)?, None));
    }
    let trace =
        if spec.may_split { subject.full_trace(standard).await } else { subject.full_trace_on_rten(standard).await };
    let trace = trace.map_err(|why| why.stops(spec.engine))?;
    let split = if spec.may_split { gpu::split(&trace, shaders, log).map_err(blocked)? } else { None };
    Ok((split.map_or_else(|| gpu::lower(&trace, shaders, log), Ok).map_err(blocked)?, Some(trace)))
}
