"""Writes a 900 MB model and a 20,000-node model into the given folder."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def write(path: Path, layers: int, width: int) -> None:
    """A residual stack of `layers` × (MatMul, Tanh, Mul, Add), each layer with a weight of its own."""
    rng = np.random.default_rng(0)
    nodes, weights = [], [numpy_helper.from_array(np.array(0.01, "f"), "step")]
    for at in range(layers):
        weight = rng.standard_normal((width, width), "f") / np.float32(width**0.5)
        weights.append(numpy_helper.from_array(weight, f"w{at}"))
        steps = [("MatMul", [f"x{at}", f"w{at}"], f"a{at}"), ("Tanh", [f"a{at}"], f"b{at}")]
        steps += [("Mul", [f"b{at}", "step"], f"c{at}"), ("Add", [f"c{at}", f"x{at}"], f"x{at + 1}")]
        nodes += [helper.make_node(op, inputs, [output], f"/layers.{at}/{op}") for op, inputs, output in steps]
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width]) for name in ("x0", f"x{layers}"))
    graph = helper.make_graph(nodes, path.stem, [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "large.onnx", layers=54, width=2048)
    write(folder / "long.onnx", layers=5000, width=16)
