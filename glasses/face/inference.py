"""Run the networks of `glasses.face.networks` on ONNX Runtime, without importing PyTorch.

`NAME.onnx` holds only a network's graph. Its weights come from `NAME.safetensors`, which PyTorch also reads.
"""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from eyebase.errors import ModelError
from glasses.arrays import FloatArray

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

INPUT_NAME = "input"
_DAMAGED_MODEL_MESSAGE = "The model {path} is missing or damaged; install Eyeforge again."


def run_network(weights_path: Path, inputs: FloatArray) -> FloatArray:
    """Map C x H x W `inputs`, of a size that the graph accepts, to the network's float32 outputs. Thread-safe."""
    batch = np.ascontiguousarray(inputs[None], np.float32)
    (outputs,) = _load_session(weights_path).run(None, {INPUT_NAME: batch})
    return outputs[0]


def read_weights(path: Path) -> dict[str, FloatArray]:
    """Read a safetensors file as float32 arrays."""
    try:
        return {name: array.astype(np.float32) for name, array in load_file(path).items()}
    except (OSError, SafetensorError) as error:
        raise ModelError(_DAMAGED_MODEL_MESSAGE.format(path=path)) from error


@functools.cache
def _load_session(weights_path: Path) -> "InferenceSession":
    # Official builds upload usage events to Microsoft unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    weights = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in read_weights(weights_path).items()}
    options = onnxruntime.SessionOptions()
    options.add_external_initializers(list(weights), list(weights.values()))
    options.intra_op_num_threads = 1  # the caller's thread: no pool spins when idle or is lost in a fork
    graph_path = weights_path.with_suffix(".onnx")
    try:
        return onnxruntime.InferenceSession(graph_path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        raise ModelError(_DAMAGED_MODEL_MESSAGE.format(path=graph_path)) from error
