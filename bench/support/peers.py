"""Quantises a model with Python's onnxruntime, as its documentation advises.

    python peers.py static MODEL OUT FOLDER_OF_IMAGES [SIDE]
    python peers.py q4 MODEL OUT
    python peers.py k-quant MODEL OUT
    python peers.py gptq MODEL OUT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from fidelity import TEXTS, feeds_of, tokenizer_of
from onnxruntime import InferenceSession
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import (
    GPTQWeightOnlyQuantConfig,
    KQuantWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
    WeightOnlyQuantConfig,
)
from onnxruntime.quantization.shape_inference import quant_pre_process
from PIL import Image
from transformers import AutoImageProcessor

# As many as the workbench calibrates on.
CALIBRATION_IMAGES = 32


class Images(CalibrationDataReader):
    def __init__(self, model: Path, folder: Path, side: int | None) -> None:
        size = {"size": {"height": side, "width": side}} if side else {}
        self.processor = AutoImageProcessor.from_pretrained(model.parent, use_fast=False, **size)
        self.paths = iter(sorted(folder.iterdir())[:CALIBRATION_IMAGES])
        self.inputs = {port.name for port in onnx.load(model).graph.input}

    def get_next(self) -> dict[str, np.ndarray] | None:
        path = next(self.paths, None)
        feeds = self.processor(Image.open(path), return_tensors="np") if path else {}
        return {name: value for name, value in feeds.items() if name in self.inputs} or None


def static(model: str, out: str, folder: str, side: str = "0") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch) / "prepared.onnx"
        quant_pre_process(model, prepared, skip_symbolic_shape=True)
        quantize_static(prepared, out, Images(Path(model), Path(folder), int(side)), per_channel=True)


def q4(model: str, out: str, method: WeightOnlyQuantConfig | None = None) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=method is None, algo_config=method)
    quantizer.process()
    quantizer.model.topological_sort()
    onnx.save(quantizer.model.model, out)


def k_quant(model: str, out: str) -> None:
    q4(model, out, KQuantWeightOnlyQuantConfig())


def gptq(model: str, out: str) -> None:
    """On the built-in text that calibrates, in rows of 256 tokens."""
    session = InferenceSession(model)
    ids = tokenizer_of(model).encode((TEXTS / "calibration.txt").read_text()).ids
    feeds = [feeds_of(session, np.array([ids[at : at + 256]])) for at in range(0, len(ids) - 255, 256)]
    q4(model, out, GPTQWeightOnlyQuantConfig(calibration_data_reader=feeds, block_size=32))


if __name__ == "__main__":
    {"static": static, "q4": q4, "k-quant": k_quant, "gptq": gptq}[sys.argv[1]](*sys.argv[2:])
