"""The colours, shapes, textures and lights that `Eye.seed` determines. Colours are linear RGB."""

import math

import cv2
import numpy as np

from eyeseg.labels import Array
from eyeseg.renderer.shader_math import normalize_vectors

_SKIN_COLOURS = np.array([(0.72, 0.48, 0.38), (0.56, 0.32, 0.21), (0.32, 0.16, 0.09), (0.13, 0.06, 0.035)], np.float32)
_IRIS_COLOURS = np.array(
    [(0.10, 0.17, 0.26), (0.17, 0.2, 0.21), (0.12, 0.16, 0.07), (0.22, 0.12, 0.035), (0.1, 0.04, 0.015)], np.float32
)
_TEXTURE_SIZE = 256
_REMAP_ROW_LENGTH = 1024


class PersonAppearance:
    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        skin_tone = rng.uniform(0, len(_SKIN_COLOURS) - 1)
        self.skin_colour = np.array(
            [np.interp(skin_tone, range(len(_SKIN_COLOURS)), channel) for channel in _SKIN_COLOURS.T], np.float32
        )
        self.iris_colour = (_IRIS_COLOURS[rng.integers(len(_IRIS_COLOURS))] * rng.uniform(0.7, 1.3)).astype(np.float32)
        self.iris_radius_mm = rng.uniform(5.5, 6.2)
        self.nasal_sign = int(rng.choice([-1, 1]))  # the sign of x toward the nose
        self.upper_lid_mm = rng.uniform(4.3, 5.6)
        self.lower_lid_mm = rng.uniform(4.3, 5.4)
        self.canthal_slope = rng.uniform(-0.02, 0.12)
        self.crease_height_mm = rng.uniform(1.8, 4.2)
        self.lash_length_mm = rng.uniform(4.5, 8)
        self.lash_count = int(rng.integers(60, 130))
        self.key_direction = normalize_vectors(
            np.array([rng.uniform(-0.7, 0.7), rng.uniform(-0.1, 0.7), 1], np.float32)
        )
        self.brightness = rng.uniform(0.8, 1.2)
        fill_directions = [
            normalize_vectors(np.array([*rng.uniform(-0.6, 0.6, 2), 1], np.float32)) for _ in range(rng.integers(3))
        ]
        self.light_directions = [self.key_direction, *fill_directions]
        self.pigment_texture = self._generate_noise(12, 12)
        self.pore_texture = self._generate_noise(110, 170) + 0.7 * self._generate_noise(256, 256)
        # In the iris textures, u is radial and v is angular.
        self.fibre_texture = (
            self._generate_noise(5, 150) + 0.8 * self._generate_noise(9, 50) + 0.6 * self._generate_noise(14, 256)
        )
        self.crypt_texture = self._generate_noise(9, 26)

    def _generate_noise(self, column_count: int, row_count: int) -> Array:
        """Return a tileable texture of value noise on a lattice of that size, with a standard deviation near 1."""
        lattice = np.pad(self.rng.standard_normal((row_count, column_count), np.float32), 2, "wrap")
        transform = np.array([[column_count / _TEXTURE_SIZE, 0, 2], [0, row_count / _TEXTURE_SIZE, 2]])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(lattice, transform, (_TEXTURE_SIZE, _TEXTURE_SIZE), flags=flags)


def sample_texture(texture: Array, u: Array, v: Array) -> Array:
    """Interpolate `texture` at `u` and `v`, which have a period of 1. The result has the shape of `u`."""
    # `cv2.remap` rejects a side longer than 32,767, so the coordinates are reshaped into rows.
    shape = math.ceil(u.size / _REMAP_ROW_LENGTH), _REMAP_ROW_LENGTH
    x, y = (np.resize(_TEXTURE_SIZE * coordinates, shape).astype(np.float32) for coordinates in (u, v))
    values = cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return values.ravel()[: u.size].reshape(u.shape)
