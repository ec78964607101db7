"""Each rule of opset conversion, fusion and quantisation, on a graph of a few nodes."""

import numpy as np
import onnx
import pytest
from conftest import Refused, assert_close, on_onnxruntime

rng = np.random.default_rng(0)
FEED = {"x": rng.standard_normal((2, 3, 4, 5), np.float32), "i": rng.integers(-5, 5, (4, 5))}


def floats(name, *shape, low=-1.0):
    values = ", ".join(f"{value:.4f}" for value in rng.uniform(low, 1, shape).flat)
    return f"{name} = Constant <value = float[{', '.join(map(str, shape))}] {{{values}}}> ()\n"


def scalar(name, value, kind="float"):
    return f"{name} = Constant <value = {kind} {{{value}}}> ()\n"


def vector(name, *values, kind="int64"):
    return f"{name} = Constant <value = {kind}[{len(values)}] {{{', '.join(map(str, values))}}}> ()\n"


@pytest.fixture
def source(tmp_path):
    """Saves a graph from x and i to y."""

    def save(opset, body):
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["" : {opset}]> g (float[n, 3, 4, 5] x, int64[4, 5] i) => () {{ {body} }}'
        )
        model.graph.output.add(name="y")
        model = onnx.shape_inference.infer_shapes(model)
        result = on_onnxruntime(model.SerializeToString(), [FEED])
        kind, rank = onnx.helper.np_dtype_to_tensor_dtype(result[0]["y"].dtype), result[0]["y"].ndim
        model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", kind, [None] * rank))
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx", result

    return save


CONVERSIONS = [
    (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)"),
    (9, vector("s", 1, 1, 2, 2, kind="float") + 'y = Upsample <mode = "linear"> (x, s)'),
    (10, vector("s", 1, 1, 0.75, 0.6, kind="float") + "y = Resize (x, s)"),
    (9, "y = Slice <starts = [1, -3], ends = [3, 99], axes = [1, 3]> (x)"),
    (9, "y, at = TopK <k = 2> (x)"),
    (10, "y = Clip <max = 0.5> (x)"),
    (10, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5> (x)"),
    (10, "y = Dropout <ratio = 0.3> (x)"),
    (11, "y = Softmax (x)"),
    (11, "y = LogSoftmax <axis = 3> (x)"),
    (11, "a, y = Split <axis = 3, split = [2, 3]> (x)"),
    (11, "a, y = Split <axis = 2> (x)"),
    (11, "a = ReduceSum <axes = [1]> (x)\n b = Squeeze <axes = [1]> (a)\n y = ReduceMax <axes = [-1]> (b)"),
    (13, "y = Softmax <axis = 1> (x)"),
    (13, vector("s", 2, 3, 8, 7) + 'y = Resize <mode = "linear"> (x, , , s)'),
    (13, "y = Celu <alpha = 2.0> (x)"),
    (13, scalar("e", 3, "int64") + "y = Pow (x, e)"),
    (13, scalar("a", -2, "int64") + scalar("b", 1, "int64") + "y = Clip (i, a, b)"),
    (13, scalar("a", -2, "int64") + "n = Neg (i)\n m = Min (i, n)\n y = Max (m, a, i)"),
    (13, "n = Neg (i)\n y = GreaterOrEqual (i, n)"),
    (13, "q = Cast <to = 3> (i)\n" + floats("s", 4) + vector("z", 1, 2, 3, 4, kind="int8") + "y = DequantizeLinear <axis = 0> (q, s, z)"),
    (14, "y = HardSwish (x)"),
    (14, "y = Trilu (x)"),
    (14, scalar("k", -1, "int64") + "y = Trilu <upper = 0> (i, k)"),
    (14, vector("s", -1, 20) + "y = Reshape <allowzero = 1> (x, s)"),
    (15, "y = Shape <start = 1, end = -1> (x)"),
    (15, "y = CastLike (i, x)"),
    (17, floats("s", 4, 5) + "y = LayerNormalization <axis = 2, epsilon = 0.1> (x, s)"),
    (18, "y = Mish (x)"),
    (18, "a, y = Split <axis = -1, num_outputs = 2> (x)"),
    (18, "y = ReduceMean <keepdims = 0> (x)"),
    (19, "y = AveragePool <kernel_shape = [2, 2], dilations = [1, 1]> (x)"),
    (20, 'y = Gelu <approximate = "tanh"> (x)'),
    (23, floats("s", 5) + "y = RMSNormalization (x, s)"),
    (24, "y = Swish <alpha = 1.7> (x)"),
]  # fmt: skip


@pytest.mark.parametrize("target", [11, 13, 21])
@pytest.mark.parametrize("opset, body", CONVERSIONS, ids=[f"{v}-{b.split('y = ')[-1].split()[0]}" for v, b in CONVERSIONS])
def test_conversion_keeps_the_meaning(build, source, opset, body, target):
    path, expected = source(opset, body)
    built = build(path, optimize="none", opset=target)
    assert built.opset == target
    assert_close(on_onnxruntime(built.path, [FEED]), expected, 1e-5)


def test_what_cannot_be_converted_is_named(build, source):
    path, _ = source(18, "y = BitwiseNot (i)")
    with pytest.raises(Refused, match="opset 17. BitwiseNot .* needs opset 18 or later"):
        build(path, opset=17)


MATRIX = "m = Flatten <axis = 3> (x)\n"
FUSIONS = {
    "Conv": floats("w", 2, 3, 1, 1) + floats("b", 2) + floats("s", 2) + floats("t", 2) + floats("u", 2)
    + floats("v", 2, low=0.1) + "c = Conv (x, w, b)\n y = BatchNormalization (c, s, t, u, v)",
    "Flatten Gemm": MATRIX + floats("w", 5, 2) + floats("b", 2) + "p = MatMul (m, w)\n y = Add (b, p)",
    "MatMul Add": floats("w", 5, 2) + floats("b", 2) + "p = MatMul (x, w)\n y = Add (p, b)",
    "Gelu": scalar("r", 0.70710678) + scalar("one", 1) + scalar("h", 0.5)
    + "a = Mul (r, x)\n e = Erf (a)\n g = Add (one, e)\n p = Mul (h, g)\n y = Mul (x, p)",
    "Mul Erf Add Mul Mul": scalar("r", 0.71) + scalar("one", 1) + scalar("h", 0.5)
    + "a = Mul (r, x)\n e = Erf (a)\n g = Add (one, e)\n p = Mul (h, g)\n y = Mul (x, p)",
    "LayerNormalization": vector("a", 2, 3) + scalar("e", 0.1) + floats("s", 4, 5)
    + "m = ReduceMean (x, a)\n d = Sub (x, m)\n q = Mul (d, d)\n v = ReduceMean (q, a)\n p = Add (v, e)\n"
    + "r = Sqrt (p)\n z = Div (d, r)\n y = Mul (s, z)",
    "ReduceMean Sub Mul ReduceMean Add Sqrt Div Mul": vector("a", 2) + scalar("e", 0.1) + floats("s", 5)
    + "m = ReduceMean (x, a)\n d = Sub (x, m)\n q = Mul (d, d)\n v = ReduceMean (q, a)\n p = Add (v, e)\n"
    + "r = Sqrt (p)\n z = Div (d, r)\n y = Mul (s, z)",
}  # fmt: skip


@pytest.mark.parametrize("operators", FUSIONS)
def test_o2_fuses_a_pattern_and_not_its_lookalike(build, source, operators):
    path, expected = source(20, FUSIONS[operators])
    built = build(path, [FEED], optimize="O2")
    assert [node.op_type for node in built.model.graph.node] == operators.split()
    assert_close(on_onnxruntime(built.path, [FEED]), expected, 1e-5)
    assert_close(built.on_rten, expected, 1e-5)


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "int8", "int8-weights", "q4"])
def test_every_attribute_of_gemm_survives(build, source, dtype):
    gemm = "y = Gemm <alpha = 0.5, beta = 2.0, transA = 1, transB = 1> (m, w, b)"
    path, expected = source(13, MATRIX + floats("w", 3, 24) + floats("b", 3) + gemm)
    built = build(path, [FEED], dtype=dtype)
    tolerance = 1e-1 if dtype == "q4" else 2e-2
    assert_close(on_onnxruntime(built.path, [FEED]), expected, tolerance)
    assert_close(built.on_rten, expected, tolerance)


def test_int8_weights_of_one_sign_do_not_saturate(build, source):
    path, expected = source(13, "a = Flatten (x)\n m = Abs (a)\n" + floats("w", 60, 32, low=0.9) + "y = MatMul (m, w)")
    built = build(path, [FEED], dtype="int8")
    assert_close(on_onnxruntime(built.path, [FEED]), expected, 1e-2)
    assert_close(built.on_rten, expected, 1e-2)


@pytest.mark.parametrize("target", [11, 19, 21])
@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_last_window_in_the_padding_converts_to_a_valid_file(build, source, pool, target):
    path, expected = source(22, f"y = {pool} <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)")
    try:
        built = build(path, optimize="none", opset=target)
    except Refused as refusal:
        assert "ceil_mode" in str(refusal)
    else:
        assert_close(on_onnxruntime(built.path, [FEED]), expected, 1e-5)


def test_an_input_that_the_older_operator_lacks_is_refused(build, source):
    path, _ = source(24, vector("n", 3, 4) + "y = Attention (x, x, x, , , , n)")
    with pytest.raises(Refused, match="Attention"):
        build(path, optimize="none", opset=23)


@pytest.mark.parametrize("opset, version", [(11, 6), (17, 8), (21, 10)])
def test_the_ir_version_is_the_lowest_for_the_opset(build, source, opset, version):
    assert build(source(20, "y = Relu (x)")[0], opset=opset).model.ir_version == version
