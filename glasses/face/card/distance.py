"""The pupillary distance from the card's corners: its pose gives the camera's distance, and the forehead the eyes'."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares

from glasses.arrays import FloatArray, normalize_vectors
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.card.geometry import (
    CARD_CORNERS_MM,
    CARD_HEIGHT_MM,
    CARD_THICKNESS_MM,
    CARD_WIDTH_MM,
    compute_edges,
)
from glasses.face.head_fit import Face
from glasses.face.scale import PdEstimate, correct_convergence
from glasses.imaging.photo import Photo

# Phones and webcams have about 80 degrees across the diagonal: 26 mm on a 43.3 mm frame. Deviations are of logarithms.
_TYPICAL_FOCAL_LENGTH_DIAGONALS = 0.6
_TYPICAL_FOCAL_LENGTH_STD = 0.18
_EXIF_FOCAL_LENGTH_STD = 0.04
_TYPICAL_DISTANCE_MM = 500.0
_TYPICAL_DISTANCE_STD = 0.35
_CROPPED_PROBABILITY = 0.1
_CROPPED_FOCAL_LENGTH_STD = 1.0

_TYPICAL_TILT = np.radians([-8, 0])  # about the head's x and y axes: the forehead slopes back
_TILT_STD = np.radians([10, 7])
# From the face mesh, whose pitch varies by 7 degrees among frontal portraits; from the card's tilt; and of a person who
# faces the camera.
_PITCH_STD = np.radians([7, 6, 7])
_CORNER_STD_MM = 0.2
_FOREHEAD_DEPTH_STD_MM = 3.5  # the card hides the forehead, so its fitted depth is little more than the average
_YAW_STD = np.radians(4)
_PUPIL_STD_MM = 0.45  # of the distance between the detected pupils, against labelled ones
_EDGE_AND_PUPIL_STD_PX = 0.4
_FOREHEAD_MIN_Z_MM = -50


class CardSolution(NamedTuple):
    pd: PdEstimate
    centre_mm: FloatArray  # of the card, in head coordinates
    tilt_degrees: float  # between the card's normal and the head's z axis
    residual_mm: float  # the corners' RMS distance from those of the best-fitting card


def solve_card(photo: Photo, face: Face, corners_px: FloatArray, corner_error_mm: float) -> CardSolution:
    """`corners_px` is 4 x 2, clockwise. `corner_error_mm` is the standard deviation of each corner's position."""
    lengths_px = np.linalg.norm(compute_edges(corners_px), axis=1)
    if lengths_px[1::2].sum() > lengths_px[::2].sum():
        corners_px = np.roll(corners_px, 1, axis=0)  # so that the first edge is a long one
    px_per_mm = float(lengths_px.sum()) / (2 * (CARD_WIDTH_MM + CARD_HEIGHT_MM))
    focal_length_px, focal_length_std = _estimate_focal_length(photo, px_per_mm)
    solution, nearer, farther = (
        _solve_with_focal_length(photo.size, face, corners_px, focal_length_px * np.exp(sign * focal_length_std))
        for sign in (0, -1, 1)
    )
    relative_errors: list[float] = [
        _FOREHEAD_DEPTH_STD_MM * px_per_mm / focal_length_px,
        corner_error_mm / CARD_WIDTH_MM,
        np.hypot(np.tan(np.radians(face.camera.yaw_degrees)), _YAW_STD / 2) * _YAW_STD,
    ]
    errors_mm = [
        solution.pd.value_mm * math.hypot(*relative_errors),
        (nearer.pd.value_mm - farther.pd.value_mm) / 2,
        _PUPIL_STD_MM,
        _EDGE_AND_PUPIL_STD_PX / px_per_mm,
        solution.residual_mm,
    ]
    return solution._replace(pd=solution.pd._replace(error_mm=math.hypot(*errors_mm)))


def _estimate_focal_length(photo: Photo, px_per_mm: float) -> tuple[float, float]:
    """Return the focal length in pixels, and the standard deviation of its logarithm.

    Without EXIF, a typical field of view is combined with a typical distance. If the two disagree, the photo was
    probably cropped or zoomed, and only the distance counts.
    """
    if photo.metadata.focal_length_px:
        return photo.metadata.focal_length_px, _EXIF_FOCAL_LENGTH_STD
    distance_log = np.log(_TYPICAL_DISTANCE_MM * px_per_mm)
    difference = np.log(_TYPICAL_FOCAL_LENGTH_DIAGONALS * np.hypot(*photo.size)) - distance_log
    # A mixture of two Gaussians: uncropped, and cropped.
    view_variances = np.array([_TYPICAL_FOCAL_LENGTH_STD, _CROPPED_FOCAL_LENGTH_STD]) ** 2
    total_variances = view_variances + _TYPICAL_DISTANCE_STD**2
    weights = np.exp(-(difference**2) / (2 * total_variances)) / np.sqrt(total_variances)
    weights *= 1 - _CROPPED_PROBABILITY, _CROPPED_PROBABILITY
    gains = _TYPICAL_DISTANCE_STD**2 / total_variances
    shift = np.average(gains * difference, weights=weights)
    variance = np.average(gains * view_variances + (gains * difference - shift) ** 2, weights=weights)
    return float(np.exp(distance_log + shift)), float(np.sqrt(variance))


def _solve_with_focal_length(
    size: tuple[int, int], face: Face, corners_px: FloatArray, focal_length_px: float
) -> CardSolution:
    """The result's error is 0. View axes are those of a camera at the origin that is aimed between the pupils."""
    points = _aim_camera(np.r_[face.pupils_px, corners_px], size, focal_length_px)
    card_rotation, card_centre, residual_mm = _fit_card_pose(points[2:], face.camera.rotation)
    normal = card_rotation[:, 2]
    rotation = _refine_pitch(face.camera, normal)

    # The head is similar at every distance, so its points are `distance * rays`. It touches the back of the card.
    pd_per_distance = np.linalg.norm(points[1] - points[0]) / np.linalg.norm(rotation[:2, 0])
    vertices = face.head_vertices[face.head_vertices[:, 2] > _FOREHEAD_MIN_Z_MM]
    rays = vertices @ rotation.T * (pd_per_distance / face.pd_mm) - (0, 0, 1)
    distances = (normal @ card_centre - CARD_THICKNESS_MM) / (rays @ normal)
    card_points = (rays * distances[:, None] - card_centre) @ card_rotation
    overhangs = np.maximum(np.abs(card_points[:, :2]) - CARD_CORNERS_MM[1], 0).max(1)
    distance = distances[overhangs == overhangs.min()].max()

    pd = PdEstimate(correct_convergence(float(pd_per_distance * distance), float(1 / distance)), 0.0, "card")
    tilt_degrees = float(np.degrees(np.arccos(np.clip(normal @ face.camera.rotation[:, 2], -1, 1))))
    return CardSolution(pd, (card_centre + np.array([0, 0, distance])) @ rotation, tilt_degrees, residual_mm)


def _refine_pitch(camera: PinholeCamera, card_normal: FloatArray) -> FloatArray:
    """Return the head's rotation. Each degree of pitch moves the card's depth by 0.5 mm, so all evidence is used."""
    mesh_pitch = np.radians(camera.pitch_degrees)
    head_normal = card_normal @ camera.rotation
    card_pitch = mesh_pitch - np.arctan2(head_normal[1], head_normal[2]) - _TYPICAL_TILT[0]
    pitch = np.average([mesh_pitch, card_pitch, 0], weights=_PITCH_STD**-2)
    return camera.rotation @ create_rotation(0, pitch - mesh_pitch)


def _aim_camera(points_px: FloatArray, size: tuple[int, int], focal_length_px: float) -> FloatArray:
    """Return N x 2 `points_px` as tangents (y up) for the camera rotated to face the midpoint of the first two.

    The head's pose is relative to that direction, and the image plane stretches whatever is off its centre.
    """
    offsets = (points_px - np.array(size) / 2) * (1, -1)
    rays = normalize_vectors(np.c_[offsets, np.full(len(offsets), -focal_length_px)])
    axis = np.cross(normalize_vectors(rays[:2].mean(0)), (0, 0, -1))
    rays = rays @ cv2.Rodrigues(normalize_vectors(axis) * np.arcsin(np.linalg.norm(axis)))[0].T
    return rays[:, :2] / -rays[:, 2:]


def _fit_card_pose(corners: FloatArray, head_rotation: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return the card's rotation, its centre in mm and the RMS residual in mm, from 4 x 2 tangents."""
    edges = compute_edges(corners)
    width = (edges[0] - edges[2]) / 2
    initial_distance = CARD_WIDTH_MM / np.linalg.norm(width)
    initial_centre = np.r_[corners.mean(0), -1] * initial_distance
    head_width = width @ head_rotation[:2, :2]
    initial_roll = np.arctan2(head_width[1], head_width[0])

    def create_pose(parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        tilt = cv2.Rodrigues(np.r_[_TYPICAL_TILT + parameters[:2] * _TILT_STD, 0])[0]
        roll = cv2.Rodrigues(np.array([0, 0, initial_roll + parameters[2]]))[0]
        return head_rotation @ tilt @ roll, initial_centre + parameters[3:]

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        rotation, centre = create_pose(parameters)
        points = CARD_CORNERS_MM @ rotation[:, :2].T + centre
        errors_mm = (points[:, :2] / -points[:, 2:] - corners) * initial_distance
        return np.r_[errors_mm.ravel() / _CORNER_STD_MM, parameters[:2]]

    solution = least_squares(compute_residuals, np.zeros(6), method="lm", max_nfev=300)
    return *create_pose(solution.x), float(np.linalg.norm(solution.fun[:8]) * _CORNER_STD_MM / 2)
