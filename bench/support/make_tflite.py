"""Converts an ONNX model to LiteRT's format, at fixed input sizes.

    python make_tflite.py MODEL OUT NAME:1,3,224,224…
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx2tf
import onnxsim
from onnx import GraphProto, NodeProto, TensorProto
from onnx.helper import get_node_attr_value, make_node
from onnx.numpy_helper import from_array

# The first would leave slices and biases to copy, and the second would undo `pad_pools_with_zeros`.
SKIPPED = ["fuse_qkv", "fuse_pad_into_pool"]


def constant(graph: GraphProto, name: str, values: list[int]) -> str:
    graph.initializer.append(from_array(np.array(values, np.int64), name))
    return name


def replace(graph: GraphProto, old: NodeProto, new: list[NodeProto]) -> None:
    nodes = [own for node in graph.node for own in (new if node.output == old.output else [node])]
    del graph.node[:]
    graph.node.extend(nodes)


def narrow_inputs(graph: GraphProto) -> None:
    """LiteRT.js has no int64 tensors."""
    for port in graph.input:
        if port.type.tensor_type.elem_type == TensorProto.INT64:
            port.type.tensor_type.elem_type = TensorProto.INT32
    del graph.value_info[:]


def pad_pools_with_zeros(graph: GraphProto) -> None:
    """A padded MaxPool would become PADV2, which XNNPACK does not take. After a Relu, zeros give the same result."""
    rectified = {node.output[0] for node in graph.node if node.op_type == "Relu"}
    for pool in [node for node in graph.node if node.op_type == "MaxPool" and node.input[0] in rectified]:
        top, left, bottom, right = get_node_attr_value(pool, "pads")
        padded = f"{pool.name}/padded"
        pad = make_node("Pad", [pool.input[0], constant(graph, f"{pool.name}/pads", [0, 0, top, left, 0, 0, bottom, right])], [padded])
        window = {name: get_node_attr_value(pool, name) for name in ("kernel_shape", "strides")}
        replace(graph, pool, [pad, make_node("MaxPool", [padded], pool.output, **window)])


def fuse_linear_layers(graph: GraphProto) -> None:
    """A Gemm becomes FULLY_CONNECTED with its bias, as in Google's converters. A MatMul and an Add would stay two operators."""
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    shapes = {value.name: [size.dim_value for size in value.type.tensor_type.shape.dim] for value in graph.value_info}
    for product in [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]:
        source, weight = product.input
        name = product.output[0]
        reader, *others = (node for node in graph.node if name in node.input)
        biases = [own for own in reader.input if reader.op_type == "Add" and not others and len(weights.get(own, [])) == 1]
        last = reader if biases else product
        flatten = make_node("Reshape", [source, constant(graph, f"{name}/flat", [-1, weights[weight][0]])], [f"{name}/rows"])
        gemm = make_node("Gemm", [*flatten.output, weight, *biases], [f"{name}/result"])
        restore = make_node("Reshape", [*gemm.output, constant(graph, f"{name}/shape", shapes[name])], last.output)
        replace(graph, last, [flatten, gemm, restore])


def convert(source: str, out: str, *inputs: str) -> None:
    shapes = {name: [int(size) for size in sizes.split(",")] for name, sizes in (own.split(":") for own in inputs)}
    model, _ = onnxsim.simplify(onnx.load(source), overwrite_input_shapes=shapes, skipped_optimizers=SKIPPED)
    for rewrite in (pad_pools_with_zeros, fuse_linear_layers, narrow_inputs):
        rewrite(model.graph)
    model, _ = onnxsim.simplify(model, skipped_optimizers=SKIPPED)
    with tempfile.TemporaryDirectory() as folder:
        # onnx2tf writes over the file that it is given.
        copy = Path(folder, "model.onnx")
        onnx.save(model, copy)
        onnx2tf.convert(str(copy), output_folder_path=folder, not_use_onnxsim=True, non_verbose=True)
        shutil.move(Path(folder, "model_float32.tflite"), out)


if __name__ == "__main__":
    convert(*sys.argv[1:])
