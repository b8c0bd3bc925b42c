"""Run MediaPipe's face models on LiteRT. MediaPipe's own runtime is not used, because it sends telemetry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from eyebase.models.loader import fetch_wheel_models
from eyebase.models.wheels import ModelWheel
from glasses.arrays import FloatArray
from glasses.jit import compute_once

# Later releases contain no models.
MEDIAPIPE_WHEEL = ModelWheel(
    requirement="mediapipe==0.10.21",
    python_version="3.12",
    manylinux_version="2_28",
    sha256_by_path={
        "mediapipe/modules/face_detection/face_detection_short_range.tflite": (
            "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8"
        ),
        "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite": (
            "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1"
        ),
        "mediapipe/modules/face_landmark/face_landmark.tflite": (
            "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
        ),
        "mediapipe/modules/iris_landmark/iris_landmark.tflite": (
            "d1744d2a09c25f501d39eba4faff47e53ecca8852c5ce19bce8eeac39357521f"
        ),
    },
)


class LiteRtModel:
    """A thread-safe model. An interpreter serves one call at a time, so concurrent calls each take their own."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle_interpreters = SimpleQueue[Any]()
        self._idle_interpreters.put(self._create_interpreter())

    def run(self, image: FloatArray) -> list[FloatArray]:
        """Map an S x S x 3 float32 `image` to the model's outputs, each flattened."""
        try:
            interpreter = self._idle_interpreters.get_nowait()
        except Empty:
            interpreter = self._create_interpreter()
        interpreter.set_tensor(self._input_index, image[None])
        interpreter.invoke()
        outputs = [interpreter.get_tensor(index).ravel() for index in self._output_indices]
        self._idle_interpreters.put(interpreter)
        return outputs

    def _create_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(self._path), num_threads=1)
        interpreter.allocate_tensors()
        self._input_index = interpreter.get_input_details()[0]["index"]
        self._output_indices = [output["index"] for output in interpreter.get_output_details()]
        return interpreter


@compute_once
def load_face_models() -> dict[str, LiteRtModel]:
    """Return the models by their file names without the suffix. The first call on a machine downloads them."""
    paths = fetch_wheel_models(MEDIAPIPE_WHEEL)
    with _discard_native_stderr():
        return {Path(name).stem: LiteRtModel(path) for name, path in paths.items()}


def run_face_model(name: str, image: FloatArray) -> list[FloatArray]:
    return load_face_models()[name].run(np.ascontiguousarray(image, np.float32))


@contextmanager
def _discard_native_stderr() -> Iterator[None]:
    """LiteRT announces the first interpreter of a process on file descriptor 2, and has no setting for that."""
    with Path(os.devnull).open("wb") as null_file, os.fdopen(os.dup(2), "wb") as stderr_file:
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr_file.fileno(), 2)
