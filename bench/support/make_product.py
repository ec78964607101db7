"""Writes a model that is one matrix product.

    python make_product.py OUT ROWS DEPTH COLUMNS
"""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

if __name__ == "__main__":
    rows, depth, columns = map(int, sys.argv[2:])
    weight = numpy_helper.from_array(np.random.default_rng(0).normal(size=(depth, columns)).astype("f4"), "w")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, width]) for name, width in [("x", depth), ("y", columns)])
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", [x], [y], [weight])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), sys.argv[1])
