"""Loads PyTorch's pickled files without running code from them."""

import pickle
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, override

import torch

_ALLOWED_GLOBALS = {
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_parameter"),
    ("torch._utils", "_rebuild_tensor_v2"),
}


class _TensorUnpickler(pickle.Unpickler):
    @override
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of a tensor")
        return super().find_class(module, name)


_TENSOR_PICKLE_MODULE = SimpleNamespace(
    __name__=__name__,
    Unpickler=_TensorUnpickler,
    load=lambda file, **options: _TensorUnpickler(file, **options).load(),
)


def load_torch_file(path: Path) -> Any:
    """Return the file's tensors and plain containers, on the CPU. A file in the ZIP format is memory-mapped."""
    if zipfile.is_zipfile(path):
        return torch.load(path, "cpu", weights_only=True, mmap=True)
    # PyTorch 2.16 refuses `weights_only` for the format before 1.6, which older published models have.
    return torch.load(path, "cpu", _TENSOR_PICKLE_MODULE, weights_only=False)
