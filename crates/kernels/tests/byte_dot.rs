//! The 8-bit dot product of each kind of processor, emulated. It is a program of its own, since that choice is global.

use std::borrow::Cow;

use rten::Value;
use rten_tensor::Tensor;
use workbench_kernels::codes::Quantisation;
use workbench_kernels::convolution::{ConvolutionSpec, Filters, Window};
use workbench_kernels::epilogue::Epilogue;
use workbench_kernels::linear::LinearSpec;
use workbench_kernels::matrix::{MatrixSpec, Stored};
use workbench_kernels::{ByteDot, Kernel, KernelSpec, MatrixStore, byte_dot, emulate_byte_dot};

/// Half of them are extreme, as a saturating sum needs.
fn bytes(count: usize) -> Vec<u8> {
    (0..count).map(|at| if at / 6 % 2 == 0 { [0, 127, 128, 255][at / 12 % 4] } else { (at * at % 251) as u8 }).collect()
}

fn outputs(channels: usize, is_signed: bool) -> [Vec<Value>; 2] {
    let columns = 19;
    let stored = Stored::Codes { is_signed, zeros: (-9..10).collect() };
    let matrix = |taps| MatrixSpec {
        columns,
        channels,
        taps,
        is_by_column: true,
        stored: stored.clone(),
        scales: vec![0.25; columns],
        multiplies_codes: true,
    };
    let run = |spec: KernelSpec, taps: usize, input: Value| {
        let file = [spec.encode(), bytes(columns * channels * taps)].concat();
        Kernel::load(&file, &mut MatrixStore::new(), false).unwrap().run(vec![Cow::Owned(input)]).unwrap()
    };
    let (bias, epilogue) = (vec![1.5; columns], Epilogue::NONE);
    let linear = LinearSpec { matrix: matrix(1), matrix_number: 0, input: None, bias: bias.clone(), epilogue };
    let floats = Tensor::from_data(
        &[7, channels],
        Vec::from_iter(bytes(7 * channels).into_iter().map(|own| f32::from(own) - 90.0)),
    );
    let convolution = ConvolutionSpec {
        windows: vec![Window { size: 3, before: 1, after: 1, ..Window::POINT }; 2],
        filters: Filters::Dense(matrix(9)),
        input: Some(Quantisation { scale: 0.5, zero: 37, is_signed: false }),
        bias,
        epilogue,
    };
    let image = Tensor::from_data(&[1, channels, 5, 4], bytes(20 * channels));
    [run(KernelSpec::Linear(linear), 1, floats.into()), run(KernelSpec::Convolution(convolution), 9, image.into())]
}

#[test]
fn the_probe_tells_each_processor_and_all_give_the_same_bits() {
    let on = |kind: ByteDot| {
        emulate_byte_dot(kind);
        assert_eq!(byte_dot(), kind);
        [(3, true), (21, false), (32, true)].map(|(channels, is_signed)| outputs(channels, is_signed))
    };
    let in_sixteen_bits = on(ByteDot::Missing);
    assert_eq!(on(ByteDot::Saturating), in_sixteen_bits);
    assert_eq!(on(ByteDot::Signed), in_sixteen_bits);
    assert_eq!(on(ByteDot::Unsigned), in_sixteen_bits);
}
