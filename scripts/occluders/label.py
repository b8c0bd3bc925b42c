"""Label the training faces: `python -m scripts.occluders.label FACES LABELS HAIR_MODEL PERSON_MODEL`."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import typer
from scipy.ndimage import binary_erosion, binary_fill_holes, binary_opening

from eyebase.images.image_files import Pixels
from glasses import TryOn
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.alignment import MM_PER_PX, compute_alignment, map_to_window
from glasses.face.camera import PinholeCamera
from glasses.face.occlusion.channels import BACKGROUND, CLASS_COUNT, EAR, HAIR, OBJECT, SKIN
from glasses.imaging.photo import transform_points
from scripts.occluders.labelled_face import SOURCE_SCALE, SOURCE_SIDE_PX, SOURCE_SIZE, SOURCE_WINDOW, LabelledFace
from scripts.occluders.teachers import SAM_SIDE_PX, MediaPipeModel, SamModel, segment_hair, segment_person

_SAM_SCALE = SAM_SIDE_PX / SOURCE_WINDOW.size[0]
_PX_PER_MM = SOURCE_SCALE / MM_PER_PX
# The nose, the eyes, the cheeks, the forehead and the chin.
_FACE_PROMPTS_MM = np.array(
    [[0, -25, 22], [-31, 0, 0], [31, 0, 0], [-35, -35, 2], [35, -35, 2], [0, 25, 12], [0, -95, 8]], float
)
_EAR_CENTRE_MM = np.array([78.0, -12, -80])


def _parse_names(prefix: str, numbers: str) -> set[str]:
    return {f"{prefix}_{number}" for number in numbers.split()}


# Corrections to the teachers, model-labelled from contact sheets.
_WITH_HEADWEAR = _parse_names("female", "09 12 14 16 17 21 24 39 43 46 73 94") | {"male_23"}
_WITHOUT_HAIR = _parse_names("female", "09 39 43 94") | _parse_names("male", "23 28 69")
# By the image's side. The ears of the other female faces are hidden, and those of the other male faces are visible.
_EAR_EXCEPTIONS = {
    -1: _parse_names("female", "10 12 15 34 35 83 92 93") | _parse_names("male", "04 33 78 81 82 93"),
    1: _parse_names("female", "08 10 12 15 16 24 26 34 35 50 55 58 61 72 89 96") | _parse_names("male", "18 25 68"),
}
# In the source crop, where the outermost skin is not the ear.
_EAR_BOXES_PX = {"female_08": [[409, 193], [464, 305]], "female_58": [[424, 196], [483, 312]]}


class Teachers(NamedTuple):
    hair: MediaPipeModel
    person: MediaPipeModel
    sam: SamModel


def label_face(
    teachers: Teachers, name: str, image: Pixels, embeddings: list[torch.Tensor], camera: PinholeCamera,
    matrix: FloatArray,
) -> LabelledFace:  # fmt: skip
    """Label the 512 x 512 x 3 `image`. `matrix` maps the pixels of `camera` to it."""
    prompts = transform_points(matrix, camera.project(_FACE_PROMPTS_MM)[:, :2])
    (sam_person, _, sam_skin), _ = teachers.sam.segment_prompt(embeddings, prompts)
    person = segment_person(teachers.person, image)
    person = smoothstep(0.5, 0.8, 0.55 * person + 0.45 * np.maximum(sam_person, smoothstep(0.9, 1, person)))
    hair = smoothstep(0.3, 0.7, segment_hair(teachers.hair, image)) * cv2.dilate(person, np.ones((5, 5), np.uint8))
    if name in _WITHOUT_HAIR:
        hair *= 0
    skin = _fill_holes(sam_skin) * (1 - hair)
    remainder = np.clip(person - hair - skin, 0, 1)
    layers = np.zeros((*SOURCE_SIZE, CLASS_COUNT), np.float32)
    if name in _WITH_HEADWEAR:
        layers[..., OBJECT] = cv2.morphologyEx(remainder, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
        remainder -= layers[..., OBJECT]
    # Above the mouth, the remainder belongs to the nearer of hair and skin.
    remainder *= smoothstep(55, 45, (np.arange(SOURCE_SIDE_PX)[:, None] - prompts[1, 1]) / _PX_PER_MM)
    hair_weight = smoothstep(0.3, 0.5, blur_image(hair, 5) / (blur_image(hair + skin, 5) + 0.02))
    hair_weight *= cv2.dilate(hair, np.ones((9, 9), np.uint8))
    hair = hair + remainder * hair_weight
    skin = skin + remainder * (1 - hair_weight)
    layers[..., HAIR] = hair
    layers[..., SKIN] = skin
    for side in (-1, 1):
        if name.startswith("male") != (name in _EAR_EXCEPTIONS[side]):
            centre = transform_points(matrix, camera.project(_EAR_CENTRE_MM * (side, 1, 1))[:2])
            point, box = _locate_ear(skin, centre, side, -side * camera.yaw_degrees)
            if name in _EAR_BOXES_PX:
                box = np.array(_EAR_BOXES_PX[name], float)
                point = box.mean(0, keepdims=True)
            masks, scores = teachers.sam.segment_prompt(embeddings, point, box)
            heights_mm = (masks > 0.5).any(2).sum(1) / _PX_PER_MM
            ear = masks[np.argmax(scores + ((heights_mm > 42) & (heights_mm < 85)))]
            layers *= 1 - ear[..., None]
            layers[..., EAR] += ear
    layers[..., BACKGROUND] = np.clip(1 - layers.sum(2), 0, 1)
    return LabelledFace(image, np.rint(255 * layers.clip(0, 1)).astype(np.uint8), camera.yaw_degrees)


def _fill_holes(mask: FloatArray) -> FloatArray:
    return np.maximum(mask, binary_erosion(binary_fill_holes(mask > 0.5), iterations=2))


def _locate_ear(
    skin: FloatArray, centre: FloatArray, side: int, nearness_degrees: float
) -> tuple[FloatArray, FloatArray]:
    """Return a point and a box that prompt the ear at the outermost `skin` near the pixel `centre`."""
    rows, columns = np.nonzero(binary_opening(skin > 0.5, iterations=2))
    offsets = side * columns
    is_near = (np.abs(np.c_[columns, rows] - centre) < np.array([45, 24]) * _PX_PER_MM).all(1)
    edge = offsets[is_near].max()
    row = rows[is_near & (edge - offsets < 4 * _PX_PER_MM)].mean()
    jaw_edge = offsets[(rows == round(row + 44 * _PX_PER_MM)) & (offsets <= edge)].max()
    width_mm = max(np.clip((edge - jaw_edge) / _PX_PER_MM - 2, 8, 24), 7 + min(1.3 * nearness_degrees, 22))
    origin = side * edge, row
    point = np.array([[-side * 0.4 * width_mm, 0]]) * _PX_PER_MM + origin
    box = np.sort(np.array([[side, -22], [-side * width_mm, 35]]) * _PX_PER_MM + origin, axis=0)
    return point, box


def main(faces: Path, labels: Path, hair_model: Path, person_model: Path) -> None:
    """Label the CC0 faces in FACES, whose names start with faker_, and write one file for each to LABELS.

    HAIR_MODEL and PERSON_MODEL are MediaPipe's hair_segmentation.tflite and selfie_segmentation.tflite.
    """
    teachers = Teachers(MediaPipeModel(hair_model), MediaPipeModel(person_model), SamModel())
    models = TryOn()
    for path in sorted(faces.glob("faker_*")):
        fitting = models.prepare(path, keep_glasses=True)
        matrix = map_to_window(compute_alignment(fitting.face.landmarks_px), SOURCE_WINDOW, _SAM_SCALE)
        large_image = fitting.photo.warp(matrix, (SAM_SIDE_PX, SAM_SIDE_PX))
        image = np.asarray(cv2.resize(large_image, SOURCE_SIZE, interpolation=cv2.INTER_AREA), np.uint8)
        name = path.stem.removeprefix("faker_")
        matrix *= SOURCE_SIDE_PX / SAM_SIDE_PX
        face = label_face(teachers, name, image, teachers.sam.embed_image(large_image), fitting.face.camera, matrix)
        face.save(labels / f"{name}.npz")


if __name__ == "__main__":
    typer.run(main)
