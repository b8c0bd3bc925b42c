"""Run the glasses parser on a face and post-process its logits."""

from dataclasses import dataclass

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.design.shape import Shape
from glasses.face.alignment import (
    ALIGNED_SIDE_PX,
    GLASSES_WINDOW,
    MM_PER_PX,
    Window,
    compute_alignment,
    compute_source_window,
    crop_aligned_face,
    map_to_window,
    warp_to_photo,
)
from glasses.face.head_fit import Face
from glasses.face.inference import run_network
from glasses.face.parser.outline import extract_lens_shapes
from glasses.face.parser.preprocessing import PARSER_SCALE, PARSER_WEIGHTS_PATH, normalize_pixels
from glasses.imaging.photo import Photo

_FRAME_LABEL = 1  # lenses have the next label
_MIN_TOTAL_LENS_AREA_MM2 = 700.0  # a small pair has 1,800
_MIN_COMPONENT_LENS_AREA_MM2 = 200.0
_MIN_LENS_CONFIDENCE = 0.8  # mean probability; eye bags can be segmented as rimless lenses, with low confidence
_DARK_LOGIT = 3.6  # without pixels
# Deep-set eyes also raise the logit, so it is combined with the log ratio of the skin behind a lens to the cheek.
_LOG_RATIO_WEIGHT = 10.0
_MIN_DARK_SCORE = 7.4
_MIN_RELATIVE_EYE_CONTRAST = 1.5  # as a multiple of that log ratio; a mirror coating shows no dark iris
_EYE_COLUMNS = slice(48, 176), slice(144, 272)  # of the window: the bridge, a lens and its hinge, on each side
_MIN_SCREENING_AREA_PX = 100  # of frame and lens in those columns; one lens has about 4,000
_CHEEK_HEIGHT_PX = 20  # 12 mm
_GAP_KERNEL = np.ones((9, 9), np.uint8)  # connects a thin temple to its frame across gaps of a few millimetres


@dataclass(frozen=True, eq=False)
class GlassesSegmentation:
    """`frame` and `lens` are H x W float32 probabilities on `window` of the aligned face, scaled by `PARSER_SCALE`.

    Both are all zero for a face without glasses.
    """

    frame: FloatArray
    lens: FloatArray
    has_dark_lenses: bool
    window: Window

    @classmethod
    def from_logits(cls, logits: FloatArray, window: Window, pixels: Pixels | None = None) -> "GlassesSegmentation":
        """Post-process the parser's 4 x H x W `logits`.

        With `pixels`, its H x W x 3 uint8 input, the lenses' colour also counts toward `has_dark_lenses`.
        """
        exponentials = np.exp(logits[:3] - logits[:3].max(0))
        frame, lens = exponentials[1:] / exponentials.sum(0)
        glasses_mask = _select_glasses_components(frame, lens)
        frame = frame * glasses_mask
        lens = lens * glasses_mask
        dark_logit = float(np.average(logits[3], weights=lens)) if lens.any() else -np.inf
        is_dark = dark_logit > _DARK_LOGIT
        if lens.any() and pixels is not None:
            log_ratio, eye_contrast = _measure_lens_appearance(pixels, frame, lens)
            is_tinted = dark_logit + _LOG_RATIO_WEIGHT * log_ratio > _MIN_DARK_SCORE
            is_dark = is_tinted or eye_contrast < _MIN_RELATIVE_EYE_CONTRAST * log_ratio
        return cls(frame, lens, is_dark, window)

    @property
    def has_glasses(self) -> bool:
        return bool(self.lens.any())

    @property
    def frame_area_fraction(self) -> float:
        """The frame's area divided by the area of the full aligned crop."""
        return float(self.frame.sum()) / (ALIGNED_SIDE_PX * PARSER_SCALE) ** 2

    def trace_lens_shapes(self) -> list[Shape]:
        """Return the outline and rim of each visible lens, in millimetres on an average face."""
        return extract_lens_shapes(self.frame, self.lens, self.window)

    def compute_label_map(self, photo: Photo, face: Face) -> Pixels:
        """Return H x W uint8 labels at the size of `photo`: 0 background, 1 frame, 2 lens."""
        alignment = compute_alignment(face.landmarks_px)
        photo_window = compute_source_window(map_to_window(alignment, self.window), self.window.size, photo.size)
        labels = np.zeros(photo.size[::-1], np.uint8)
        labels[photo_window.slices] = self.compute_window_labels(alignment, photo_window)
        return labels

    def compute_window_labels(self, alignment: FloatArray, photo_window: Window) -> Pixels:
        """Return the labels within `photo_window`. `alignment` is the 2 x 3 matrix from the photo to the crop."""
        matrix = map_to_window(alignment, self.window, PARSER_SCALE)
        frame, lens = (
            warp_to_photo(cv2.convertScaleAbs(probabilities, alpha=255), matrix, photo_window)
            for probabilities in (self.frame, self.lens)
        )
        return np.multiply(cv2.add(frame, lens) > 127, np.add(_FRAME_LABEL, lens > frame, dtype=np.uint8))


def parse_glasses(photo: Photo, face: Face) -> GlassesSegmentation:
    """Segment the glasses on `face`. Clear lenses below `_MIN_LENS_CONFIDENCE` give an empty segmentation."""
    pixels = crop_aligned_face(photo, compute_alignment(face.landmarks_px), GLASSES_WINDOW, PARSER_SCALE)
    # Most faces have no glasses, and the nearer eye alone shows that, at 40% of the cost.
    eye_logits = _run_parser(pixels[:, _EYE_COLUMNS[face.camera.yaw_degrees < 0]])
    if (eye_logits[:3].argmax(0) > 0).sum() > _MIN_SCREENING_AREA_PX:
        result = parse_window(pixels)
        is_confident = result.has_glasses and result.lens[result.lens > 0.5].mean() >= _MIN_LENS_CONFIDENCE
        if is_confident or result.has_dark_lenses:
            return result
    empty_mask = np.zeros(pixels.shape[:2], np.float32)
    return GlassesSegmentation(empty_mask, empty_mask, False, GLASSES_WINDOW)


def parse_window(pixels: Pixels) -> GlassesSegmentation:
    """Segment 128 x 320 x 3 uint8 `pixels`: `GLASSES_WINDOW` of an aligned face, scaled by `PARSER_SCALE`."""
    return GlassesSegmentation.from_logits(_run_parser(pixels), GLASSES_WINDOW, pixels)


def _run_parser(pixels: Pixels) -> FloatArray:
    return run_network(PARSER_WEIGHTS_PATH, normalize_pixels(pixels.transpose(2, 0, 1).astype(np.float32)))


def _measure_lens_appearance(pixels: Pixels, frame: FloatArray, lens: FloatArray) -> tuple[float, float]:
    """Return the largest |log(lens colour / cheek colour)| of the channels, and log(skin / iris) within the lenses.

    Both are 0 if too little of the lenses or the cheeks is visible.
    """
    kernel = np.ones((3, 3), np.uint8)
    lens_mask = cv2.erode((lens > 0.5).astype(np.uint8), kernel)
    extended_mask = cv2.dilate(lens_mask, np.ones((_CHEEK_HEIGHT_PX, 1), np.uint8), anchor=(0, _CHEEK_HEIGHT_PX - 1))
    cheek_mask = extended_mask > cv2.dilate((frame + lens > 0.3).astype(np.uint8), kernel)
    interior_mask = cv2.erode(lens_mask, kernel, iterations=2) > 0
    if not (cheek_mask.any() and interior_mask.any()):
        return 0.0, 0.0
    log_pixels = np.log(cv2.GaussianBlur(pixels, (3, 3), 0) + 8.0)  # the offset limits the ratio of near-black values
    lens_colour = np.percentile(log_pixels[lens_mask > 0], 75, axis=0)  # the skin, which is brighter than the eye
    cheek_colour = np.median(log_pixels[cheek_mask], axis=0)
    iris_level, skin_level = np.percentile(log_pixels[interior_mask].mean(1), [2, 75])
    return float(np.abs(lens_colour - cheek_colour).max()), float(skin_level - iris_level)


def _select_glasses_components(frame: FloatArray, lens: FloatArray) -> Pixels:
    """Return a 0/1 mask of the connected components that contain a lens, which drops false positives in hair."""
    component_count, components = cv2.connectedComponents(
        cv2.dilate((frame + lens > 0.5).astype(np.uint8), _GAP_KERNEL)
    )
    lens_pixel_counts = np.bincount(components[lens > 0.5].astype(int), minlength=component_count)
    lens_areas_mm2 = lens_pixel_counts * (MM_PER_PX / PARSER_SCALE) ** 2
    has_lens = lens_areas_mm2 > _MIN_COMPONENT_LENS_AREA_MM2
    return (has_lens & (lens_areas_mm2[has_lens].sum() > _MIN_TOTAL_LENS_AREA_MM2)).astype(np.uint8)[components]
