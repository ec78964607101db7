//! Plants damage of several kinds in each output of each task. The default gate must fail on all of it.

use contract::reports::{Report, USUAL_LEAST_AGREEMENT};
use contract::settings::Limits;
use rand::{Rng, SeedableRng};
use tensor::{Tensor, Tensors};

use crate::tasks::{TaskCase, cases};

type Damage = fn(&Tensor) -> Vec<f32>;

const DAMAGES: [(&str, Damage); 8] = [
    ("reversed", |output| {
        let (mean, _) = mean_and_deviation(output);
        output.to_f32s().into_iter().map(|value| 2.0 * mean - value).collect()
    }),
    ("given to other examples", |output| rotated(output.to_f32s(), output.len() / output.shape[0])),
    ("shifted by one place", |output| rotated(output.to_f32s(), 1)),
    ("shifted in value", |output| {
        // Only some, since probabilities stay as they are when all logits move alike.
        let (_, deviation) = mean_and_deviation(output);
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        output.to_f32s().into_iter().map(|value| if rng.random() { value + 2.0 * deviation } else { value }).collect()
    }),
    ("zeroed", |output| vec![0.0; output.len()]),
    ("the same for every example", |output| output.row(0).to_f32s().repeat(output.shape[0])),
    ("noisy", |output| with_noise(output, mean_and_deviation(output).1)),
    ("NaN", |output| vec![f32::NAN; output.len()]),
];

fn mean_and_deviation(output: &Tensor) -> (f32, f32) {
    let values = output.to_f32s();
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / values.len() as f32).sqrt())
}

fn rotated(mut values: Vec<f32>, by: usize) -> Vec<f32> {
    values.rotate_left(by);
    values
}

fn with_noise(output: &Tensor, reach: f32) -> Vec<f32> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    output.to_f32s().into_iter().map(|value| value + rng.random_range(-reach..=reach)).collect()
}

fn with_one_place_zeroed(output: &Tensor, [axis, place]: [usize; 2]) -> Vec<f32> {
    let stride: usize = output.shape[axis + 1..].iter().product();
    let zeroed = |(at, value)| if at / stride % output.shape[axis] == place { 0.0 } else { value };
    output.to_f32s().into_iter().enumerate().map(zeroed).collect()
}

fn passes(case: &TaskCase, build: &Tensors) -> bool {
    let report = Report { quality: Some(case.judged(&case.clues(), build)), ..Report::default() };
    results::gates::of_run(Limits { min_agreement: Some(USUAL_LEAST_AGREEMENT), ..Limits::default() }, &report)[0]
        .passed
}

fn with_values(case: &TaskCase, output: &str, values: Vec<f32>) -> Tensors {
    let mut build = case.source.clone();
    build[output] = Tensor::f32s(&case.source[output].shape, values);
    build
}

#[test]
fn the_default_gate_fails_on_every_kind_of_damage() {
    let mut missed = Vec::new();
    for case in cases() {
        for (at, (name, output)) in case.source.iter().enumerate() {
            // These follow from other outputs, and are held only to the size of their values.
            let is_spared =
                case.stated["spared"].as_array().is_some_and(|spared| spared.contains(&name.as_str().into()));
            let mut planted = Vec::from_iter(DAMAGES.map(|(kind, damage)| (kind, damage(output))));
            planted.retain(|(kind, _)| !is_spared || ["zeroed", "NaN"].contains(kind));
            let vital = serde_json::from_value(case.stated["vital"].clone()).ok().filter(|_| at == 0);
            planted
                .extend(vital.map(|place| ("zeroed in one position or class", with_one_place_zeroed(output, place))));
            let passing =
                planted.into_iter().filter(|(_, values)| passes(&case, &with_values(&case, name, values.clone())));
            missed.extend(passing.map(|(kind, _)| format!("{}: {name} {kind}", case.name)));
        }
    }
    assert_eq!(missed, [""; 0]);
}

#[test]
fn it_passes_an_untouched_copy_and_one_that_is_only_rounded() {
    for case in cases() {
        let rounded =
            |(name, output): (&String, &Tensor)| (name.clone(), output.cast(tensor::DType::F16).cast(output.dtype));
        assert!(passes(&case, &case.source), "{}", case.name);
        assert!(passes(&case, &case.source.iter().map(rounded).collect()), "{}", case.name);
    }
}
