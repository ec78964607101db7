//! The export config: what turns the source into the standard file that the user can download.

mod fold;
mod fuse;
mod half;
pub mod opset;
mod quantise;
mod tidy;

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;

use contract::protocol::UserError;
use contract::reports::{Dim, Layer, NoMatch, Obstacle};
use contract::settings::{BuildOptions, KeepAs, Optimize, OrtLimits, Precision, Storage};
use tensor::DType;

use crate::calibration::Ranges;
use crate::file::ir;
use crate::graph::{Graph, Model, Node};
use crate::modules::{Kept, LayerNames};
use crate::operators::familiar::{self, with_unfamiliar_aside};
use crate::precision::{self, is_quantised};
use crate::provenance;
use crate::rewrite::{Outcome, PassLog};
use crate::trace::Trace;
use fold::Shapes;
pub use half::emulation::emulating_fp16;
pub use half::magnitudes;
use quantise::Probe;
pub(crate) use quantise::smoothing::EQUALISED;
pub use quantise::smoothing::Smoothing;
pub use quantise::{Codebook, SWITCHES, quantise_alone};
pub(crate) use quantise::{before_a_layer, gptq, smoothing};
pub(crate) use tidy::drop_unread;

/// The largest finite fp16 value.
pub(crate) const FP16_MAX: f64 = 65504.0;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExportError {
    #[error("The model cannot be written in opset {target}. {obstacle}. Choose another opset, or keep the source's.")]
    Opset { target: i64, obstacle: Obstacle },
    #[error(
        "A model cannot be converted to opset {0}. Choose one from {first} to {last}, or keep the source's.",
        first = opset::TARGETS.start(), last = opset::TARGETS.end()
    )]
    OpsetOutOfRange(i64),
    #[error(
        "A model in opset {opset} cannot be built in {precision}: the workbench knows opsets up to {newest}. Set dtype \
         to source, and optimize below O4.",
        newest = familiar::NEWEST_OPSET
    )]
    UnknownOpset { opset: i64, precision: Precision },
    #[error("O4 is O3 in fp16, so it cannot be built in {0}. Set dtype to source or fp16, or choose O3.")]
    O4WithOtherPrecision(Precision),
    #[error("{precision} would change nothing: the model has no {lacks}. Set dtype to source, and optimize below O4.")]
    NothingToConvert { precision: Precision, lacks: &'static str },
    #[error("{0} would change nothing, since keep names all that it converts. Keep fewer modules.")]
    AllKept(Precision),
    #[error("keep-as=int8-weights is no finer than {0}. Set keep-as to source.")]
    KeptCoarser(Precision),
}

impl UserError for ExportError {}

/// What a conversion is told beside the export config.
#[derive(Default)]
pub struct Guidance<'a> {
    pub kept: Kept,
    /// It is applied first, and the ranges and the codebook are of the model as it leaves that.
    pub smoothing: Option<&'a Smoothing>,
    /// `int8-static` needs them.
    pub ranges: Option<&'a Ranges>,
    /// The values that are too large for fp16.
    pub large_values: BTreeSet<String>,
    /// The layers whose block size is set. The first that names a layer counts.
    pub block_sizes: Vec<(usize, Kept)>,
    /// `MatMulNBits`' attribute.
    pub accuracy_level: Option<i64>,
    /// With none, each weight is rounded to its nearest code.
    pub codebook: Option<&'a Codebook>,
}

impl Guidance<'_> {
    /// All that `export` itself says, with the layers of `source` that it names.
    pub fn of(source: &Model, export: &BuildOptions) -> Result<Self, NoMatch> {
        let of_size = |(size, parameter, modules)| {
            Ok((size, Kept::of(source, Some(modules)).map_err(|error| NoMatch { parameter, ..error })?))
        };
        let block_sizes = export.block_sizes.each().map(of_size).collect::<Result<_, _>>()?;
        Ok(Self {
            kept: Kept::of(source, export.keep.as_deref())?,
            block_sizes,
            accuracy_level: export.accuracy_level,
            ..Self::default()
        })
    }
}

/// A build that lacks only its conversion to a smaller type.
#[derive(Clone, Copy)]
pub struct Prepared {
    precision: Precision,
    keep_as: KeepAs,
    /// The source's.
    stored: Storage,
}

/// How far a build may run parts of the model on rten.
#[derive(Clone, Copy)]
pub enum Evaluation<'a> {
    /// Not at all. The passes that would are skipped, and say so.
    Unavailable,
    /// To fold what follows from the weights and the declared shapes.
    Constants,
    /// That too, and the axes are fixed at a trace's. It is of the same model, with no input fixed.
    AtShapes(&'a Trace),
}

/// A whole build that needs no guidance.
pub fn apply(
    model: &mut Model,
    export: &BuildOptions,
    evaluation: Evaluation,
    log: &mut PassLog,
) -> Result<(), ExportError> {
    prepare(model, export, evaluation, log)?.narrow(model, &Guidance::default(), log)
}

/// `model` is repaired. [`Evaluation::AtShapes`] is for `export.fix_axes`, and only for that.
pub fn prepare(
    model: &mut Model,
    export: &BuildOptions,
    evaluation: Evaluation,
    log: &mut PassLog,
) -> Result<Prepared, ExportError> {
    let precision = match (export.optimize, export.dtype) {
        (Optimize::O4, Precision::Source | Precision::Fp16) => Precision::Fp16,
        (Optimize::O4, other) => return Err(ExportError::O4WithOtherPrecision(other)),
        (_, asked) => asked,
    };
    let asked = export.opset.unwrap_or(model.opset());
    if asked != model.opset() && !opset::TARGETS.contains(&asked) {
        return Err(ExportError::OpsetOutOfRange(asked));
    }
    if precision != Precision::Source && model.opset() > familiar::NEWEST_OPSET {
        return Err(ExportError::UnknownOpset { opset: model.opset(), precision });
    }
    let trace = if let Evaluation::AtShapes(trace) = evaluation { Some(trace) } else { None };
    let shapes = fold::fixed_shapes(&model.graph, trace);
    let stored = precision::floats(model);
    let has_rten = !matches!(evaluation, Evaluation::Unavailable);
    let mut build = Build { model, log, level: export.optimize, precision, stored, has_rten };
    if trace.is_some() || (export.fix_axes && !has_rten) {
        build.fix_axes(&shapes);
    }
    build.widen();
    build.simplify(&shapes);
    // Fusions come after, so that they are those which the built file's opset has.
    build.convert_opset(asked, shapes)?;
    build.fuse(export.ort_limits.is_none());
    Ok(Prepared { precision, keep_as: export.keep_as, stored })
}

/// Converts `model` to opset `newest` if its own is later, for an engine that knows no later one.
pub fn bring_down(model: &mut Model, newest: i64, log: &mut PassLog) -> Result<(), Obstacle> {
    if model.opset() <= newest {
        return Ok(());
    }
    // A conversion that is refused stops halfway.
    let mut converted = model.clone();
    log.run(&format!("Convert to opset {newest}"), &mut converted, |model| opset::convert(model, newest))?;
    *model = converted;
    Ok(())
}

/// Makes `model` a file that an older ONNX Runtime loads, as far as its opsets and its IR version decide that.
pub fn keep_within(model: &mut Model, limits: OrtLimits, log: &mut PassLog) -> Result<(), Obstacle> {
    bring_down(model, limits.newest_opset, log)?;
    // It refuses a domain's version that it does not know, even where no node is of that domain.
    let used: HashSet<&str> = model.graph.all_nodes().filter_map(|node| Some(node.op.rsplit_once('.')?.0)).collect();
    model.opsets.retain(|domain, _| domain.is_empty() || used.contains(domain.as_str()));
    model.ir_version = model.ir_version.min(ir::of_opset("", limits.newest_opset));
    Ok(())
}

struct Build<'a> {
    model: &'a mut Model,
    log: &'a mut PassLog,
    level: Optimize,
    precision: Precision,
    /// The source's.
    stored: Storage,
    has_rten: bool,
}

impl Build<'_> {
    fn pass<T: Into<Outcome>>(&mut self, name: &str, pass: impl FnOnce(&mut Model) -> T) {
        let outcome = |model: &mut Model| match familiar::check_opset(model.opset()) {
            Ok(()) => with_unfamiliar_aside(model, pass).into(),
            Err(reason) => Outcome { rewrites: 0, note: Some(format!("Skipped: {reason}.")) },
        };
        let Ok(()) = self.log.run(name, self.model, |model| Ok::<_, Infallible>(outcome(model)));
    }

    /// A pass that runs rten's kernels, or that needs what they gave.
    fn pass_on_rten<T: Into<Outcome>>(&mut self, name: &str, pass: impl FnOnce(&mut Model) -> T) {
        if self.has_rten {
            self.pass(name, pass);
        } else {
            self.pass(name, |_| Outcome { rewrites: 0, note: Some(NEEDS_RTEN.into()) });
        }
    }

    fn fix_axes(&mut self, shapes: &Shapes) {
        self.pass_on_rten("Fix the axes", |model| {
            let mut fixed = 0_usize;
            for port in model.graph.inputs.iter_mut().chain(&mut model.graph.outputs) {
                if let Some(sizes) = shapes.get(&port.name) {
                    let shape = Some(sizes.iter().copied().map(Dim::Fixed).collect());
                    fixed += usize::from(port.shape != shape);
                    port.shape = shape;
                }
            }
            fixed
        });
    }

    /// Every conversion starts from fp32.
    fn widen(&mut self) {
        let stored = self.stored;
        let precision = self.precision;
        if precision == Precision::Fp32
            || (stored.is_half() && precision.row().storage.is_some_and(|asked| asked != stored))
        {
            self.pass("Widen to fp32", |model| {
                let rewrites = half::widen(&mut model.graph);
                let note = match rewrites {
                    _ if is_quantised(model) => Some(STAYS_QUANTISED),
                    0 => Some("The source has nothing in half precision."),
                    _ => None,
                };
                Outcome { rewrites, note: note.map(String::from) }
            });
        }
    }

    fn simplify(&mut self, shapes: &Shapes) {
        if self.level == Optimize::None {
            return;
        }
        self.pass("Remove identities", |model| tidy::remove_identities(&mut model.graph));
        self.pass_on_rten("Fold constants", |model| {
            let outcome = fold::fold_constants(model, shapes);
            // Folding shows more of them: a product with one, say, or what is left of an `If`.
            Outcome { rewrites: outcome.rewrites + tidy::remove_identities(&mut model.graph), ..outcome }
        });
        self.pass("Remove dead nodes", |model| model.graph.remove_dead());
        self.pass("Merge duplicates", |model| tidy::merge_duplicates(&mut model.graph));
        self.pass("Fuse Conv and BatchNormalization", fuse::conv_batch_norm);
    }

    fn convert_opset(&mut self, asked: i64, mut shapes: Shapes) -> Result<(), ExportError> {
        let source = self.model.opset();
        let precision = self.precision;
        let target = asked.max(precision.row().least_opset);
        if (asked, target) == (source, source) {
            return Ok(());
        }
        // The conversion may hand out the names of values that have gone.
        let defined: HashSet<&str> = self.model.graph.all_graphs().into_iter().flat_map(Graph::defines).collect();
        shapes.retain(|name, _| defined.contains(name.as_str()));
        let note = (target > asked).then(|| format!("Raised from {asked}: {precision} needs opset {target} or later."));
        let convert = |model: &mut Model| opset::convert(model, target).map(|rewrites| Outcome { rewrites, note });
        let converted = self.log.run(&format!("Convert to opset {target}"), self.model, convert);
        converted.map_err(|obstacle| ExportError::Opset { target, obstacle })?;
        if target < source && self.level > Optimize::None {
            self.pass_on_rten("Fold what the conversion added", |model| {
                let outcome = fold::fold_constants(model, &shapes);
                model.graph.remove_dead();
                outcome
            });
        }
        Ok(())
    }

    fn fuse(&mut self, with_attention: bool) {
        if self.level >= Optimize::O2 {
            self.pass("Fuse LayerNormalization", fuse::layer_norm);
            self.pass("Fuse Gelu", fuse::gelu);
            self.pass("Fuse Gemm", fuse::gemm);
        }
        if self.level >= Optimize::O3 {
            self.pass("Approximate GELU with tanh", fuse::approximate_gelu);
        }
        // Its operators stay in fp32, take no calibrated values, and hide sizes from the passes above.
        use Precision::*;
        let precision = self.precision;
        if with_attention && self.level >= Optimize::O2 && matches!(precision, Source | Fp32 | Int8Weights | Int8 | Q4)
        {
            self.pass("Fuse attention", |model| fuse::attention(model, precision != Q4, precision == Int8));
        }
    }
}

impl Prepared {
    pub(crate) fn precision(&self) -> Precision {
        self.precision
    }

    pub fn narrow(&self, model: &mut Model, guidance: &Guidance, log: &mut PassLog) -> Result<(), ExportError> {
        let Self { precision, keep_as, stored } = *self;
        let quantised = is_quantised(model);
        let (name, lacks) = match precision {
            Precision::Source | Precision::Fp32 => return Ok(()),
            Precision::Fp16 => ("Convert to fp16", "fp32 weight or matrix product that fits it"),
            Precision::Bf16 => ("Store weights as bf16", "fp32 weight that fits it"),
            Precision::Int8 => ("Quantise to int8", "fp32 weight that bears rounding"),
            Precision::Int8Weights => ("Store weights in 8 bits", "fp32 weight that bears rounding"),
            Precision::Int8Static => {
                ("Quantise to calibrated int8", "Conv, MatMul or Gemm with such a weight that the examples reach")
            }
            Precision::Q4 | Precision::Q4f16 => {
                ("Store weights in 4 bits", "MatMul or Gemm with a weight that bears rounding")
            }
        };
        if keep_as == KeepAs::Int8Weights && !guidance.kept.is_empty() && !precision.is_coarser_than_weights() {
            return Err(ExportError::KeptCoarser(precision));
        }
        if let Some(smoothing) = guidance.smoothing.filter(|smoothing| !smoothing.is_empty()) {
            log.run("Move outliers into the weights", model, |model| Ok::<_, ExportError>(smooth(model, smoothing)))?;
        }
        log.run(name, model, |model| {
            let mut outcome = if precision.row().storage == Some(stored) && !quantised {
                0.into()
            } else {
                with_unfamiliar_aside(model, |model| self.convert(model, guidance))
            };
            if quantised {
                outcome.note = Some(outcome.note.map_or(STAYS_QUANTISED.into(), |n| format!("{n} {STAYS_QUANTISED}")));
            } else if precision.row().storage == Some(stored) {
                outcome.note = Some(format!("The source is already stored as {precision}."));
            } else if outcome.rewrites == 0 && guidance.kept.is_empty() {
                return Err(ExportError::NothingToConvert { precision, lacks });
            } else if outcome.rewrites == 0 {
                return Err(ExportError::AllKept(precision));
            }
            Ok(outcome)
        })
    }

    fn convert(&self, model: &mut Model, guidance: &Guidance) -> Outcome {
        let is_exact = |node: &Node| self.keep_as == KeepAs::Source && guidance.kept.has(node);
        let converts = |node: &Node| !is_exact(node);
        let outcome = match self.precision {
            Precision::Fp16 => half::to_fp16(&mut model.graph, &converts, &guidance.large_values),
            Precision::Bf16 => half::store_as(&mut model.graph, DType::BF16, &converts),
            precision => {
                self.halve_floats(model, &converts, &guidance.large_values);
                quantise::quantise(model, precision, self.keep_as, guidance, None)
            }
        };
        // What is kept was widened with the rest.
        if self.stored.is_half() && !guidance.kept.is_empty() {
            let dtype = if self.stored == Storage::Fp16 { DType::F16 } else { DType::BF16 };
            half::store_as(&mut model.graph, dtype, &is_exact);
        }
        outcome
    }

    /// Before a quantisation that leaves the rest in fp16.
    fn halve_floats(&self, model: &mut Model, converts: &dyn Fn(&Node) -> bool, large_values: &BTreeSet<String>) {
        if self.precision.row().floats == Storage::Fp16 {
            half::to_fp16(&mut model.graph, converts, large_values);
            provenance::attribute_inserted(&mut model.graph);
        }
    }

    /// Leaves `model` as its quantiser will find it, and returns its layers. See [`BuildOptions::mixes_storage`].
    pub(crate) fn layers_to_round(&self, model: &mut Model, is_mixed: bool) -> Vec<gptq::Layer> {
        with_unfamiliar_aside(model, |model| {
            self.halve_floats(model, &|_| true, &BTreeSet::new());
            gptq::layers(model, self.precision, is_mixed)
        })
    }

    /// In place of [`Prepared::narrow`]: makes a model with [`SWITCHES`], and returns the layers that they switch.
    pub fn probe(&self, model: &mut Model, guidance: &Guidance, names: LayerNames) -> Vec<Layer> {
        guidance.smoothing.iter().for_each(|smoothing| _ = smooth(model, smoothing));
        let mut probe = Probe::new(names, model);
        with_unfamiliar_aside(model, |model| {
            quantise::quantise(model, self.precision, self.keep_as, guidance, Some(&mut probe))
        });
        probe.finish(model)
    }
}

pub(crate) fn smooth(model: &mut Model, smoothing: &Smoothing) -> Outcome {
    if smoothing.is_empty() { 0.into() } else { with_unfamiliar_aside(model, |model| smoothing.apply(model)) }
}

const NEEDS_RTEN: &str = "Skipped: this pass computes values on rten, which is not available for this model.";
const STAYS_QUANTISED: &str = "What the source has quantised stays as it is.";

/// The fp16 values that were seen beyond fp16's range, with their magnitudes, largest first.
pub fn fp16_overflows(built: &Trace) -> Vec<(String, f64)> {
    let beyond = built.facts.iter().filter(|(_, fact)| fact.dtype == DType::F16 && fact.max_abs > FP16_MAX);
    let mut found: Vec<_> = beyond.map(|(name, fact)| (name.clone(), fact.max_abs)).collect();
    found.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    found
}
