"""`Translator`: converts a synthetic eye image and its mask to the appearance of a real camera."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from eyebase.device import choose_device, freeze_network, use_mixed_precision
from eyebase.errors import InputError, LimitError
from eyebase.models.loader import compute_sha256
from eyeseg.background_fill import fill_background, warp_and_fill_pair
from eyeseg.camera import (
    SensorProfile,
    build_affine_transform,
    compute_exposure,
    from_tones,
    get_image_centre,
    locate_eye,
    resize_antialiased,
    sample_normal_noise,
    to_tones,
    to_uint8,
    warp_affine,
    warp_probabilities,
)
from eyeseg.data.decoding import convert_to_grey
from eyeseg.geometry import Geometry, Point, compute_fraction_in_hull, count_irises, measure
from eyeseg.labels import BACKGROUND, IRIS, PUPIL, SCLERA, Array, from_probabilities, to_probabilities
from eyeseg.model_files import find_model, open_tensors, restore_tuples
from eyeseg.networks.generators import Generator, ResnetGenerator, build_generator
from eyeseg.settings import GeometryMode, Settings, validate_geometry_mode

MIN_IRIS_DIAMETER_PX = 10
MAX_CANVAS_PIXELS = 4_200_000
_MIN_IRIS_SCALE = 0.85  # of the camera's median iris diameter; training augmentation covers smaller ones
_MIN_PRESERVED_IOU = 0.9  # a change of about 5% in diameter
_CANVAS_MULTIPLE_PX = 32  # coarse, because the convolution library compiles and caches kernels for each input shape


@dataclass(frozen=True)
class Translation:
    image: Array  # H x W uint8 grey
    mask: Array  # H x W uint8, classes 0 to 3
    transform: Array  # 2 x 3, from input pixels to output pixels; the identity unless cropped
    input_mask: Array  # at the input's size

    @property
    def before(self) -> Geometry:
        """The geometry of `input_mask`, in output pixels."""
        if np.array_equal(self.transform, np.eye(2, 3)):
            return measure(self.input_mask)
        size = self.mask.shape[1], self.mask.shape[0]
        return measure(from_probabilities(warp_probabilities(to_probabilities(self.input_mask), self.transform, size)))

    @property
    def after(self) -> Geometry:
        """The geometry of `mask`."""
        return measure(self.mask)


@dataclass(frozen=True)
class Translator:
    """A trained generator with the profile of its target camera. It is stateless, and so thread-safe."""

    generator: Generator
    settings: Settings
    camera: SensorProfile
    name: str
    sha256: str

    @classmethod
    def load(cls, name: str | Path = "infrared", device: str | None = None) -> Self:
        """`name` is a bundled model's name, a run directory, a model file or a Hub id."""
        path = find_model(name, "translator")
        with open_tensors(path, "translator") as (tensors, record):
            settings = Settings(**restore_tuples(record["settings"]))
            camera = SensorProfile(**restore_tuples(record["camera"]))
            generator = build_generator(settings)
            generator.load_state_dict(tensors)
        freeze_network(generator, choose_device(device), settings.mixed_precision)
        return cls(generator, settings, camera, str(name), compute_sha256(path))

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    def translate(
        self, image: Array, mask: Array, *, crop: bool = False, seed: int = 0, geometry: GeometryMode = "keep"
    ) -> tuple[Array, Array]:
        """Return the translated uint8 grey image and its uint8 mask.

        Args:
            image: H x W or H x W x 3, of 8 or 16 bits or floats in [0, 1].
            mask: H x W, classes 0 to 3.
            crop: Return the camera's framing and size instead of the input's.
            seed: Selects the exposure and the noise. The same input and seed give the same result.
            geometry: "keep" preserves the pupil, iris and eyelids of `mask`, and raises `InputError` if a `paper`
                generator changes them. "adapt" moves them toward the shapes in the camera's masks, for any `seed`.
        """
        translation = self.translate_fully(image, mask, crop=crop, seed=seed, geometry=geometry)
        return translation.image, translation.mask

    def translate_fully(
        self, image: Array, mask: Array, *, crop: bool = False, seed: int = 0, geometry: GeometryMode = "keep"
    ) -> Translation:
        """Like `translate`, but also return the transform and the geometry before and after."""
        validate_geometry_mode(geometry)
        image = np.ascontiguousarray(convert_to_grey(np.asarray(image)))
        mask = _validate_mask(np.asarray(mask), image.shape)
        centre, iris_diameter_px = _locate_single_eye(mask)
        rng = np.random.default_rng([seed % 2**63, zlib.crc32(image.data)])
        scale = self.camera.iris / iris_diameter_px
        if crop:
            return self._translate_crop(image, mask, centre, scale, rng, geometry)
        size = image.shape[1], image.shape[0]
        scale = _compute_working_scale(scale, max(size))
        working_size = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
        if working_size[0] * working_size[1] > MAX_CANVAS_PIXELS:
            raise LimitError(
                f"The iris is only {iris_diameter_px:.0f} pixels across in a {size[0]} x {size[1]} image; "
                "crop closer to the eye."
            )
        working_centre = centre[0] * scale, centre[1] * scale
        probabilities = resize_antialiased(to_probabilities(mask), working_size)
        image = fill_background(resize_antialiased(image, working_size), _get_eye_probability(probabilities))
        levels, probabilities = self._run_generator(
            image, probabilities, working_centre, iris_diameter_px * scale, rng, geometry
        )
        if geometry == "adapt" and self.settings.masks:
            output_mask = from_probabilities(resize_antialiased(probabilities, size))
        else:
            output_mask = mask.copy()
        output_image = self._add_sensor_noise(resize_antialiased(levels, size), 1 / scale, rng)
        return Translation(output_image, output_mask, np.eye(2, 3), mask)

    def _translate_crop(
        self, image: Array, mask: Array, centre: Point, scale: float, rng: np.random.Generator, geometry: GeometryMode
    ) -> Translation:
        """Translate the camera's view with the margin that was used in training, and then crop off the margin."""
        camera = self.camera
        margin = np.rint(np.multiply(camera.view, camera.get_surround(self.settings.surround) / 2))
        width, height = (camera.view + 2 * margin).astype(int).tolist()
        working_centre = camera.centre[0] + margin[0], camera.centre[1] + margin[1]
        input_to_working = build_affine_transform(centre, working_centre, scale)
        probabilities = to_probabilities(mask)
        if scale > 1:  # upscaling would magnify the aliasing of the outlines
            probabilities = cv2.GaussianBlur(probabilities, (0, 0), 0.8)
        image, probabilities = warp_and_fill_pair(image, probabilities, input_to_working, (width, height))
        levels, probabilities = self._run_generator(image, probabilities, working_centre, camera.iris, rng, geometry)
        zoom = max(np.divide(camera.size, camera.view))
        working_to_output = build_affine_transform(
            get_image_centre((width, height)), get_image_centre(camera.size), zoom
        )
        transform = working_to_output @ np.vstack([input_to_working, [0, 0, 1]])
        output_image = self._add_sensor_noise(warp_affine(levels, working_to_output, camera.size), zoom, rng)
        output_mask = from_probabilities(warp_affine(probabilities, working_to_output, camera.size))
        return Translation(output_image, output_mask, transform, mask)

    @torch.inference_mode()
    def _run_generator(
        self,
        image: Array,
        probabilities: Array,
        pupil_centre: Point,
        iris_diameter_px: float,
        rng: np.random.Generator,
        geometry: GeometryMode,
    ) -> tuple[Array, Array]:
        """Return H x W float32 grey levels and H x W x 4 uint8 class probabilities, for a pair at the working scale."""
        height, width = image.shape
        log_tone = self.settings.log_tone
        tones = to_tones(image, log_tone)
        pair = np.empty((1, 5, height, width), np.float32)
        np.subtract(tones, compute_exposure(self._crop_to_view(tones, pupil_centre), log_tone), out=pair[0, 0])
        np.multiply(probabilities.transpose(2, 0, 1), np.float32(1 / 255), out=pair[0, 1:])
        inputs = torch.from_numpy(pair).to(self.device)
        if geometry == "adapt":  # before padding, which would elongate an iris at the image border
            inputs = self.generator.warp.adapt_geometry(inputs, iris_diameter_px)
        padding = (0, -width % _CANVAS_MULTIPLE_PX, 0, -height % _CANVAS_MULTIPLE_PX)
        inputs = functional.pad(inputs, padding, "replicate")
        with use_mixed_precision(inputs.device, self.settings.mixed_precision):
            output = self.generator(inputs, torch.Generator().manual_seed(int(rng.integers(2**63))))
        output_tones, class_planes = (
            tensor[0, :, :height, :width].cpu().numpy()
            for tensor in (output.image + output.noise, output.probabilities)
        )
        exposure = float(np.quantile(self.camera.exposures, rng.random()))
        levels = from_tones(output_tones[0] + exposure, log_tone)
        if geometry == "keep" and not isinstance(self.generator, ResnetGenerator):
            return levels, probabilities
        output_probabilities = cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in class_planes])
        if geometry == "adapt":
            return levels, output_probabilities
        _validate_preserved_geometry(probabilities, output_probabilities)
        return levels, probabilities

    def _crop_to_view(self, pixels: Array, pupil_centre: Point) -> Array:
        left, top = np.rint(np.subtract(pupil_centre, self.camera.centre)).astype(int)
        return pixels[max(top, 0) : top + self.camera.view[1], max(left, 0) : left + self.camera.view[0]]

    def _add_sensor_noise(self, levels: Array, zoom: float, rng: np.random.Generator) -> Array:
        """Quantize `levels` to uint8. If they were upscaled (`zoom` > 1), first add the camera's pixel-level noise."""
        noise_std = self.camera.grain * float(np.clip(2 * (zoom - 1), 0, 1))
        return to_uint8(levels + noise_std * sample_normal_noise(levels.shape, rng) if noise_std else levels)


def _get_eye_probability(probabilities: Array) -> Array:
    return cv2.bitwise_not(cv2.extractChannel(probabilities, BACKGROUND))


def _validate_preserved_geometry(input_probabilities: Array, output_probabilities: Array) -> None:
    """Raise `InputError` if a generator that predicts its own mask has moved an outline."""
    input_mask = from_probabilities(input_probabilities)
    output_mask = from_probabilities(output_probabilities)
    for name, index in (("pupil", PUPIL), ("iris", IRIS), ("eyelids", SCLERA)):
        before = input_mask >= index
        after = output_mask >= index
        if (
            before.any()
            and (iou := np.count_nonzero(before & after) / np.count_nonzero(before | after)) < _MIN_PRESERVED_IOU
        ):
            raise InputError(
                f"This model redraws the {name} (IoU {iou:.2f} with the input, under {_MIN_PRESERVED_IOU}), so it "
                "cannot keep this eye's geometry; set geometry to adapt, or use a compact model."
            )


def _compute_working_scale(camera_scale: float, side_px: int) -> float:
    """Limit upscaling, which adds computation and no detail.

    Return the smallest scale that keeps the iris at 85% of the training size, rounded up so that `side_px` becomes a
    multiple of 32 px, and at most `camera_scale`.
    """
    min_side_px = max(side_px, _MIN_IRIS_SCALE * camera_scale * side_px)
    canvas_side_px = math.ceil(min_side_px / _CANVAS_MULTIPLE_PX) * _CANVAS_MULTIPLE_PX
    return min(camera_scale, canvas_side_px / side_px)


def _validate_mask(mask: Array, image_shape: tuple[int, ...]) -> Array:
    """Return `mask` as contiguous uint8."""
    if mask.shape != image_shape:
        raise InputError(f"mask must have the image's shape {image_shape}, got {mask.shape}.")
    if mask.dtype.kind not in "uif" or not (mask.min() >= 0 and mask.max() <= PUPIL) or (mask != mask // 1).any():
        raise InputError("mask must contain only 0 (background), 1 (sclera), 2 (iris) and 3 (pupil).")
    return np.ascontiguousarray(mask, np.uint8)


def _locate_single_eye(mask: Array) -> tuple[Point, float]:
    """Return the pupil's centre and the iris's diameter. Raise `InputError` unless `mask` has exactly one open eye."""
    eye = locate_eye(mask)
    if eye is None:
        raise InputError("The eye is closed: its mask has no iris or pupil.")
    if (iris_count := count_irises(mask)) > 1:
        raise InputError(f"The mask shows {iris_count} separate irises; crop the image and its mask to one eye.")
    if eye[1] < MIN_IRIS_DIAMETER_PX:
        raise InputError(
            f"The eye is nearly closed or too small: its iris is under {MIN_IRIS_DIAMETER_PX} pixels across."
        )
    pupil = mask == PUPIL
    iris = mask == IRIS
    if pupil.any() and iris.any() and compute_fraction_in_hull(pupil, iris) < 0.1:
        raise InputError("The mask's pupil lies outside its iris; check the class mapping.")
    return eye
