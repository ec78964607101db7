use std::cell::Cell;

use tensor::{DType, Tensor};

use super::*;

struct Ticking(Cell<f64>);

impl Clock for Ticking {
    fn now(&self) -> f64 {
        self.0.replace(self.0.get() + 1.0)
    }

    async fn pause(&self) {}
}

/// It keeps the sum of all that it was fed. Its top token is that sum's last digit, and its next is the digit after.
#[derive(Default)]
struct Summing {
    inputs: Tensors,
    outputs: Tensors,
}

impl Engine for Summing {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.inputs.insert(input.into(), tensor.clone());
        Ok(())
    }

    fn fetch(&mut self, _: Option<&[String]>) -> Result<(), EngineError> {
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        let sum: f32 = ["x", "past"].iter().filter_map(|&name| self.inputs.get(name)).flat_map(Tensor::to_f32s).sum();
        let logits = (0..10).map(|token| [4.0, 3.0].get((token + 10 - sum as usize % 10) % 10).copied().unwrap_or(0.0));
        let sum = Tensor::f32s(&[1], vec![sum]);
        let logits = Tensor::f32s(&[1, 1, 10], logits.collect());
        self.outputs = Tensors::from([("sum".into(), sum.clone()), ("present".into(), sum), ("logits".into(), logits)]);
        Ok(())
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        let tensor = self.outputs.swap_remove(output).unwrap();
        self.feed(input, &tensor)
    }

    fn start_profile(&mut self, _: &[crate::profile::Step]) -> Result<(), EngineError> {
        unreachable!("a workload is not profiled")
    }

    async fn end_profile(&mut self) -> Result<Vec<crate::profile::Kernel>, EngineError> {
        unreachable!("a workload is not profiled")
    }

    fn outputs(&self) -> Vec<String> {
        self.outputs.keys().cloned().collect()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        Ok(self.outputs[output].clone())
    }
}

fn run_all<const N: usize>(
    spec: WorkloadSpec,
    given: Tensors,
    calls: [RunWorkload; N],
) -> [(WorkloadRun, Option<Tensors>); N] {
    let mut workload = Workload::new(vec![0, 1], spec, given);
    let mut engines = [(); 2].map(|()| Some(Summing::default()));
    calls.map(|call| pollster::block_on(workload.run(&mut engines, &Ticking(0.0.into()), &call)).unwrap())
}

fn stage(part: usize, has_cache: bool) -> Stage {
    let cache =
        Cache { input: "past".into(), output: "present".into(), dtype: DType::F32, empty: vec![0], is_constant: false };
    let ids = Input { name: "x".into(), dtype: DType::I64, rank: 2, supply: Supply::Ids };
    Stage { part, result: "logits".into(), inputs: vec![ids], caches: Vec::from_iter(has_cache.then_some(cache)) }
}

fn generation(decoder: Stage, with_past: Option<Stage>) -> Generation {
    Generation { decoder, with_past, prompt: Some(vec![1, 2]), most_tokens: 5, ..Generation::default() }
}

#[test]
fn every_form_of_decoder_gives_the_same_tokens_each_time() {
    for (decoder, with_past) in
        [(stage(0, true), None), (stage(0, false), None), (stage(0, false), Some(stage(1, true)))]
    {
        let in_steps = |count| RunWorkload { pauses_at: Some(count), ..RunWorkload::default() };
        let calls = [RunWorkload::default(), in_steps(2), in_steps(9), RunWorkload::default()];
        let tokens = run_all(WorkloadSpec::Generation(generation(decoder, with_past).into()), Tensors::new(), calls)
            .map(|(run, _)| run.tokens);
        assert_eq!(tokens, [&[3, 6, 2, 4, 8][..], &[3, 6], &[3, 6, 2, 4, 8], &[3, 6, 2, 4, 8]]);
    }
}

#[test]
fn it_ends_at_its_token_spares_those_that_are_suppressed_and_weighs_forced_ones() {
    let spec = Generation { ends: vec![7], suppressed_first: vec![3], ..generation(stage(0, true), None) };
    let forced = RunWorkload { forced: Some(vec![4, 8, 0]), ..RunWorkload::default() };
    let [(free, _), (forced, _)] =
        run_all(WorkloadSpec::Generation(spec.into()), Tensors::new(), [RunWorkload::default(), forced]);
    assert_eq!((free.tokens, free.prompt_tokens, free.steps_ms), (vec![4, 7], 2, vec![1.0; 2]));
    assert_eq!((forced.tokens, forced.gaps), (vec![4, 7, 5], vec![0.0, 0.25, 1.0]));
}

#[test]
fn a_stream_overlaps_pads_and_starts_afresh() {
    let state = State { input: "past".into(), output: "present".into(), dtype: DType::F32, shape: vec![1] };
    let input = "x".into();
    let states = vec![state];
    let outputs = vec!["sum".into()];
    let stream = Stream {
        input,
        dtype: DType::F32,
        shape: vec![1, 3],
        window: 3,
        overlap: 1,
        states,
        outputs,
        synthetic_chunks: 0,
    };
    let wave = Tensors::from([(WAVE.into(), Tensor::f32s(&[5], vec![1.0, 2.0, 3.0, 4.0, 5.0]))]);
    for (run, outputs) in run_all(WorkloadSpec::Stream(stream), wave, [RunWorkload::default(), RunWorkload::default()])
    {
        assert_eq!((run.steps_ms.len(), outputs.unwrap()["sum"].to_f32s()), (3, vec![3.0, 12.0, 21.0]));
    }
}

#[test]
fn a_run_records_the_inputs_of_its_prefill_and_of_the_step_in_its_middle() {
    let spec = WorkloadSpec::Generation(generation(stage(0, true), None).into());
    let mut workload = Workload::new(vec![0], spec, Tensors::new());
    let call = RunWorkload { records: 1, ..RunWorkload::default() };
    let (run, _) =
        pollster::block_on(workload.run(&mut [Some(Summing::default())], &Ticking(0.0.into()), &call)).unwrap();
    let steps = Vec::from_iter(run.recorded.iter().map(|step| (step.name.as_str(), step.calls)));
    assert_eq!((steps, &run.tokens[..]), (vec![("prefill", 1), ("decode", 4)], &[3, 6, 2, 4, 8][..]));
    let feeds =
        std::iter::from_fn(|| workload.take_feeds()).map(|feeds| ["x", "past"].map(|name| feeds[name].to_f32s()));
    assert_eq!(Vec::from_iter(feeds), [[vec![1.0, 2.0], vec![]], [vec![2.0], vec![12.0]]]);
}
