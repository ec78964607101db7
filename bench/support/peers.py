"""Quantises a model with Python's onnxruntime, as its documentation advises.

    python peers.py static MODEL OUT FOLDER_OF_IMAGES [SIDE]
    python peers.py q4 MODEL OUT
    python peers.py k-quant MODEL OUT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import KQuantWeightOnlyQuantConfig, MatMulNBitsQuantizer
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


def q4(model: str, out: str, method: KQuantWeightOnlyQuantConfig | None = None) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=method is None, algo_config=method)
    quantizer.process()
    quantizer.model.topological_sort()
    onnx.save(quantizer.model.model, out)


def k_quant(model: str, out: str) -> None:
    q4(model, out, KQuantWeightOnlyQuantConfig())


if __name__ == "__main__":
    {"static": static, "q4": q4, "k-quant": k_quant}[sys.argv[1]](*sys.argv[2:])
