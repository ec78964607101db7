"""Writes models that test the limits of memory into the given folder: each a stack of products, 2048 wide."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 2048


def write(path: Path, megabytes: int, stored: str, external: bool = False) -> None:
    """With int8 weights, every `DequantizeLinear` comes first, as quantisers write them."""
    kind = TensorProto.FLOAT16 if stored == "float16" else TensorProto.FLOAT
    noise = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), "f")
    values = (noise * 30).clip(-127, 127).astype(stored) if stored == "int8" else (noise / WIDTH**0.5).astype(stored)
    layers = megabytes * 1_000_000 // values.nbytes
    weights = [numpy_helper.from_array(np.roll(values, at, 0), f"w{at}") for at in range(layers)]
    nodes, prefix = [], "w"
    if stored == "int8":
        weights.append(numpy_helper.from_array(np.array(1 / 30 / WIDTH**0.5, "f"), "scale"))
        nodes, prefix = [helper.make_node("DequantizeLinear", [f"w{at}", "scale"], [f"d{at}"]) for at in range(layers)], "d"
    for at in range(layers):
        nodes += [helper.make_node("MatMul", [f"x{at}", f"{prefix}{at}"], [f"a{at}"]), helper.make_node("Tanh", [f"a{at}"], [f"x{at + 1}"])]
    first, last = (helper.make_tensor_value_info(name, kind, ["batch", WIDTH]) for name in ("x0", f"x{layers}"))
    graph = helper.make_graph(nodes, "stack", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="model.onnx.data")


def many_inputs(path: Path, count: int) -> None:
    """As scikit-learn exports a table's columns: one input for each."""
    names = [f"column{at}" for at in range(count)]
    nodes = [helper.make_node("Concat", names, ["row"], axis=1), helper.make_node("MatMul", ["row", "w"], ["y"])]
    *inputs, output = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in [*names, "y"])
    graph = helper.make_graph(nodes, "table", inputs, [output], [numpy_helper.from_array(np.ones((count, 1), "f"), "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write(folder / "fp32-external/model.onnx", 1800, "float32", external=True)
    write(folder / "fp16/model.onnx", 900, "float16")
    write(folder / "dequantised/model.onnx", 900, "int8")
    write(folder / "fp16-too-large/model.onnx", 1900, "float16")
    many_inputs(folder / "many-inputs.onnx", 5000)
