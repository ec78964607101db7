"""Valid graphs that rten's optimizer or its kernels get wrong when they are left as they are."""

import numpy as np
import onnx
import pytest
from conftest import Refused, assert_close, on_onnxruntime

rng = np.random.default_rng(0)
FEED = {"x": rng.standard_normal((2, 4, 4), np.float32)}


def noise(*shape):
    return rng.standard_normal(shape, np.float32)


def whole(*values):
    return np.array(values, np.int64)


def saved(folder, body, weights, opset=17):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f'{header} g (float[n, 4, 4] x) => () {{ {body} }}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    model.graph.output.add(name="y")
    # Its own optimizer takes some of these for norms too.
    expected = on_onnxruntime(model.SerializeToString(), [FEED], optimize=False)
    y = expected[0]["y"]
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.helper.np_dtype_to_tensor_dtype(y.dtype), [None] * y.ndim))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", expected


def norm(keepdims):
    mean = f"ReduceMean <axes = [-1], keepdims = {keepdims}>"
    variance = f"m = {mean} (x) d = Sub (x, m) q = Pow (d, two) v = {mean} (q)"
    return f"{variance} p = Add (v, e) r = Sqrt (p) z = Div (d, r) u = Mul (z, s) y = Add (u, b)"


def four_bits(depth, inputs, **more):
    blocks = -(-depth // 16)
    body = "r = Reshape (x, flat) t = Tile (r, times) c = Slice (t, zero, depth, one)"
    body += f" y = com.microsoft.MatMulNBits <K = {depth}, N = 3, bits = 4, block_size = 16> (c, w, s{inputs})"
    sizes = {"flat": whole(2, 16), "times": whole(1, 3), "zero": whole(0), "one": whole(1), "depth": whole(depth)}
    return body, {**sizes, "w": rng.integers(0, 256, (3, blocks, 8), np.uint8), "s": noise(3 * blocks), **more}


NORM = {"two": np.float32(2), "e": np.float32(1e-5)}
CASES = {
    "a bias of one element": ("p = MatMul (x, w) y = Add (p, b)", {"w": noise(4, 3), "b": noise(1)}),
    "a bias that widens the product": ("p = MatMul (x, w) y = Add (p, b)", {"w": noise(4, 1), "b": noise(5)}),
    "a norm's scale for each head": (norm(1), {**NORM, "s": noise(4, 4), "b": noise(4)}),
    "a norm's shift for each head": (norm(1), {**NORM, "s": noise(4), "b": noise(4, 4)}),
    "means that drop their axis": ("w = Gather (x, i) " + norm(0).replace("(x", "(w"),
        {**NORM, "i": np.int64(0), "s": noise(4), "b": noise(4)}),
    "a one that adds an axis": ("a = Mul (x, one) y = Relu (a)", {"one": np.ones((1, 1, 1, 1), "f")}),
    "a scale that adds an axis": ("p = MatMul (x, w) y = Mul (p, s)", {"w": noise(4, 3), "s": noise(1, 1, 1, 1)}),
    "an output that is a constant": ("s = Shape (x) y = Gather (s, i)", {"i": np.int64(1)}),
    "copies that are not heads": ("u = Unsqueeze (x, a) e = Expand (u, s) y = Reshape (e, t)",
        {"a": whole(1), "s": whole(2, 3, 4, 4), "t": whole(2, 12, 4)}),
    "a whole exponent": ("y = Pow (x, e)", {"e": whole(2, 3, 1, 0)}),
    "outputs that nothing reads": ("y, mean, deviation = LayerNormalization (x, s)", {"s": noise(4)}),
    "4 bits in a ragged block": four_bits(40, ""),
    "4 bits with packed zero points": four_bits(48, ", z", z=rng.integers(0, 256, 6, np.uint8)),
    "4 bits with float zero points and a bias": four_bits(20, ", z, , b", z=8 + noise(6), b=noise(3)),
}  # fmt: skip


@pytest.mark.parametrize("optimize", ["none", "O1"])
@pytest.mark.parametrize("case", CASES)
def test_rten_gives_what_onnx_runtime_does(build, tmp_path, case, optimize):
    path, expected = saved(tmp_path, *CASES[case])
    assert_close(build(path, [FEED], optimize=optimize).on_rten, expected, 1e-4)


def test_the_phase_of_an_empty_bin_is_a_number(build, tmp_path):
    body = "r = Reshape (x, flat) q = Mul (r, zero) f = STFT (q, step, window) a = Gather <axis = 3> (f, re) b = Gather <axis = 3> (f, im)"
    weights = {"flat": whole(1, 32, 1), "zero": np.float32(0), "step": np.int64(4), "window": np.ones(8, "f")}
    weights |= {"re": np.int64(0), "im": np.int64(1)}
    path, _ = saved(tmp_path, body + " d = Div (b, a) y = Atan (d)", weights)
    assert np.isfinite(build(path, [FEED]).on_rten[0]["y"]).all()


def test_an_attribute_that_no_rewrite_knows_is_refused(build, tmp_path):
    path, _ = saved(tmp_path, "y = Mish (x)", {}, opset=18)
    model = onnx.load(path)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("beta", 2.0))
    onnx.save(model, path)
    for export in [{}, {"opset": 13}]:
        with pytest.raises(Refused, match='attribute "beta" is not one that the workbench knows'):
            build(path, [FEED], **export)


def test_int8_leaves_angles_exact(build, tmp_path):
    body = "h = MatMul (x, w) a = MatMul (positions, rates) c = Cos (a) y = Mul (h, c)"
    path, expected = saved(tmp_path, body, {"w": noise(4, 32), "positions": 500 * np.abs(noise(4, 1)), "rates": noise(1, 32)})
    assert_close(build(path, [FEED], dtype="int8", optimize="none").on_rten, expected, 5e-2)
