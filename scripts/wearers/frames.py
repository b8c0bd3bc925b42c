"""Random frames, with more variety of shape and position than the design controls give."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from glasses import Design, Fitting, Prescription
from glasses.design.shape import Shape

_SPHERE_POWERS = 0.0, 0.0, -2.5  # only two distinct values, because a scene caches two prescriptions
_MATERIAL_PROBABILITIES = {
    "gloss": 0.3,
    "matte": 0.12,
    "tortoise": 0.1,
    "crystal": 0.08,
    "gold": 0.12,
    "silver": 0.12,
    "gunmetal": 0.16,
}
_RIM_PROBABILITIES = {"full": 0.56, "half": 0.16, "rimless": 0.16, "browline": 0.05, "double_bridge": 0.07}
_LENS_PROBABILITIES = {"clear": 0.7, "tinted": 0.16, "gradient": 0.11, "mirror": 0.03}


def _sample_category(probabilities: dict[str, float], rng: Generator) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def _sample_colour(rng: Generator, max_brightness: float) -> str:
    rgb = rng.uniform(0, max_brightness) * (1 - rng.random() * rng.random(3))
    return "#" + bytes((rgb * 255).astype(np.uint8)).hex()


def sample_design(rng: Generator, is_clear: bool) -> Design:
    power = float(rng.choice(_SPHERE_POWERS))
    return Design(
        material=_sample_category(_MATERIAL_PROBABILITIES, rng),
        colour=_sample_colour(rng, float(rng.choice([0.2, 0.5, 1.0]))),
        rim=_sample_category(_RIM_PROBABILITIES, rng),
        lens="clear" if is_clear else _sample_category(_LENS_PROBABILITIES, rng),
        tint=_sample_colour(rng, 0.6),
        darkness=min(rng.uniform(0.25, 1.1), 1.0),
        prescription=Prescription(power, power),
    )


def sample_shape(fitting: Fitting, design: Design, rng: Generator) -> Shape:
    """Interpolate two templates, then randomize the lens size, the rim width and the height on the face."""
    subspace = fitting.models.subspace
    first, second = rng.choice(np.array(list(subspace.template_coordinates.values()))[:, : len(subspace.spread)], 2)
    shape = Shape.from_vector(fitting.b * subspace.edit(0.0, 1.0, first + (second - first) * rng.uniform(0, 0.5)))
    x_scale = rng.uniform(0.88, 1.08)
    y_offset_mm = rng.normal(-0.8, 3.0)
    y_scale = float(np.clip(rng.triangular(22, 31, 58) / np.ptp(shape.lens[:, 1]), 0.5, 1.25))
    min_rim_mm, max_rim_mm = (0.7, 6.0) if design.lens == "clear" else (1.0, 9.0)
    return replace(
        shape,
        lens=shape.lens * (x_scale, y_scale) + (0, y_offset_mm),
        rim=shape.rim / shape.rim.mean() * np.exp(rng.uniform(np.log(min_rim_mm), np.log(max_rim_mm))),
        bridge_y=shape.bridge_y * y_scale + y_offset_mm,
        endpiece_y=shape.endpiece_y * y_scale + y_offset_mm,
        endpiece_height=shape.endpiece_height * rng.uniform(0.7, 1.6),
        endpiece_length=shape.endpiece_length + rng.uniform(0, 4),
    )
