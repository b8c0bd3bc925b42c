"""Predicts a validated mask, by segmenting further views of an eye until one passes `mask_validation`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from eyebase.errors import InputError
from eyeseg.camera import (
    Size,
    build_affine_transform,
    clear_out_of_frame,
    get_image_centre,
    locate_eye,
    to_uint8,
    warp_affine,
)
from eyeseg.geometry import compute_solidity, fill_convex_hull, fill_largest_region, fit_ellipse, split_eyes
from eyeseg.labeling.mask_validation import compute_confidence, find_rejection_reason
from eyeseg.labels import IRIS, PUPIL, SCLERA, Array, from_probabilities, to_probabilities

# A valid prediction with this confidence ends the search.
_SUFFICIENT_CONFIDENCE = 0.85
_SUFFICIENT_SINGLE_CONFIDENCE = 0.89  # higher, because a single forward pass is overconfident
_SECOND_EYE_CONFIDENCE = 0.6
_MAX_REGIONS = 3
_MIN_REGION_RATIO = 0.1  # a region's iris area over the largest one's
_MIN_IRIS_SCALE = 0.2  # of the typical iris diameter: the smallest that the network is trained to detect
_MAX_ROLL_DEG = 20.0  # within the training augmentation, so the view is not rotated
VIEW_FILL_FRACTION = 0.8  # the largest fraction of a close-up's width or height that the eye may span
_MIN_PUPIL_SOLIDITY = 0.88
# The ratio of the iris's grey level to the sclera's.
_DARK_IRIS_RATIO = 0.35
_TYPICAL_IRIS_RATIO = 0.5


@dataclass(frozen=True)
class _Prediction:
    transform: Array  # 2 x 3, from image pixels to view pixels
    probabilities: Array  # in view pixels, like `mask`
    mask: Array
    confidence: float
    rejection_reason: str | None

    @property
    def is_sufficient(self) -> bool:
        return self.rejection_reason is None and self.confidence >= _SUFFICIENT_CONFIDENCE

    def restore_mask(self, size: Size) -> Array:
        """Return the mask warped back to an image of `size`. Everything outside the view is background."""
        inverse = cv2.invertAffineTransform(self.transform)
        probabilities = self.probabilities.copy()
        was_cleaned = self.mask != from_probabilities(self.probabilities)
        probabilities[was_cleaned] = to_probabilities(self.mask)[was_cleaned]
        return from_probabilities(warp_affine(probabilities, inverse, size, cv2.BORDER_CONSTANT))


@dataclass(frozen=True)
class MaskPredictor:
    predict_probabilities: Callable[[Array], Array]  # a uint8 grey view to its H x W x 4 uint8 class probabilities
    view_size: Size
    iris_diameter_px: float  # the typical diameter in the training views

    def predict_mask(self, image: Array) -> Array:
        """Return the H x W uint8 mask of an H x W uint8 grey image of one eye, or raise `InputError` with the cause."""
        size = image.shape[1], image.shape[0]
        transform = build_affine_transform(
            get_image_centre(size), get_image_centre(self.view_size), min(np.divide(self.view_size, size))
        )
        overview = self._predict_view(image, transform, with_mirror=False)
        regions = split_eyes(from_probabilities(overview.probabilities), _MIN_REGION_RATIO)[:_MAX_REGIONS]
        if len(regions) > 1 or overview.rejection_reason or overview.confidence < _SUFFICIENT_SINGLE_CONFIDENCE:
            predictions = [self._refine_region(image, transform, region) for region in regions] or [overview]
        else:
            predictions = [overview]
        best = max(predictions, key=_rank_prediction)
        mask = best.restore_mask(size)
        reason = self._check_eye_count(predictions, mask) or best.rejection_reason or self._check_eye_size(mask)
        if reason:
            raise InputError(f"No reliable mask can be predicted: {reason}; supply a mask or use another image.")
        return mask

    def _check_eye_count(self, predictions: list[_Prediction], mask: Array) -> str | None:
        """Return a rejection reason if a confident prediction has an iris outside `mask`."""
        eyes = [prediction for prediction in predictions if prediction.confidence >= _SECOND_EYE_CONFIDENCE]
        irises = (eye.restore_mask((mask.shape[1], mask.shape[0])) >= IRIS for eye in eyes)
        if len(eyes) > 1 and any(not mask[iris].any() for iris in irises):
            return "the image shows more than one eye"
        return None

    def _check_eye_size(self, mask: Array) -> str | None:
        """Return a rejection reason if the eye is so small that a second one could be missed, as in a portrait."""
        eye = locate_eye(mask)
        min_diameter_px = _MIN_IRIS_SCALE * self.iris_diameter_px * max(np.divide(mask.shape[::-1], self.view_size))
        if eye is None or eye[1] < min_diameter_px:
            return f"the image is not a close-up of one eye (its iris is under {min_diameter_px:.0f} pixels across)"
        return None

    def _refine_region(self, image: Array, transform: Array, region: Array) -> _Prediction:
        """Return the best close-up prediction for `region`, which is one eye's mask in the view of `transform`."""
        predictions = []
        for close_up in self._build_close_ups(transform, region):
            prediction = self._predict_view(image, close_up)
            predictions.append(prediction)
            if not prediction.is_sufficient:
                brightened_view = _brighten_iris(warp_affine(image, close_up, self.view_size), prediction.mask)
                if brightened_view is not None:
                    predictions.append(self._predict_view(image, close_up, network_view=brightened_view))
            best = max(predictions, key=_rank_prediction)
            if best.is_sufficient:
                break
        return best

    def _build_close_ups(self, transform: Array, region: Array) -> Iterator[Array]:
        """Yield two transforms, 180 degrees apart, to a view with the eye horizontal and at the training size."""
        opening = fit_ellipse(region >= SCLERA)
        eye = locate_eye(region)
        assert opening is not None and eye is not None  # `split_eyes` returns only regions with an iris
        roll_deg = opening.angle_deg if abs(opening.angle_deg) > _MAX_ROLL_DEG else 0.0
        rotation = cv2.getRotationMatrix2D((0, 0), roll_deg, 1)[:, :2]
        points = np.argwhere(region)[:, ::-1] @ rotation.T
        x, y = rotation.T @ (points.min(axis=0) + points.max(axis=0)) / 2
        scale = min(
            self.iris_diameter_px / eye[1],
            *(VIEW_FILL_FRACTION * np.divide(self.view_size, np.ptp(points, axis=0) + 1)),
        )
        for sign in (1, -1):
            close_up = build_affine_transform((x, y), get_image_centre(self.view_size), sign * scale * rotation)
            yield close_up @ np.vstack([transform, [0, 0, 1]])

    def _predict_view(
        self, image: Array, transform: Array, *, with_mirror: bool = True, network_view: Array | None = None
    ) -> _Prediction:
        """Segment and validate the view of `image` under `transform`.

        `with_mirror` averages in the mirrored view's prediction, so that disagreement lowers the confidence.
        `network_view` replaces the network's input. The result is always validated against the unchanged image.
        """
        view = warp_affine(image, transform, self.view_size)
        network_view = view if network_view is None else network_view
        probabilities = self.predict_probabilities(network_view)
        if with_mirror:
            mirrored_probabilities = cv2.flip(self.predict_probabilities(cv2.flip(network_view, 1)), 1)
            probabilities = cv2.addWeighted(probabilities, 0.5, mirrored_probabilities, 0.5, 0)
        clear_out_of_frame(probabilities, image.shape, transform)
        mask = _clean_mask(from_probabilities(probabilities))
        confidence = compute_confidence(probabilities, mask)
        return _Prediction(transform, probabilities, mask, confidence, find_rejection_reason(view, mask, confidence))


def _rank_prediction(prediction: _Prediction) -> tuple[bool, float]:
    return prediction.rejection_reason is None, prediction.confidence


def _clean_mask(mask: Array) -> Array:
    """Return the eye with the largest iris, as three nested connected regions without holes."""
    eyes = split_eyes(mask, min_ratio=1)
    cleaned = np.zeros_like(mask)
    for index in (SCLERA, IRIS, PUPIL) if eyes else ():
        cleaned += fill_largest_region((eyes[0] >= index) & (cleaned == index - 1))
    pupil = cleaned == PUPIL
    if pupil.any() and compute_solidity(pupil) < _MIN_PUPIL_SOLIDITY:  # a reflection on its edge was labelled iris
        cleaned[fill_convex_hull(pupil) & (cleaned == IRIS)] = PUPIL
    return cleaned


def _brighten_iris(view: Array, mask: Array) -> Array | None:
    """Stretch the contrast of a dark iris, which the network labels as pupil. Return None if the iris is not dark."""
    disc = (mask >= IRIS).view(np.uint8)
    interior = cv2.erode(disc, np.ones((3, 3), np.uint8))
    rim = interior > cv2.erode(interior, np.ones((9, 9), np.uint8))
    if not rim.any() or not (mask == SCLERA).any():
        return None
    iris_level = np.median(view[rim])
    sclera_level = np.median(view[mask == SCLERA])
    pupil_level = np.quantile(view[interior > 0], 0.03)
    if not pupil_level < iris_level < _DARK_IRIS_RATIO * sclera_level:
        return None
    levels = [0, pupil_level, iris_level, sclera_level, 256]
    stretched = np.interp(view, levels, [0, pupil_level, _TYPICAL_IRIS_RATIO * sclera_level, sclera_level, 256])
    return np.where(disc, to_uint8(stretched), view)
