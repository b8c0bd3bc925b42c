"""Python imports this as it starts. It makes PyTorch unimportable until the file in PYTORCH_STAMP exists."""

import os
import sys
from pathlib import Path


class PyTorchBlocker:
    def find_spec(self, name, *_):
        if name == "torch" and not Path(os.environ["PYTORCH_STAMP"]).exists():
            raise ModuleNotFoundError("No module named 'torch'", name=name)


sys.meta_path.insert(0, PyTorchBlocker())
