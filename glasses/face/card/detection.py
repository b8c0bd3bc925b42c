"""Find the card on a forehead: refine each proposed outline, and choose the one that the image supports best."""

import itertools

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image
from glasses.face.card import candidates, edges
from glasses.face.card.edges import EdgeFit
from glasses.face.card.forehead import ForeheadView
from glasses.face.card.geometry import TYPICAL_ASPECT_RATIO, compute_aspect_errors, intersect_lines
from glasses.face.head_fit import Face
from glasses.imaging.photo import Photo

_CANDIDATE_COUNT = 10
_MIN_PROPOSAL_SCORE = 2.1  # a bare forehead scores about 1.7, and a card about 3
_MIN_EDGE_COVERAGE = 0.3  # fingers may hide the rest
_MIN_MEAN_COVERAGE = 0.5
_MIN_VISIBLE_COVERAGE = 0.5
_MIN_OUTER_COVERAGE = 0.35
_MAX_ASPECT_ERROR = 0.12
_OUTER_EDGE_REWARD = 0.3
_ASPECT_WEIGHT = 60.0
_COLOUR_WEIGHT = 0.7
_MAX_PRINT_INSETS_MM = 7.5, 3.6, 7.5, 3.6  # a magnetic stripe starts 5.5 mm from a long edge, and a border is narrower


def detect_card(photo: Photo, face: Face) -> FloatArray | None:
    """Return the 4 x 2 corners, in the photo's pixels, of the card on the forehead of `face`, or None."""
    coarse_view = ForeheadView.from_face(face, candidates.PX_PER_MM)
    fine_view = ForeheadView.from_face(face, edges.PX_PER_MM)
    pixels = fine_view.crop_photo(photo)
    coarse_pixels = np.asarray(cv2.resize(pixels, coarse_view.size, interpolation=cv2.INTER_AREA), np.uint8)
    lab = _convert_to_smooth_lab(pixels, face)
    outlines = []
    for proposal, score in candidates.propose_outlines(_convert_to_lab(coarse_pixels), _CANDIDATE_COUNT):
        if score < _MIN_PROPOSAL_SCORE:
            break
        corners = fine_view.map_to_view(coarse_view.map_to_photo(proposal))
        fits = _fit_edges(lab, corners)
        coverages = np.array([fit.coverage for fit in fits])
        if coverages[1:].min() >= _MIN_EDGE_COVERAGE and coverages.mean() > _MIN_MEAN_COVERAGE:
            outlines.append((score + 2 * coverages.mean(), fits))
    if not outlines:
        return None
    fits = _choose_outer_edges(lab, max(outlines, key=lambda outline: outline[0])[1])
    if fits[0].coverage < _MIN_EDGE_COVERAGE:
        fits[0] = _infer_top_edge(_intersect_edges(fits))
    corners = _intersect_edges(fits)
    return fine_view.map_to_photo(corners) if abs(compute_aspect_errors(corners)) < _MAX_ASPECT_ERROR else None


def count_visible_edges(photo: Photo, face: Face, corners_px: FloatArray) -> int:
    """Return how many sides of the 4 x 2 `corners_px` have a straight edge in the photo within 1.6 mm."""
    view = ForeheadView.from_face(face, edges.PX_PER_MM)
    lab = _convert_to_smooth_lab(view.crop_photo(photo), face)
    return sum(fit.coverage > _MIN_VISIBLE_COVERAGE for fit in _fit_edges(lab, view.map_to_view(corners_px)))


def _fit_edges(lab: FloatArray, corners: FloatArray) -> list[EdgeFit]:
    return [edges.fit_edge(lab, corners[[index, (index + 1) % 4]]) for index in range(4)]


def _choose_outer_edges(lab: FloatArray, fits: list[EdgeFit]) -> list[EdgeFit]:
    """Replace each printed line with the edge outside it, as far as the card's aspect ratio allows."""
    options = []
    for fit, max_inset_mm in zip(fits, _MAX_PRINT_INSETS_MM, strict=True):
        outer_fit = edges.find_outer_edge(lab, fit.ends, max_inset_mm)
        is_supported = outer_fit is not None and outer_fit.coverage > _MIN_OUTER_COVERAGE
        options.append([(fit, 0.0), (outer_fit, _OUTER_EDGE_REWARD)] if outer_fit and is_supported else [(fit, 0.0)])
    scored_choices = []
    for choice in itertools.product(*options):
        chosen_fits = [fit for fit, _ in choice]
        penalty = _ASPECT_WEIGHT * compute_aspect_errors(_intersect_edges(chosen_fits)) ** 2
        scored_choices.append((sum(reward for _, reward in choice) - penalty, chosen_fits))
    return max(scored_choices, key=lambda scored_choice: scored_choice[0])[1]


def _infer_top_edge(corners: FloatArray) -> EdgeFit:
    """A hand or hair of the card's colour often hides the top edge. The other three determine the scale."""
    bottom = corners[2] - corners[3]
    return EdgeFit(corners[[3, 2]] + np.array([bottom[1], -bottom[0]]) * TYPICAL_ASPECT_RATIO, 0.0)


def _intersect_edges(fits: list[EdgeFit]) -> FloatArray:
    """`fits` are the top, right, bottom and left edges."""
    lines = np.array([fit.line for fit in fits])
    return intersect_lines(np.roll(lines, 1, axis=0), lines)


def _convert_to_smooth_lab(pixels: Pixels, face: Face) -> FloatArray:
    """JPEG stores colour in coarse blocks, so colour is blurred more than lightness and counts for less."""
    lab = _convert_to_lab(pixels)
    upscale = edges.PX_PER_MM / face.camera.px_per_mm
    lightness = blur_image(lab[..., 0], max(0.8, 0.5 * upscale))
    colour = blur_image(lab[..., 1:], max(2.0, 1.2 * upscale)) * _COLOUR_WEIGHT
    return np.dstack([lightness, colour])


def _convert_to_lab(pixels: Pixels) -> FloatArray:
    return np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), np.float32)
