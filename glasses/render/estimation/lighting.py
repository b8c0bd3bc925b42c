"""Estimation of the photo's illumination from the face, and the environment that a frame reflects under it."""

from dataclasses import dataclass

import numpy as np

from glasses.arrays import FloatArray, blur_image, normalize_vectors, smoothstep
from glasses.frame.materials import BEVELLED, POLISHED, ROUGH, WIRE
from glasses.render.estimation.head_crop import LUMA_WEIGHTS, HeadCrop

_REFLECTION_MAP_SIZE = 96
# Mirrored on both sides of the camera: intensity, then azimuth, elevation, half width and half height (radians).
_FILL_LIGHTS = (
    (2.0, 0.5, -0.05, 0.1, 0.17),
    (9.0, 1.2, 0.15, 0.1, 0.22),
    (12.0, 0.75, 0.95, 0.2, 0.08),
    (2.5, 0.3, -0.75, 0.14, 0.08),
)
# RGB divided by luma, under white light.
_TYPICAL_SKIN_CHROMATICITY = np.array([1.24, 0.93, 0.78])
_TYPICAL_SCLERA_CHROMATICITY = np.array([1.09, 0.97, 0.93])


@dataclass(frozen=True)
class Illumination:
    key_direction: FloatArray  # a unit vector toward the key light, in view axes
    key_fraction: float  # of the total illumination; the rest is ambient
    key_angular_radius: float  # in radians
    white_point: FloatArray  # the linear RGB of a white diffuse surface that faces the key light
    bounce_colour: FloatArray  # the linear RGB of the surface behind the frame
    # A wire reflects the entire environment across its width. Dim fill lights give it long dark runs and few glints.
    wire_fill_gain: float = 0.35


def estimate_illumination(head_crop: HeadCrop) -> Illumination:
    """The direction uses only ratios across the skin, and the level uses white features, so skin tone cancels out."""
    shading = (head_crop.image[head_crop.skin_mask] @ LUMA_WEIGHTS) ** 2 + 1e-3
    shading /= shading.mean()
    normals = head_crop.normals[head_crop.skin_mask]
    slope_x, slope_y = np.linalg.lstsq(np.c_[normals, np.ones(len(normals))], shading)[0][:2]
    direction = np.array([np.clip(1.7 * slope_x, -0.95, 0.95), np.clip(0.48 + 0.6 * slope_y, 0.12, 0.8), 0.9])
    return Illumination(
        key_direction=normalize_vectors(direction),
        key_fraction=float(np.clip(0.42 + 0.4 * np.hypot(slope_x, slope_y), 0.4, 0.8)),
        key_angular_radius=float(np.interp(shading.std(), [0.2, 0.6], [0.32, 0.17])),
        white_point=_estimate_white_point(head_crop) ** 2,
        bounce_colour=head_crop.skin_colour**2,
    )


def _estimate_white_point(head_crop: HeadCrop) -> FloatArray:
    """Return the sRGB value of white, from the sclera, the skin and the brightest pixels."""
    eye_colours = head_crop.eye_colours[np.argsort(head_crop.eye_colours @ LUMA_WEIGHTS)]
    sclera = eye_colours[int(0.75 * len(eye_colours)) : int(0.97 * len(eye_colours)) + 1].mean(0) + 1e-3
    sclera_luma = sclera @ LUMA_WEIGHTS
    skin = head_crop.skin_colour + 1e-3
    skin_luma = skin @ LUMA_WEIGHTS
    peak_luma = np.percentile(head_crop.image[::2, ::2] @ LUMA_WEIGHTS, 99.5)
    white_luma = np.clip(max((sclera_luma / 0.68 + peak_luma) / 2, skin_luma / 0.78), 0.15, 1.0)
    sclera_cast = sclera / sclera_luma / _TYPICAL_SCLERA_CHROMATICITY
    skin_cast = skin / skin_luma / _TYPICAL_SKIN_CHROMATICITY
    colour_cast = sclera_cast**0.45 * skin_cast**0.2
    return white_luma * colour_cast / (colour_cast @ LUMA_WEIGHTS)


def sample_environment(illumination: Illumination, normals: FloatArray, fill_gain: float = 1.0) -> FloatArray:
    """Return the ... x 3 linear RGB that a mirror reflects toward the camera, for unit `normals` in view axes.

    The photo does not show what is behind the camera, so the environment is a procedural room: the key light, fill
    lights that are brighter on its side, a bright ceiling, a dark wall behind the camera, and the face opposite that.
    """
    normal_z = normals[..., 2]
    x = 2 * normal_z * normals[..., 0]
    y = 2 * normal_z * normals[..., 1]
    z = 2 * normal_z * normal_z - 1
    azimuths = np.arctan2(x, z)
    elevations = np.arcsin(np.clip(y, -1, 1))

    def sample_area_light(azimuth: float, elevation: float, half_width: float, half_height: float) -> FloatArray:
        feather = 0.05 + 0.15 * half_width
        horizontal = smoothstep(half_width + feather, half_width - feather, np.abs(azimuths - azimuth))
        return horizontal * smoothstep(half_height + feather, half_height - feather, np.abs(elevations - elevation))

    key_azimuth = float(np.arctan2(*illumination.key_direction[::2]))
    key_elevation = float(np.arcsin(illumination.key_direction[1]))
    key_side = float(np.tanh(5 * key_azimuth))
    radius = illumination.key_angular_radius
    key_intensity = illumination.key_fraction * 3.4 / radius**2
    lights = key_intensity * sample_area_light(key_azimuth, key_elevation, 0.9 * radius, 0.75 * radius)
    for side in (-1, 1):
        for intensity, azimuth, *geometry in _FILL_LIGHTS:
            lights += fill_gain * intensity * (1 + 0.8 * side * key_side) * sample_area_light(side * azimuth, *geometry)
    walls = 0.07 + 0.16 * smoothstep(-0.45, 0.15, y) + 0.55 * smoothstep(0.55, 0.95, y)
    walls *= 1 - 0.6 * np.cos(6 * azimuths) * (1 - y * y)
    bounce_colour = illumination.bounce_colour
    wall_colour = np.sqrt(bounce_colour / (bounce_colour @ LUMA_WEIGHTS + 1e-6)).astype(np.float32)
    room = (walls[..., None] * wall_colour + lights[..., None]) * illumination.white_point.astype(np.float32)
    bounce = (0.34 + 0.25 * y[..., None]) * bounce_colour.astype(np.float32)
    return room + (bounce - room) * smoothstep(0.1, -0.4, z + 0.25 * y)[..., None]


def build_reflection_maps(illumination: Illumination, px_per_mm: float) -> FloatArray:
    """Return a prefiltered environment map for each surface type: 4 x S x S x 3, indexed by the normal's y and x.

    One pixel of a bevel or a wire spans many normals. Without the blur, its highlights would alias into dots.
    """
    x, y = np.meshgrid(*[np.linspace(-1, 1, _REFLECTION_MAP_SIZE, dtype=np.float32)] * 2)
    normals = normalize_vectors(np.stack([x, y, np.sqrt(np.maximum(1 - x * x - y * y, 0))], axis=-1))
    environment = sample_environment(illumination, normals)
    wire_environment = sample_environment(illumination, normals, illumination.wire_fill_gain)
    bevel_sigma, wire_sigma = np.clip(np.array([0.16, 0.2]) / px_per_mm, 0.012, [0.07, 0.08]).tolist()
    # Lights are clipped before a wide blur, as in a camera, so that they do not bleed into dark regions.
    filters = {
        POLISHED: (environment, np.inf, 0.01),
        ROUGH: (environment, 7.0, 0.24),
        BEVELLED: (environment, 24.0, bevel_sigma),
        WIRE: (wire_environment, 30.0, wire_sigma),
    }
    return np.array(
        [
            blur_image(np.minimum(radiance, max_radiance), sigma * _REFLECTION_MAP_SIZE / 2)
            for _, (radiance, max_radiance, sigma) in sorted(filters.items())
        ]
    )
