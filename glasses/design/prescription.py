"""A spectacle prescription, and the thin-lens optics of its lenses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glasses.arrays import ComplexArray, FloatArray
from glasses.design.quantities import parse_quantity, parse_sphere_power, validate_range

POWER_RANGE_DIOPTRES = -12.0, 8.0
REFRACTIVE_INDEX_RANGE = 1.49, 1.9
PUPIL_BEHIND_LENS_MM = 17.0  # a vertex distance of 14 mm, plus 3 mm from the cornea to the entrance pupil
_MIN_CENTRE_THICKNESS_MM = 1.5
_MIN_EDGE_THICKNESS_MM = 1.0


@dataclass(frozen=True)
class Prescription:
    """Sphere power in dioptres for the wearer's right and left eye, and the lenses' refractive index."""

    right: float = 0.0
    left: float = 0.0
    index: float = 1.5

    def __post_init__(self) -> None:
        for eye in ("right", "left"):
            power = validate_range(f"The {eye} eye's power", getattr(self, eye), *POWER_RANGE_DIOPTRES, " dioptres")
            object.__setattr__(self, eye, power)
        object.__setattr__(self, "index", validate_range("The lens index", self.index, *REFRACTIVE_INDEX_RANGE))

    @classmethod
    def parse(cls, right: str = "", left: str = "", index: str = "1.5") -> "Prescription":
        """Parse powers in opticians' notation: `-2,25`, `+1.50 D`, `-175` or `plano`. An empty string is plano."""
        return cls(parse_sphere_power(right, "right"), parse_sphere_power(left, "left"), parse_quantity(index))

    @property
    def powers(self) -> tuple[float, float]:
        """The powers at x < 0 and at x > 0. The wearer faces the camera, so the right eye is on the image's left."""
        return self.right, self.left


PLANO = Prescription()


class LensOptics(NamedTuple):
    magnification: float  # of the eye, as an observer sees it
    centre_thickness_mm: float
    edge_thickness_mm: FloatArray  # at each point of the outline


def compute_magnification(power: float) -> float:
    """Return the apparent magnification of an eye behind a thin lens of `power` dioptres."""
    return 1 / (1 - power * PUPIL_BEHIND_LENS_MM / 1000)


def compute_lens_optics(outline: ComplexArray, monocular_pd_mm: float, power: float, index: float) -> LensOptics:
    """Return the optics of the thinnest lens with its optical centre at x = `monocular_pd_mm`.

    `outline` has N points x + iy in millimetres, at x > 0. At distance r from the optical centre, the combined sag of
    the two surfaces is r^2 P / 2(n - 1), where P is `power` in dioptres and n is `index`.
    """
    sag_mm = np.abs(outline - monocular_pd_mm) ** 2 * power / (2000 * (index - 1))
    centre_thickness_mm = max(_MIN_CENTRE_THICKNESS_MM, _MIN_EDGE_THICKNESS_MM + float(np.max(sag_mm)))
    return LensOptics(compute_magnification(power), centre_thickness_mm, centre_thickness_mm - sag_mm)
