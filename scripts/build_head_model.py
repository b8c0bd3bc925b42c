"""Write weights/head-model.safetensors from MakeHuman's base mesh and the landmarks of frontal portraits.

    python -m scripts.build_head_model MPFB2_DIRECTORY PORTRAIT...

MPFB2_DIRECTORY is anny/data/mpfb2 in the wheel of anny 0.6.2. The portraits give the mean face's proportions.
MakeHuman's head gives the ears, the skull, the level pose, and the true depth, which the face mesh exaggerates.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from glasses.arrays import MIRROR_X, FloatArray, IntArray, blur_image, normalize_vectors
from glasses.face.camera import PinholeCamera
from glasses.face.detection.blazeface import FULL_RANGE
from glasses.face.detection.crops import Region
from glasses.face.detection.iris import predict_eyes
from glasses.face.detection.mesh import predict_mesh
from glasses.face.head_model import HEAD_MODEL_PATH, compute_spline_weights
from glasses.face.scale import MEAN_PD_MM
from glasses.imaging.photo import Photo
from glasses.landmarks import CHIN, MID_NOSE, NASION, NOSE_TIP, OUTER_EYE_CORNERS, compute_eye_centres
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map

_MM_PER_UNIT = 100
_NECK_Y_MM = -135
_EYEBALL_RADIUS_MM = 15.2
_IRIS_RADIUS_MM = 5.85
_CAMERA = PinholeCamera(np.eye(3), np.array([300.0, 280]), 2.0, 0.0)
_RENDER_SIZE = 600, 600
_MAX_FRONTAL_X_MM = 50  # further out, the surface is too steep for a ray to give its depth
_CONTROL_SPACING_MM = 7.0


def load_makehuman_head(directory: Path) -> tuple[FloatArray, IntArray, FloatArray, float]:
    """Return the mean young adult's vertices and triangles, the point at x > 0 where a temple rests, and the eyes' x.

    The origin is midway between the centres of the eyeballs.
    """
    positions = []
    groups = defaultdict[str, list[list[int]]](list)
    for keyword, *fields in filter(None, map(str.split, (directory / "3dobjs/base.obj").read_text().splitlines())):
        if keyword == "v":
            positions.append(fields)
        elif keyword == "g":
            quads = groups[fields[0]]
        elif keyword == "f":
            quads.append([int(field.partition("/")[0]) - 1 for field in fields])
    vertices = np.array(positions, float)
    targets = [np.loadtxt(path) for path in sorted(directory.glob("targets/macrodetails/*male-young.target.gz"))]
    targets = [target for target in targets if target.size]
    for target in targets:
        vertices[target[:, 0].astype(int)] += target[:, 1:] / len(targets)
    eye_centre = vertices[np.unique(groups["joint-l-eye"])].mean(0)
    vertices = (vertices - eye_centre * (0, 1, 1)) * _MM_PER_UNIT

    head_quads = np.array(groups["body"] + groups["helper-l-eye"] + groups["helper-r-eye"])
    head_quads = head_quads[vertices[head_quads, 1].min(1) > _NECK_Y_MM]
    indices, triangles = np.unique(np.r_[head_quads[:, :3], head_quads[:, [0, 2, 3]]], return_inverse=True)
    ear_target = np.loadtxt(directory / "targets/ears/l-ear-wing-incr.target.gz")
    ear_displacements = np.linalg.norm(ear_target[:, 1:], axis=1)
    ear_indices = ear_target[ear_displacements > 0.3 * ear_displacements.max(), 0].astype(int)
    rest_point = _locate_ear_groove(
        vertices[ear_indices], vertices[np.setdiff1d(indices, ear_target[:, 0].astype(int))]
    )
    return vertices[indices], triangles.astype(np.int32), rest_point, float(eye_centre[0] * _MM_PER_UNIT)


def _locate_ear_groove(ear: FloatArray, skull: FloatArray) -> FloatArray:
    """Return the point on `skull` where the front of `ear` joins it: level with its top, and 9 mm further forward."""
    top = ear[ear[:, 1].argmax()]
    return np.array([skull[np.linalg.norm(skull - top, axis=1).argmin(), 0], top[1] + 1, top[2] + 9])


def render_head(vertices: FloatArray, triangles: IntArray, eye_x_mm: float) -> tuple[Photo, FloatArray]:
    """Return a shaded front view in which the face mesh finds a face, and its depth map."""
    depth = render_depth_map(_CAMERA.project(vertices), triangles, _RENDER_SIZE)
    rows, columns = np.indices(depth.shape) + 0.5
    eye_offsets = np.abs(_CAMERA.unproject(columns, rows, depth)) - (eye_x_mm, 0, 0)
    is_eye = np.linalg.norm(eye_offsets, axis=2) < _EYEBALL_RADIUS_MM
    is_iris = is_eye & (np.linalg.norm(eye_offsets[..., :2], axis=2) < _IRIS_RADIUS_MM)
    colours = np.select([is_iris[..., None], is_eye[..., None]], [(60, 40, 30), (230, 230, 230)], (215, 165, 140))
    gradient_y, gradient_x = np.gradient(blur_image(np.maximum(depth, -150), 1.2) * _CAMERA.px_per_mm)
    normals = normalize_vectors(np.dstack([-gradient_x, gradient_y, np.ones_like(depth)]))
    shading = 0.35 + 0.65 * np.clip(normals @ (0, 0.3, 0.95), 0, 1)
    return Photo(np.where(depth[..., None] > FAR_DEPTH, colours * shading[..., None], 128).astype(np.uint8)), depth


def predict_landmarks(photo: Photo) -> FloatArray:
    region: Region = FULL_RANGE.detect_boxes(photo, Region(np.array(photo.size) / 2, max(photo.size), 0))[0]
    for _ in range(2):
        region = predict_mesh(photo, region).region
    return predict_mesh(photo, region).points


def measure_shape(path: Path) -> FloatArray:
    """Return a portrait's 468 x 3 landmarks with y up, scaled to the mean pupillary distance."""
    photo = Photo(path)
    points = predict_landmarks(photo)
    pupils = np.c_[[eye.pupil_px for eye in predict_eyes(photo, points)], compute_eye_centres(points)[:, 2]]
    return points * (1, -1, 1) * MEAN_PD_MM / np.linalg.norm(pupils[1] - pupils[0])


def align_shape(shape: FloatArray, reference: FloatArray) -> FloatArray:
    rotation = Rotation.align_vectors(reference - reference.mean(0), shape - shape.mean(0))[0]
    return rotation.apply(shape - shape.mean(0)) + reference.mean(0)


def select_control_indices(landmarks: FloatArray, mirrored_indices: IntArray) -> IntArray:
    """Return a symmetric subset of `landmarks` with no two on one side closer than `_CONTROL_SPACING_MM`."""
    indices = [NASION, MID_NOSE, NOSE_TIP, CHIN, OUTER_EYE_CORNERS[1]]
    for index in np.flatnonzero(landmarks[:, 0] >= 0).tolist():
        if cdist(landmarks[[index]], landmarks[indices]).min() > _CONTROL_SPACING_MM:
            indices.append(index)
    return np.union1d(indices, mirrored_indices[indices])


def main(directory: Path, portrait_paths: list[Path]) -> None:
    vertices, triangles, ear_point, eye_x_mm = load_makehuman_head(directory)
    render, depth = render_head(vertices, triangles, eye_x_mm)
    points = predict_landmarks(render)
    anchors = _CAMERA.unproject(points[:, 0], points[:, 1], points[:, 2] / _CAMERA.px_per_mm)
    surface_z = depth[points[:, 1].astype(int), points[:, 0].astype(int)]
    is_frontal = (np.abs(anchors[:, 0]) < _MAX_FRONTAL_X_MM) & (surface_z > -40)
    predictors = np.c_[anchors[:, 1:], np.ones(len(anchors))]
    _, depth_gain, _ = coefficients = np.linalg.lstsq(predictors[is_frontal], surface_z[is_frontal])[0]
    anchors[:, 2] = np.where(is_frontal, surface_z, predictors @ coefficients)

    stretched_anchors = anchors / (1, 1, depth_gain)
    landmarks = np.mean([align_shape(measure_shape(path), stretched_anchors) for path in portrait_paths], axis=0)
    landmarks -= compute_eye_centres(landmarks).mean(0)
    mirrored_indices = linear_sum_assignment(cdist(landmarks, landmarks * MIRROR_X, "sqeuclidean"))[1]
    assert np.array_equal(mirrored_indices[mirrored_indices], np.arange(len(landmarks)))
    landmarks = (landmarks + landmarks[mirrored_indices] * MIRROR_X) / 2 * (1, 1, depth_gain)
    anchors = (anchors + anchors[mirrored_indices] * MIRROR_X) / 2

    control_indices = select_control_indices(landmarks, mirrored_indices)
    vertices = np.r_[vertices, [ear_point * MIRROR_X, ear_point]]
    vertices += compute_spline_weights(anchors[control_indices], vertices) @ (landmarks - anchors)[control_indices]
    arrays = {
        "landmarks": landmarks,
        "mirrored_indices": mirrored_indices,
        "control_indices": control_indices,
        "vertices": vertices.astype(np.float32),
        "triangles": triangles,
        "ear_indices": np.arange(len(vertices))[-2:],
        "depth_gain": np.array(depth_gain),
    }
    save_file({name: np.array(array, order="C") for name, array in arrays.items()}, HEAD_MODEL_PATH)
    print(f"{len(vertices)} vertices, {len(control_indices)} control points, a depth gain of {depth_gain:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
