//! Stand-ins run, and do the work that their plan counts on.

use contract::reports::Dim;
use contract::reports::simulate::{Activation, Architecture, Block, Family, StandIn};
use predict::{Budget, Workload, architectures, plan};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use tensor::Tensors;
use workbench_model::graph::{Model, ValueInfo};
use workbench_model::{cost, repair, stand_in};

fn feeds(model: &Model) -> Tensors {
    let feed = |input: &ValueInfo| {
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { panic!("a free axis") };
        let shape: Vec<usize> = input.shape.iter().flatten().map(size).collect();
        (input.name.clone(), crate::support::noise(&mut Pcg64::seed_from_u64(1), &shape).cast(input.dtype))
    };
    model.graph.inputs.iter().map(feed).collect()
}

#[test]
fn every_planned_piece_runs_and_costs_what_the_plan_says() {
    let small = |family| Architecture { outputs: 200, ..architectures::transformer(family, 3, 128) };
    let decoder = small(Family::Decoder);
    let llama = Block { kv_heads: 1, rotary: true, gated: true, activation: Activation::Silu, ..decoder.block };
    let models = [
        small(Family::TextEncoder),
        small(Family::VisionTransformer),
        architectures::transformer(Family::AudioEncoder, 2, 128),
        Architecture { block: llama, ..decoder.clone() },
        decoder,
        architectures::resnet(&[2, 3], true),
        architectures::resnet(&[1, 2], false),
        architectures::sized(Family::OtherVision, 1_000_000),
    ];
    let work = Workload { batch: 2, tokens: 24, past: 5, height: 36, width: 50, frames: 61 };
    for budget in [Budget { flops: 1e8, bytes: 2e6 }, Budget { flops: 3e6, bytes: 1e6 }] {
        for piece in models.iter().flat_map(|model| plan(model, work, budget).unwrap()) {
            let mut model = stand_in::generate(&piece.stand_in).unwrap();
            let what = format!("{:?}", piece.stand_in);
            repair::fill_default_attributes(&mut model);
            let feeds = feeds(&model);
            let trace = crate::support::traced(&model, &feeds);
            crate::support::assert_close(
                &crate::support::run_on_rten(&model, &feeds, true),
                &trace.outputs,
                1e-3,
                &what,
            );
            let values = trace.outputs[0].to_f32s();
            assert!(values.iter().all(|value| value.abs() < 100.0) && trace.outputs[0].max_abs() > 0.1, "{what}");

            let by_operator = cost::flops_by_operator(&trace);
            let counted: u64 = ["MatMul", "Gemm", "Conv"].iter().filter_map(|op| by_operator.get(*op)).sum();
            let is_lookup = matches!(piece.stand_in, StandIn::Embedding { .. });
            assert!(is_lookup || (counted as f64 / piece.stand_in.flops() - 1.0).abs() < 0.01, "{what}: {counted}");
        }
    }
}

#[test]
fn one_that_would_not_fit_is_refused() {
    let refusal = stand_in::generate(&StandIn::Linear { rows: 1, inputs: 1 << 20, outputs: 1 << 20 }).unwrap_err();
    assert!(refusal.to_string().contains("4.40 TB"), "{refusal}");
}
