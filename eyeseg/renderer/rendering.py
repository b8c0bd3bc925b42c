"""Rendering of one eye image with its label map."""

import numpy as np

from eyebase.errors import InputError
from eyeseg.camera import Size, to_uint8
from eyeseg.labels import Array
from eyeseg.renderer.eyeball import trace_eyeball
from eyeseg.renderer.person import PersonAppearance
from eyeseg.renderer.scene import Eye, EyeCamera
from eyeseg.renderer.shader_math import smoothstep
from eyeseg.renderer.skin import SkinSurface

DEFAULT_SIZE = (400, 300)
_SIDE_RANGE_PX = range(32, 2049)
_GAMMA = 2.2


def validate_render_size(size: Size) -> None:
    if any(side not in _SIDE_RANGE_PX for side in size):
        raise InputError(
            f"A render's width and height must each be from {_SIDE_RANGE_PX[0]} to {_SIDE_RANGE_PX[-1]} pixels, "
            f"got {'x'.join(map(str, size))}."
        )


def render_eye(eye: Eye, size: Size = DEFAULT_SIZE) -> tuple[Array, Array]:
    """Return an H x W x 3 uint8 RGB image and its H x W uint8 label map. `size` is (width, height).

    A label is the class that the ray through the pixel's centre hits. Eyelashes do not affect the labels.
    """
    validate_render_size(size)
    person = PersonAppearance(eye.seed)
    camera = EyeCamera(eye, size)
    skin = SkinSurface(eye, person)
    rays = camera.generate_rays()
    x, y = skin.intersect(camera, rays)
    colour = skin.shade(x, y)
    mask = np.zeros(x.shape, np.uint8)
    upper_lid_y, lower_lid_y, _ = skin.compute_lid_margins(x)
    lid_distance_mm = np.minimum(upper_lid_y - y, y - lower_lid_y)  # positive between the lids
    is_eyeball = (lid_distance_mm > -camera.mm_per_px) & (upper_lid_y > lower_lid_y)
    if is_eyeball.any():
        diffuse, specular, classes = trace_eyeball(eye, person, camera, rays[:, is_eyeball])
        upper_lid_shadow = 0.3 + 0.7 * smoothstep(-0.3, 2.6, (upper_lid_y - y)[is_eyeball])
        lid_shadow = upper_lid_shadow * (0.7 + 0.3 * smoothstep(0, 0.8, (y - lower_lid_y)[is_eyeball]))
        coverage = smoothstep(-camera.mm_per_px, camera.mm_per_px, lid_distance_mm[is_eyeball])
        colour[:, is_eyeball] += ((diffuse + specular) * lid_shadow - colour[:, is_eyeball]) * coverage
        mask[is_eyeball] = classes * (lid_distance_mm[is_eyeball] > 0)
    colour *= person.brightness * (1 - 0.96 * skin.rasterize_lashes(camera))
    return np.ascontiguousarray(to_uint8(255 * colour.clip(0, 1) ** (1 / _GAMMA)).transpose(1, 2, 0)), mask
