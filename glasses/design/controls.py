"""The six named controls, and the measured properties that describe a frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from glasses.arrays import FloatArray

KNOTS = np.linspace(-1, 1, 9)  # the control values at which a control path is stored
_MIN_HALF_RANGE = 0.15  # as a fraction of the property range


@dataclass(frozen=True)
class Control:
    """A slider from -1 to 1 that sets one frame property."""

    label: str
    ends: tuple[str, str]  # the slider's labels at -1 and at 1
    property_range: tuple[float, float]  # the property's values at -1 and at 1
    range_type: Literal["absolute", "ratio", "offset"] = "absolute"  # the last two are relative to the mean frame

    def compute_targets(self, mean: float) -> FloatArray:
        """Return the property's target value at each of `KNOTS`.

        Control value 0 maps to `mean`, the mean frame's value. The range is extended if `mean` is near either bound.
        """
        bounds = np.array(self.property_range)
        low, high = {"absolute": bounds, "ratio": bounds * mean, "offset": bounds + mean}[self.range_type]
        margin = _MIN_HALF_RANGE * (high - low)
        return np.interp(KNOTS, [-1, 0, 1], [min(low, mean - margin), mean, max(high, mean + margin)])


# The ranges in millimetres exceed the documented ones, so that those still hold after b scales the frame to a face.
CONTROLS = {
    "size": Control("Size", ("Smaller", "Larger"), (0.895, 1.105), "ratio"),
    "height": Control("Height on the face", ("Lower", "Higher"), (-3.3, 3.3), "offset"),
    "roundness": Control("Roundness", ("Slim", "Round"), (0.595, 0.925)),
    "squareness": Control("Squareness", ("Soft", "Square"), (0.778, 0.902)),
    "cat_eye": Control("Cat-eye", ("Dropped", "Swept up"), (-1.1, 4.37)),
    "thickness": Control("Thickness", ("Fine", "Bold"), (1.08, 5.45)),
}
# (label on an eigen-axis slider, perceptual scale). A change of one scale is about equally visible in every property.
PROPERTIES = {
    "size": ("lens width", 10.0),
    "height": ("height on the face", 6.0),
    "roundness": ("lens depth", 0.32),
    "squareness": ("squareness", 0.12),
    "cat_eye": ("cat-eye", 5.0),
    "thickness": ("rim width", 3.8),
    "gap": ("bridge width", 8.0),
    "taper": ("taper", 0.16),
    "flare": ("outer flare", 0.16),
    "corners": ("facets", 0.03),
    "brow": ("brow weight", 3.5),
    "bridge": ("bridge height", 12.0),
    "hinge": ("hinge height", 14.0),
}


def interpolate_path(path: FloatArray, value: float) -> FloatArray:
    """Return the subspace coordinates at control `value` in [-1, 1], from a `path` of shape knots x axes."""
    position = (value + 1) / 2 * (len(path) - 1)
    index = min(int(position), len(path) - 2)
    return path[index] + (path[index + 1] - path[index]) * (position - index)
