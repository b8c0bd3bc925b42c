"""The eyelids, the surrounding skin and the eyelashes. The skin is a height field z(x, y), in millimetres."""

import cv2
import numpy as np

from eyeseg.labels import Array
from eyeseg.renderer.person import PersonAppearance, sample_texture
from eyeseg.renderer.scene import Eye, EyeCamera
from eyeseg.renderer.shader_math import compute_gaussian, dot, normalize_vectors, smoothstep

_MEDIAL_CANTHUS_MM = 13.5
_LATERAL_CANTHUS_MM = 11.8
_LID_RADIUS_MM = 13.6
_LID_MARGIN_TINT = np.array([1.05, 0.78, 0.8], np.float32)[:, None, None]
_NORMAL_STEP_MM = 0.1
_SUBPIXEL_BITS = 4


class SkinSurface:
    def __init__(self, eye: Eye, person: PersonAppearance) -> None:
        self.eye = eye
        self.person = person

    def compute_lid_margins(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the y of the upper and the lower lid margin, and a parabola: 1 at x = 0, and 0 beyond each canthus."""
        eye = self.eye
        person = self.person
        nasal_x = x * person.nasal_sign
        t = np.clip(nasal_x / np.where(nasal_x > 0, np.float32(_MEDIAL_CANTHUS_MM), _LATERAL_CANTHUS_MM), -1, 1)
        parabola = 1 - t * t
        canthal_line_y = -person.canthal_slope * nasal_x - 0.5
        # The lids follow the gaze, and the upper lid does most of the closing.
        lower_lid_mm = person.lower_lid_mm * (0.55 + 0.45 * eye.opening) - 0.06 * eye.gaze_up_deg
        aperture_mm = eye.opening * (person.upper_lid_mm + person.lower_lid_mm + 0.08 * eye.gaze_up_deg)
        lower_y = canthal_line_y - lower_lid_mm * parabola * (1 - 0.25 * t)
        return lower_y + aperture_mm * parabola * (1 - 0.08 * t), lower_y, parabola

    def compute_height(self, x: Array, y: Array) -> Array:
        """Return the smooth maximum of two surfaces: the lids over the eyeball, and the surrounding socket."""
        lid_z = _LID_RADIUS_MM - (0.7 * x * x + y * y) / (1.75 * _LID_RADIUS_MM)
        nasal_x = x * self.person.nasal_sign
        socket_z = 6 + 6.5 * smoothstep(5, 22, y) + 4 * smoothstep(5, 24, -y)
        socket_z = socket_z + 7 * smoothstep(13, 32, nasal_x) - 6 * smoothstep(8, 40, -nasal_x)
        return (lid_z + socket_z + np.sqrt(np.square(lid_z - socket_z) + 9)) / 2

    def intersect(self, camera: EyeCamera, rays: Array) -> tuple[Array, Array]:
        """Return the H x W x and y at which 3 x H x W `rays` hit the skin.

        The height field's slopes are small, so fixed-point iteration converges.
        """
        z = np.full(rays.shape[1:], 10, np.float32)
        slopes = rays[:2] / rays[2]
        for _ in range(3):
            x, y = camera.origin[:2, None, None] + (z - camera.origin[2]) * slopes
            z = self.compute_height(x, y)
        return x, y

    def shade(self, x: Array, y: Array) -> Array:
        """Return the 3 x H x W linear RGB of the skin at `x` and `y`."""
        person = self.person
        upper_y, lower_y, parabola = self.compute_lid_margins(x)
        pigment = sample_texture(person.pigment_texture, x / 60, y / 60)
        stretched_y = y - 0.6 * upper_y * smoothstep(-3, 3, y) - 0.6 * lower_y * smoothstep(-3, 3, -y)
        pores = sample_texture(person.pore_texture, x / 42, stretched_y / 42)
        key_cosine = np.maximum(dot(self._compute_normals(x, y), person.key_direction), 0)

        crease_y = (
            0.4 * upper_y + 0.6 * person.upper_lid_mm * parabola + person.crease_height_mm * (0.5 + 0.5 * parabola)
        )
        crease_offset = y - crease_y
        folds = 0.5 * compute_gaussian(crease_offset, 0.35) + 0.25 * compute_gaussian(crease_offset + 0.5, 1.4)
        folds = folds + 0.14 * compute_gaussian(y - lower_y + 3.4 + pigment / 5, 0.7)
        fold_gain = 1 - (1 - smoothstep(10, 18, np.abs(x))) * folds
        lash_line = 0.7 * compute_gaussian(y - upper_y - 0.2, 0.55) + 0.25 * compute_gaussian(y - lower_y + 1.1, 0.4)
        shading = (0.35 + 0.75 * key_cosine) * fold_gain * (1 - lash_line * smoothstep(0, 0.3, parabola))
        diffuse = person.skin_colour[:, None, None] * (shading * (1 + 0.04 * pigment + 0.045 * pores))
        margin_weight = compute_gaussian(y - lower_y + 0.2, 0.6) * smoothstep(0, 0.2, parabola)
        specular = 0.035 * key_cosine**12 * (1 + 0.5 * pores)
        return diffuse * (1 + (1.2 * _LID_MARGIN_TINT - 1) * margin_weight) + specular

    def rasterize_lashes(self, camera: EyeCamera) -> Array:
        """Return the eyelashes' coverage of each pixel: H x W float32 in [0, 1]."""
        lash_count = self.person.lash_count
        supersampling = 3 if camera.mm_per_px > 0.06 else 1
        coverage = np.zeros((camera.size[1] * supersampling, camera.size[0] * supersampling), np.uint8)
        for is_upper, count, scale in ((True, lash_count, 1.0), (False, lash_count // 3, 0.5)):
            curves = (camera.project(self._sample_lash_curves(is_upper, count, scale)) + 0.5) * supersampling - 0.5
            points = np.rint(curves * 2**_SUBPIXEL_BITS).astype(np.int32)
            for segments, width_mm, opacity in ((points[:, 3:], 0.05, 150), (points[:, :4], 0.1, 235)):  # tips, roots
                thickness = max(1, round(width_mm * scale * supersampling / camera.mm_per_px))
                polylines = list(np.ascontiguousarray(segments))
                cv2.polylines(coverage, polylines, False, (opacity,), thickness, shift=_SUBPIXEL_BITS)
        return cv2.resize(coverage, camera.size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255

    def _compute_normals(self, x: Array, y: Array) -> Array:
        z = self.compute_height(x, y)
        normal_x = z - self.compute_height(x + _NORMAL_STEP_MM, y)
        normal_y = z - self.compute_height(x, y + _NORMAL_STEP_MM)
        return normalize_vectors(np.stack([normal_x, normal_y, np.full_like(z, _NORMAL_STEP_MM)]))

    def _sample_lash_curves(self, is_upper: bool, count: int, scale: float) -> Array:
        """Return `count` x 7 x 3 points. Each lash starts forward from its lid, then curls away from the eye."""
        rng = self.person.rng
        x = self.person.nasal_sign * rng.uniform(-0.97 * _LATERAL_CANTHUS_MM, 0.72 * _MEDIAL_CANTHUS_MM, count)
        upper_y, lower_y, parabola = self.compute_lid_margins(x)
        y = upper_y + rng.uniform(0.1, 0.7, count) if is_upper else lower_y - rng.uniform(0.8, 1.3, count)
        lengths = scale * self.person.lash_length_mm * rng.uniform(0.55, 1, count) * (0.55 + 0.45 * parabola)
        t = np.linspace(0, 1, 7)[:, None]
        curl = 0.9 * (self.eye.opening - 0.85) * t + 0.62 * t**2 if is_upper else -0.4 * t - 0.45 * t**2
        splay = x / 22 + 0.12 * np.sin(3 * x) + rng.normal(0, 0.1, count)  # the sine term groups lashes into tufts
        curves = [x + lengths * splay * t**1.4, y + lengths * curl, self.compute_height(x, y) + 0.75 * lengths * t]
        return np.stack(curves).T
