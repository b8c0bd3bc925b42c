"""Compose random training examples from the labelled faces."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.occlusion.channels import BACKGROUND, HAIR
from scripts.occluders import anatomy, objects
from scripts.occluders.canvas import HEIGHT, WIDTH, X_MM, Y_MM, Canvas, create_colour, create_noise
from scripts.occluders.labelled_face import LabelledFace
from scripts.occluders.posing import SourceFace, pose_face

_MAX_YAW_DEGREES = 60
_MIN_TURNED_YAW_DEGREES = 10


class ExampleGenerator:
    def __init__(self, labels_directory: Path) -> None:
        labelled_faces = [LabelledFace.load(path) for path in sorted(labels_directory.glob("*.npz"))]
        faces = [SourceFace.from_labels(face, is_mirrored) for face in labelled_faces for is_mirrored in (False, True)]
        self._faces = [face for face in faces if face.yaw_degrees > -_MIN_TURNED_YAW_DEGREES]
        turned_faces = [face for face in faces if face.yaw_degrees >= _MIN_TURNED_YAW_DEGREES]
        self._faces += 2 * turned_faces  # they are rare
        self._ear_donors = [face for face in turned_faces if face.ear_window]
        self._hair_donors = [face for face in faces if face.hair_fraction > 0.13]

    def create_example(self, rng: Generator) -> tuple[Pixels, FloatArray]:
        """Return an H x W x 3 uint8 image and its H x W x CLASS_COUNT float32 probabilities."""
        face = _choose_face(self._faces, rng)
        turn_degrees = rng.random() ** 0.7 * max(_MAX_YAW_DEGREES - face.yaw_degrees, 0) * (rng.random() < 0.55)
        if face.yaw_degrees >= _MIN_TURNED_YAW_DEGREES:
            turn_degrees /= 2  # the depth profile is that of a frontal face
        yaw_degrees = face.yaw_degrees + turn_degrees
        canvas = pose_face(face, turn_degrees, rng)
        if rng.random() < 0.6:
            canvas.paint(self._create_background(rng), canvas.probabilities[BACKGROUND].copy())
        if rng.random() < 0.45:
            anatomy.recolour_skin(canvas, rng)
        if rng.random() < 0.45:
            anatomy.smooth_skin(canvas, rng)
        if turn_degrees > 20 and rng.random() < 0.6:
            anatomy.add_back_of_head(canvas, yaw_degrees, face.hair_fraction > 0.015, rng)
        if yaw_degrees > 20 and rng.random() < 0.6:
            anatomy.replace_ear(canvas, _choose_face(self._ear_donors, rng), rng)
        if rng.random() < 0.05:
            objects.add_face_mask(canvas, rng)
        if rng.random() < 0.05:
            objects.add_glasses(canvas, yaw_degrees, rng)
        self._augment_hair(canvas, yaw_degrees, rng)
        choice = rng.random()
        if choice < 0.08:
            objects.add_hat(canvas, yaw_degrees, rng)
        elif choice < 0.16:
            objects.add_hand(canvas, rng)
        elif choice < 0.2:
            objects.add_object(canvas, self._create_background(rng), rng)
        _augment_lighting(canvas, rng)
        image = _simulate_camera(canvas.image, rng)
        probabilities = canvas.probabilities.transpose(1, 2, 0)
        if rng.random() < 0.12:
            image, probabilities = _replicate_borders(image, probabilities, rng)
        step = rng.choice([-1, 1])
        return image[:, ::step], probabilities[:, ::step]

    def _create_background(self, rng: Generator) -> FloatArray:
        """Return a plain backdrop, cloth, or a part of another photo with its person blanked."""
        choice = rng.random()
        plain = create_colour(rng.random() ** 0.6 * rng.normal(1, 0.05, 3)) * (1 + 0.05 * create_noise(rng, 2, 3))
        if choice < 0.4:
            return plain
        if choice < 0.55:
            return objects.create_cloth(rng)
        scale = rng.uniform(0.2, 0.6)
        x, y = (X_MM, Y_MM) if rng.random() < 0.5 else (Y_MM, X_MM)
        layer = _choose_face(self._faces, rng).sample(
            scale * x + rng.choice([-110, 110]), scale * y + rng.normal(0, 60)
        )
        layer.paint(plain, 1 - layer.probabilities[BACKGROUND])
        return layer.image[rng.permutation(3)] if rng.random() < 0.3 else layer.image

    def _augment_hair(self, canvas: Canvas, yaw_degrees: float, rng: Generator) -> None:
        if rng.random() < 0.45 or canvas.probabilities[HAIR].sum() < 50:
            colour = anatomy.choose_hair_colour(canvas, rng)
            anatomy.recolour_hair(canvas, colour, rng)
        else:
            colour = canvas.compute_mean_colour(HAIR)
        choice = rng.random()
        if choice < 0.2:
            anatomy.paste_hair(canvas, _choose_face(self._hair_donors, rng), colour, yaw_degrees, rng)
        elif choice < 0.36:
            anatomy.add_fringe(canvas, colour, yaw_degrees, rng)


def _choose_face(faces: list[SourceFace], rng: Generator) -> SourceFace:
    return faces[rng.integers(len(faces))]


def _augment_lighting(canvas: Canvas, rng: Generator) -> None:
    if rng.random() < 0.15:  # a cast shadow
        softness = rng.uniform(0.05, 0.5)
        canvas.image *= 1 - rng.uniform(0.2, 0.6) * smoothstep(-softness, softness, create_noise(rng, 3, 5))
    canvas.image *= np.exp(rng.uniform(0, 0.25) * create_noise(rng, 2, 4))
    canvas.image *= create_colour(np.exp(rng.normal(-0.08, 0.12) + rng.normal(0, 0.05, 3)))
    grey = canvas.image.mean(0)
    saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.55, 1.2)
    canvas.image = grey + saturation * (canvas.image - grey)


def _simulate_camera(planes: FloatArray, rng: Generator) -> Pixels:
    """Apply exposure, flare, noise, gamma, blur and JPEG compression to 3 x H x W `planes`."""
    if rng.random() < 0.1:
        planes = planes * rng.uniform(0.12, 0.6)
    elif rng.random() < 0.2:
        planes = planes + (1 - planes) * rng.uniform(0, 0.2)
    if rng.random() < 0.3:
        planes = planes + rng.uniform(0, 0.025) * rng.standard_normal((HEIGHT, WIDTH), np.float32)
    image = cv2.merge(list((planes.clip(0, 1) * 255 + 0.5).astype(np.uint8)))
    image = cv2.LUT(image, np.rint(255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))).astype(np.uint8))
    choice = rng.random()
    if choice < 0.2:
        image = blur_image(image, rng.uniform(0.4, 1.3))
    elif choice < 0.45:
        image = cv2.addWeighted(image, 1.6, blur_image(image, 1), -0.6, 0)
    if rng.random() < 0.2:
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(image, np.uint8)


def _replicate_borders(image: Pixels, probabilities: FloatArray, rng: Generator) -> tuple[Pixels, FloatArray]:
    """Imitate a tightly cropped photo."""
    rows = np.arange(HEIGHT).clip(rng.integers(-40, 42), HEIGHT - rng.integers(-40, 35))
    columns = np.arange(WIDTH).clip(rng.integers(0, 85), WIDTH - rng.integers(0, 85))
    return image[rows][:, columns], probabilities[rows][:, columns]
