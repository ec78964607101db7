"""Every level, dtype and opset on every model of the zoo, at the fixture's sizes and at others."""

import re
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import ROOT, assert_close, on_onnxruntime

ZOO = ROOT / "tests/fixtures/zoo"
MODELS = sorted(folder.name for folder in ZOO.iterdir() if folder.is_dir())
LEVELS = ["none", "O1", "O2", "O3"]
DTYPES = ["source", "fp32", "fp16", "bf16", "int8"]
QUANTISED = ["int8-weights", "int8-static", "q4", "q4f16"]
LENGTHS = {"sequence_length", "encoder_sequence_length", "decoder_sequence_length"}

# Of an output's largest value. Engines differ where a value rounds to fp16, or falls on the edge of an int8 step.
BETWEEN_ENGINES = {"fp16": 1e-2, "int8": 5e-2, "int8-static": 1.5e-1, "q4": 2e-2, "q4f16": 2e-2}
FROM_SOURCE = {"O3": 2e-3, "fp16": 1e-2, "O4": 1e-2, "bf16": 5e-2, "int8": 1e-1, "int8-weights": 1e-1}
FROM_SOURCE |= {"int8-static": 3e-1, "q4": 6e-1, "q4f16": 6e-1}


def tolerance(table, name, *settings):
    traits = {name.rpartition("-")[2], *settings} | ({"fp16"} if "O4" in settings else set())
    # ONNX Runtime runs 4-bit weights on int8 activations.
    return max([1e-4, 2e-2 * ("q4" in traits)] + [table[trait] for trait in traits if trait in table])


def resized(model, feed):
    """`feed` with one more example and a longer sequence, wherever the model leaves those free."""
    other = {}
    for port in model.graph.input:
        values = feed[port.name]
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            more = dim.dim_param.startswith("batch") + 3 * bool(LENGTHS & set(dim.dim_param.split()))
            values = np.take(values, np.arange(values.shape[axis] + more), axis, mode="wrap") if more else values
        other[port.name] = values
    return other


@cache
def source(name):
    """The file, its feeds, and ONNX Runtime's outputs for them."""
    path = ZOO / name / "model.onnx"
    feed = dict(np.load(ZOO / name / "inputs.npz"))
    feeds = [feed, resized(onnx.load(path), feed)]
    if "use_cache_branch" in feed:
        feeds.append(feed | {"use_cache_branch": ~feed["use_cache_branch"]} | with_past(feed))
    return path, feeds, on_onnxruntime(path, feeds)


def with_past(feed):
    rng = np.random.default_rng(0)
    length = {"decoder": 2, "encoder": feed["encoder_hidden_states"].shape[1]}
    past = {name: values.shape for name, values in feed.items() if name.startswith("past")}
    return {"input_ids": feed["input_ids"][:, :1]} | {
        name: rng.standard_normal((*shape[:2], length[name.split(".")[2]], shape[3]), np.float32)
        for name, shape in past.items()
    }


def ports(model):
    return [(port.name, port.type) for port in [*model.graph.input, *model.graph.output]]


def check(build, name, runs=None, **export):
    path, feeds, expected = source(name)
    built = build(path, feeds[:runs], **export)
    outputs = on_onnxruntime(built.path, feeds[:runs])
    assert_close(built.on_rten, outputs, tolerance(BETWEEN_ENGINES, name, *export.values()))
    assert_close(outputs, expected[:runs], tolerance(FROM_SOURCE, name, *export.values()))
    return built


@pytest.mark.parametrize("optimize, dtype", [(level, dtype) for level in LEVELS for dtype in DTYPES] + [("O4", "source")])
@pytest.mark.parametrize("name", MODELS)
def test_level_and_dtype(build, name, optimize, dtype):
    built = check(build, name, optimize=optimize, dtype=dtype)
    assert ports(built.model) == ports(onnx.load(source(name)[0]))


@pytest.mark.parametrize("optimize, opset", [("none", None), ("O2", None), ("O2", 11)])
@pytest.mark.parametrize("dtype", QUANTISED)
@pytest.mark.parametrize("name", MODELS)
def test_quantised(build, name, dtype, optimize, opset):
    built = check(build, name, optimize=optimize, dtype=dtype, opset=opset)
    assert ports(built.model) == ports(onnx.load(source(name)[0]))


@pytest.mark.parametrize("dtype", ["int8", "int8-weights", "int8-static", "q4"])
@pytest.mark.parametrize("name", MODELS)
def test_calibrated_rounding(build, name, dtype):
    built = check(build, name, optimize="O2", dtype=dtype, rounding="calibrated")
    assert ports(built.model) == ports(onnx.load(source(name)[0]))
    is_quantised = name.endswith(("int8", "q4"))
    assert is_quantised or re.search(r"rounding is calibrated: [1-9]", built.passes[-1]["note"])


@pytest.mark.parametrize("dtype", ["q4", "q4f16"])
@pytest.mark.parametrize("name", ["bert", "llama", "t5-encoder", "vit", "whisper-encoder", "whisper-decoder-merged"])
def test_calibrated_rounding_leaves_less_error_on_onnxruntime(build, name, dtype):
    path, feeds, expected = source(name)
    output = next(iter(expected[0]))

    def error(rounding):
        built = build(path, feeds, optimize="O2", dtype=dtype, rounding=rounding)
        runs = on_onnxruntime(built.path, feeds)
        assert_close(built.on_rten, runs, BETWEEN_ENGINES[dtype])
        return sum(np.square(run[output] - right[output]).sum() for run, right in zip(runs, expected))

    assert error("calibrated") < 0.85 * error("nearest")


@pytest.mark.parametrize("rounding", ["nearest", "calibrated"])
@pytest.mark.parametrize("size", [16, 32, 64, 128])
def test_block_size(build, size, rounding):
    path, feeds, expected = source("llama")
    built = build(path, feeds, dtype="q4", rounding=rounding, block_sizes={f"of_{size}": "**"})
    products = [{own.name: own.i for own in node.attribute} for node in built.model.graph.node if node.op_type == "MatMulNBits"]
    assert products and all(own["block_size"] == min(size, 1 << (own["K"] - 1).bit_length()) for own in products)
    assert_close(built.on_rten, on_onnxruntime(built.path, feeds), BETWEEN_ENGINES["q4"])
    assert_close(built.on_rten, expected, FROM_SOURCE["q4"])


def test_scales_are_stored_in_fp16_and_onnxruntime_widens_them_once(build, tmp_path):
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> g (float[4, 128] x) => (float[4, 96] y) { y = MatMul(x, w) }')
    model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal((128, 96), np.float32), "w"))
    onnx.save(model, tmp_path / "source.onnx")
    feeds = [{"x": rng.standard_normal((4, 128), np.float32)}]
    built = build(tmp_path / "source.onnx", feeds, dtype="q4")
    assert_close(built.on_rten, on_onnxruntime(built.path, feeds), 1e-4)
    assert_close(built.on_rten, on_onnxruntime(tmp_path / "source.onnx", feeds), 0.15)
    assert onnx.TensorProto.FLOAT16 in {weight.data_type for weight in built.model.graph.initializer}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(built.path, options)
    folded = onnx.load(tmp_path / "folded.onnx").graph
    assert {node.input[2] for node in folded.node if node.op_type == "MatMulNBits"} <= {weight.name for weight in folded.initializer}


@pytest.mark.parametrize("name", ["resnet", "mobilenetv2-opset13"])
def test_onnxruntime_fuses_every_calibrated_convolution(build, name, tmp_path):
    path, feeds, _ = source(name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(build(path, feeds, dtype="int8-static").path, options)
    before, after = ([node.op_type for node in onnx.load(file).graph.node] for file in (path, tmp_path / "fused.onnx"))
    assert after.count("QLinearConv") == before.count("Conv") and after.count("QuantizeLinear") == 1


@pytest.mark.parametrize("dtype, operator", [("source", "Attention"), ("int8", "QAttention")])
@pytest.mark.parametrize("opset", [11, 14, 17])
@pytest.mark.parametrize("name", ["bert", "vit", "dinov2"])
def test_attention_is_fused_and_still_hides_padding(build, name, opset, dtype, operator):
    path, feeds, _ = source(name)
    feeds = [{key: value * (np.arange(value.shape[-1]) < 5) if "mask" in key else value for key, value in feeds[1].items()}]
    built = build(path, feeds, optimize="O2", dtype=dtype, opset=opset)
    operators = [node.op_type for node in built.model.graph.node]
    assert (operators.count(operator), operators.count("Softmax")) == (3, 0)
    for outputs in (built.on_rten, on_onnxruntime(built.path, feeds)):
        assert_close(outputs, on_onnxruntime(path, feeds), tolerance(FROM_SOURCE, name, dtype))


@pytest.mark.parametrize("opset", range(11, 24))
@pytest.mark.parametrize("name", MODELS)
def test_opset(build, name, opset):
    assert check(build, name, optimize="O2" if opset % 2 else "none", opset=opset).opset == opset


@pytest.mark.parametrize("optimize, opset", [("none", None), ("O1", 11), ("O4", 21)])
@pytest.mark.parametrize("name", MODELS)
def test_fixed_axes(build, name, optimize, opset):
    graph = check(build, name, runs=1, optimize=optimize, opset=opset, fix_axes=True).model.graph
    assert all(dim.HasField("dim_value") for port in graph.input for dim in port.type.tensor_type.shape.dim)
    if optimize != "none" and opset != 11:
        assert "Shape" not in {node.op_type for node in graph.node}
