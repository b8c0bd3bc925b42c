"""Frontal faces without glasses for a fit: the user's photos first, then generated faces."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

from eyebase.errors import FaceError, InputError, TrainingError
from eyebase.images.image_files import list_images
from glasses.engines import TrainingFace
from glasses.face.alignment import ALIGNED_SIDE_PX, FULL_WINDOW, compute_alignment, crop_aligned_face
from glasses.face.detection.search import detect_faces
from glasses.face.face_selection import ParsedFace, parse_face
from glasses.face.head_fit import Face
from glasses.imaging.photo import Photo
from glasses.stylegan.networks.loading import EncoderGenerator
from glasses.stylegan.output_parser import GeneratorOutputParser

GENERATED_FACE_NAME = "a sample"  # cannot collide with a user's file name, which has a suffix
_CROP_SIDE_PX = 512  # above the encoder's and the parser's resolution; 1,000 crops still fit in memory
_MAX_YAW_DEGREES = 25  # a flat template does not fit a face with more yaw
_TRUNCATION_PSI = 0.7
_MAX_CONSECUTIVE_REJECTIONS = 16  # about a third of the trained generator's samples are expected to be rejected


def list_face_files(directory: Path | None) -> list[Path]:
    if directory is None:
        return []
    if not directory.is_dir() or not (paths := list_images(directory)):
        raise InputError(f"{directory} is not a folder with images directly in it; name a folder of faces.")
    return paths


class TrainingFaceSampler:
    """Returns each face once, in a deterministic order."""

    def __init__(
        self, networks: EncoderGenerator, output_parser: GeneratorOutputParser, directory: Path | None
    ) -> None:
        self._networks = networks
        self._output_parser = output_parser
        self.user_face_count = 0  # faces read from `directory` so far
        self.rejection_reasons: list[str] = []  # one for each unusable image in `directory`
        self._generated_faces = self._generate_faces()
        self._faces = itertools.chain(self._read_faces(list_face_files(directory)), self._generated_faces)

    def sample_face(self) -> TrainingFace:
        return next(self._faces)

    def sample_generated_face(self) -> TrainingFace:
        """Return the generator's next face, even if some of the user's are left."""
        return next(self._generated_faces)

    def _read_faces(self, paths: list[Path]) -> Iterator[TrainingFace]:
        for path in paths:
            try:
                face = _prepare_training_face(Photo(path))
            except InputError as error:
                self.rejection_reasons.append(str(error))
            else:
                self.user_face_count += 1
                yield face
        if paths and not self.user_face_count:
            raise InputError(f"None of the {len(paths)} faces can be used: {self.rejection_reasons[0]}")

    def _generate_faces(self) -> Iterator[TrainingFace]:
        rng = torch.Generator().manual_seed(0)
        mean = self._networks.mean_latent
        rejection_count = 0
        while rejection_count < _MAX_CONSECUTIVE_REJECTIONS:
            w = mean + _TRUNCATION_PSI * (self._networks.map(torch.randn(1, mean.shape[1], generator=rng)) - mean)
            image = self._output_parser.generate_image(w.flatten().cpu().numpy(), FULL_WINDOW)
            rejection_count += 1
            with suppress(FaceError):
                yield _prepare_training_face(Photo(image, GENERATED_FACE_NAME))
                rejection_count = 0
        raise TrainingError(
            f"The generator produced no frontal face without glasses in {_MAX_CONSECUTIVE_REJECTIONS} attempts; "
            "check that its weights are trained on faces."
        )


def measure_largest_face(photo: Photo) -> Face:
    return _parse_largest_face(photo).face


def _parse_largest_face(photo: Photo) -> ParsedFace:
    detections = detect_faces(photo)
    if not detections:
        raise FaceError(f"No face was found in {photo.name}; use portraits.")
    return parse_face(photo, detections[0])


def _prepare_training_face(photo: Photo) -> TrainingFace:
    """Return the aligned crop and pose of the largest face. Raise `FaceError` if it is unusable."""
    face, segmentation = _parse_largest_face(photo)
    if abs(face.camera.yaw_degrees) > _MAX_YAW_DEGREES:
        raise FaceError(f"The face in {photo.name} has over {_MAX_YAW_DEGREES} degrees of yaw; use frontal faces.")
    if segmentation.has_glasses:
        raise FaceError(f"The face in {photo.name} wears glasses; use faces without any.")
    matrix = compute_alignment(face.landmarks_px)
    scale = _CROP_SIDE_PX / ALIGNED_SIDE_PX
    aligned_photo = Photo(crop_aligned_face(photo, matrix, FULL_WINDOW, scale), photo.name)
    return aligned_photo, face.transform_view(matrix * scale)
