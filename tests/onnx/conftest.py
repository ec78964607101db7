"""Builds with the workbench's own code, and holds each file to ONNX's checker and to ONNX Runtime."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
onnxruntime.set_default_logger_severity(3)


class Refused(Exception):
    pass


def on_onnxruntime(path, feeds, optimize=True):
    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, feed))) for feed in feeds]


def assert_close(runs, expected_runs, tolerance):
    """Each output's largest error must be within `tolerance` of its largest value."""
    for got, expected in zip(runs, expected_runs, strict=True):
        for name, values in expected.items():
            assert got[name].shape == values.shape, name
            values = values.astype(np.float64)
            limit = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            np.testing.assert_allclose(got[name].astype(np.float64), values, rtol=0, atol=limit, err_msg=name)


@dataclass
class Built:
    path: Path
    model: onnx.ModelProto
    passes: list
    on_rten: list

    @property
    def opset(self):
        return next(entry.version for entry in self.model.opset_import if entry.domain == "")


@pytest.fixture(scope="session")
def builder():
    command = ["cargo", "run", "--quiet", "--example", "build"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.fixture
def build(builder):
    """Builds the model at a path, runs the build on rten for each of `feeds`, and checks the file in full."""

    def run(source, feeds=(), **export):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        inputs = [folder / f"inputs-{index}.npz" for index in range(len(feeds))]
        for path, feed in zip(inputs, feeds):
            np.savez(path, **feed)
        job = {"model": source, "export": export, "inputs": inputs, "into": folder}
        print(json.dumps(job, default=str), file=builder.stdin, flush=True)
        reply = json.loads(builder.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        path = folder / "model.onnx"
        onnx.checker.check_model(path, full_check=True)
        outputs = [dict(np.load(folder / f"outputs-{index}.npz")) for index in range(len(feeds))]
        return Built(path, onnx.load(path), reply["passes"], outputs)

    with tempfile.TemporaryDirectory() as scratch:
        yield run
