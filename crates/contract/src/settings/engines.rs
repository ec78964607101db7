//! The table of engines. Code elsewhere asks a row, and names no engine.

use runner::Optimizer;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::settings::{Device, EngineOptimize, Runtime};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    #[default]
    Rten,
    Wonnx,
    Onnxruntime,
}

pub struct EngineRow {
    pub runtime: Runtime,
    /// From its lock file, by `build.rs`.
    pub version: &'static str,
    /// The workers that run it on each device, best first. With none, it lacks that device.
    pub on_cpu: &'static [Program],
    pub on_webgpu: &'static [Program],
    pub lowering: Lowering,
    /// Whether it computes an fp16 model in fp16 on a GPU, and fails without. For wonnx, the build decides.
    pub keeps_fp16: bool,
    /// Whether its optimizer has a layer between `DequantizeLinear`s compute on their codes, on the CPU.
    pub fuses_codes: bool,
    /// Whether the trace runs on its kernels, so that with its optimizer off it would be checked against itself.
    pub is_reference: bool,
    /// Whether it has an optimizer of its own, which can be turned off.
    pub has_optimizer: bool,
    /// Whether that has levels between none and all.
    pub has_levels: bool,
    pub memory_factors: MemoryFactors,
    /// A newer model is converted for it.
    pub newest_opset: Option<i64>,
    /// Whether a model that came with external data is given to it so.
    pub takes_external_data: bool,
    /// Whether it has a build for relaxed SIMD.
    pub uses_relaxed_simd: bool,
    /// For so long after its first run on the CPU, the browser may be compiling it, which slows every run alike.
    pub cold_ms: f64,
    /// Whether, on WebGPU, it gives the CPU the nodes that it has no shader for.
    pub leaves_nodes_on_cpu: bool,
    pub profiler: Profiler,
}

/// An engine's wasm memory, as multiples of the weights' bytes. `./dev bench limits` holds them to what is measured.
pub struct MemoryFactors {
    /// While it loads weights that are inside the file. External data may be used where it lies.
    pub loading: f64,
    /// From then on.
    pub holding: f64,
    /// More for weights that it widens or unpacks, by their size in fp32.
    pub widening: f64,
    /// Whether it unpacks the weights of a `DequantizeLinear` for good.
    pub unpacks: bool,
    /// Whether it keeps a packed copy of each matrix, which it can do without.
    pub packs: bool,
}

/// How single operators are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profiler {
    /// By the engine, which names a fused kernel after one of its nodes at most.
    BuiltIn,
    /// By running the loaded model one kernel at a time.
    Stepping,
    /// By the GPU, around each shader.
    Timestamps,
}

/// What is done to the standard file before the engine gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lowering {
    None,
    Cpu,
    /// At fixed shapes, in floats.
    Gpu,
}

/// A role of `public/worker.js`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    pub role: &'static str,
    pub threads: Threads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    One,
    /// Several on a cross-origin isolated page, and one elsewhere.
    WhereIsolated,
    /// It does not start on a page that is not isolated.
    NeedsIsolation,
}

const RTEN: EngineRow = EngineRow {
    runtime: Runtime::Rust,
    version: env!("RTEN_VERSION"),
    // The first for one thread too, so that a sweep of threads changes nothing else.
    on_cpu: &[
        Program { role: "rten-threads", threads: Threads::NeedsIsolation },
        Program { role: "rten", threads: Threads::One },
    ],
    on_webgpu: &[],
    lowering: Lowering::Cpu,
    keeps_fp16: false,
    fuses_codes: false,
    is_reference: true,
    has_optimizer: true,
    has_levels: false,
    memory_factors: MemoryFactors { loading: 2.0, holding: 2.0, widening: 1.0, unpacks: true, packs: true },
    newest_opset: None,
    takes_external_data: false,
    uses_relaxed_simd: true,
    cold_ms: 0.0,
    leaves_nodes_on_cpu: false,
    profiler: Profiler::Stepping,
};

const WONNX: EngineRow = EngineRow {
    runtime: Runtime::Rust,
    version: env!("WONNX_VERSION"),
    on_cpu: &[],
    on_webgpu: &[Program { role: "wonnx", threads: Threads::One }],
    lowering: Lowering::Gpu,
    keeps_fp16: false,
    fuses_codes: false,
    is_reference: false,
    has_optimizer: false,
    has_levels: false,
    memory_factors: MemoryFactors { loading: 3.0, holding: 2.0, widening: 2.0, unpacks: false, packs: false },
    newest_opset: None,
    takes_external_data: false,
    uses_relaxed_simd: false,
    cold_ms: 0.0,
    leaves_nodes_on_cpu: false,
    profiler: Profiler::Timestamps,
};

const ONNXRUNTIME: EngineRow = EngineRow {
    runtime: Runtime::Onnxruntime,
    version: env!("ONNXRUNTIME_VERSION"),
    on_cpu: &[Program { role: "onnxruntime", threads: Threads::WhereIsolated }],
    on_webgpu: &[Program { role: "onnxruntime", threads: Threads::One }],
    lowering: Lowering::None,
    keeps_fp16: true,
    fuses_codes: true,
    is_reference: false,
    has_optimizer: true,
    has_levels: true,
    memory_factors: MemoryFactors { loading: 2.2, holding: 1.15, widening: 1.0, unpacks: false, packs: false },
    newest_opset: Some(26),
    takes_external_data: true,
    uses_relaxed_simd: false,
    cold_ms: 5000.0,
    leaves_nodes_on_cpu: true,
    profiler: Profiler::BuiltIn,
};

impl EngineKind {
    pub fn row(self) -> &'static EngineRow {
        match self {
            Self::Rten => &RTEN,
            Self::Wonnx => &WONNX,
            Self::Onnxruntime => &ONNXRUNTIME,
        }
    }

    /// The engine through which `runtime` uses `device`.
    pub fn of(runtime: Runtime, device: Device) -> Self {
        let serves = |engine: &Self| engine.row().runtime == runtime && !engine.row().programs(device).is_empty();
        Self::VARIANTS.iter().copied().find(serves).expect("each runtime has both devices")
    }

    /// The engine whose build is the standard file itself. It is the second reference, and the last resort.
    pub fn unlowered() -> Self {
        let takes_it = |engine: &Self| engine.row().lowering == Lowering::None;
        Self::VARIANTS.iter().copied().find(takes_it).expect("an engine takes the standard file")
    }
}

impl EngineRow {
    pub fn programs(&self, device: Device) -> &'static [Program] {
        if device.uses_gpu() { self.on_webgpu } else { self.on_cpu }
    }

    /// The level that it really uses when it is asked for this one.
    pub fn level(&self, asked: Optimizer) -> Optimizer {
        if self.has_levels || asked == Optimizer::Off { asked } else { Optimizer::All }
    }

    /// Whether that setting, where the user made it, changes anything.
    pub fn heeds(&self, asked: EngineOptimize) -> bool {
        match asked {
            EngineOptimize::All | EngineOptimize::Match => true,
            EngineOptimize::None => self.has_optimizer,
            EngineOptimize::Basic | EngineOptimize::Extended => self.has_levels,
        }
    }

    /// Whether it can run a model that has no trace.
    pub fn does_without_trace(&self) -> bool {
        self.lowering == Lowering::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_has_an_engine_for_each_device_and_each_role_a_worker() {
        let of = |runtime| [Device::Cpu, Device::Webgpu].map(|device| EngineKind::of(runtime, device).to_string());
        assert_eq!(
            Runtime::VARIANTS.iter().copied().map(of).collect::<Vec<_>>(),
            [["rten", "wonnx"], ["onnxruntime"; 2]]
        );
        let programs = EngineKind::VARIANTS.iter().flat_map(|engine| [engine.row().on_cpu, engine.row().on_webgpu]);
        for role in programs.flatten().map(|program| program.role) {
            assert!(include_str!("../../../../public/worker.js").contains(&format!("\"{role}\":")), "{role}");
        }
    }
}
