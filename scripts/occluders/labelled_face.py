"""A labelled training face and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from eyebase.images.image_files import Pixels
from glasses.face.alignment import Window

SOURCE_WINDOW = Window(-128, 1152, -128, 1152)  # of the aligned crop
SOURCE_SIDE_PX = 512
SOURCE_SIZE = SOURCE_SIDE_PX, SOURCE_SIDE_PX
SOURCE_SCALE = SOURCE_SIDE_PX / SOURCE_WINDOW.size[0]


@dataclass(frozen=True)
class LabelledFace:
    image: Pixels  # 512 x 512 x 3: SOURCE_WINDOW
    probabilities: Pixels  # 512 x 512 x CLASS_COUNT, summing to about 255
    yaw_degrees: float

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, image=self.image, probabilities=self.probabilities, yaw_degrees=self.yaw_degrees)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(arrays["image"], arrays["probabilities"], float(arrays["yaw_degrees"]))
