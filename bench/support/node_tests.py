"""`write FOLDER` saves the onnx package's node tests for conformance.mjs, and `judge FOLDER` marks what they gave."""

import io
import json
import pickle
import sys
import warnings
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

Arrays = dict[str, Any]


def as_array(value: Any) -> Any:
    """A sequence or an optional stays as it is."""
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    if not isinstance(array, np.ndarray | np.generic):
        return array
    return np.asarray(array).astype(str) if array.dtype == object else np.asarray(array)


def for_bare(array: np.ndarray) -> dict[str, Any]:
    if array.dtype.kind == "U":
        return {"type": "string", "shape": array.shape, "data": array.ravel().tolist()}
    return {"type": array.dtype.name, "shape": array.shape, "data": b64encode(numpy_helper.from_array(array).raw_data).decode()}


def from_bare(tensor: dict[str, Any]) -> np.ndarray:
    if tensor["type"] == "string":
        return np.array(tensor["data"], str).reshape(tensor["shape"])
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(tensor["type"]))
    return numpy_helper.to_array(onnx.TensorProto(data_type=code, dims=tensor["shape"], raw_data=b64decode(tensor["data"])))


def archive(arrays: Arrays) -> str | None:
    """As a user would save them: a type that NumPy lacks goes as float32."""
    file = io.BytesIO()
    unknown = {name: array.astype("f") for name, array in arrays.items() if array.dtype.isbuiltin != 1 and array.dtype.kind != "U"}
    np.savez(file, **arrays | unknown)
    return b64encode(file.getvalue()).decode() if arrays else None


def write(folder: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        tests = collect_testcases()
    cases, expected = [], {}
    for test in tests:
        (inputs, outputs), graph = test.data_sets[0], test.model.graph
        feeds = {port.name: as_array(value) for port, value in zip(graph.input, inputs, strict=False)}
        feeds = {name: array for name, array in feeds.items() if isinstance(array, np.ndarray)}
        model = b64encode(test.model.SerializeToString()).decode()
        cases.append({"name": test.name, "model": model, "npz": archive(feeds), "feeds": {k: for_bare(v) for k, v in feeds.items()}})
        expected[test.name] = {port.name: as_array(value) for port, value in zip(graph.output, outputs, strict=False)}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "expected.pickle").write_bytes(pickle.dumps(expected))
    (folder / "cases.json").write_text(json.dumps(cases))


def is_close(got: np.ndarray | None, expected: np.ndarray) -> bool:
    """Floats by the limits of the output check, or within fp32's rounding of a value near 1, and all else exactly."""
    if got is None or got.shape != expected.shape:
        return False
    if "float" not in expected.dtype.name:
        return got.tolist() == expected.tolist()
    share = 1e-2 if expected.dtype.itemsize < 4 else 1e-3
    got, expected = got.astype("d"), expected.astype("d")
    largest = np.abs(expected[np.abs(expected) < 1e30]).max(initial=0)
    return bool(np.allclose(got, expected, rtol=1e-6, atol=share * largest + 1e-6, equal_nan=True))


def verdict(result: dict[str, Any], expected: Arrays) -> str:
    if "error" in result:
        return "refused"
    got = np.load(io.BytesIO(b64decode(result["npz"]))) if "npz" in result else {k: from_bare(v) for k, v in result["tensors"].items()}
    is_right = all(is_close(got.get(name), array) for name, array in expected.items() if isinstance(array, np.ndarray))
    status = result.get("status", "unchecked")
    if status == "failed":
        return "failed"
    if not is_right and "known to compute" in (result.get("reason") or ""):
        return "failed"
    return "right" if is_right else {"passed": "silent", "unchecked": "unchecked"}[status]


def judge(folder: Path) -> None:
    expected, rows = pickle.loads((folder / "expected.pickle").read_bytes()), []
    for results in json.loads((folder / "results.json").read_text()):
        name = results.pop("name")
        if not any("random" in result for result in results.values()):
            row = {engine: verdict(result, expected[name]) for engine, result in results.items()}
            stays_on_rten = row["rten"] not in ("refused", "failed") or (row["rten"], row["onnxruntime"]) == ("failed", "refused")
            rows.append({"name": name, **row, "fallback": row["rten" if stays_on_rten else "onnxruntime"]})
    (folder / "verdicts.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    {"write": write, "judge": judge}[sys.argv[1]](Path(sys.argv[2]))
