"""The glasses parser on rendered frames and on photos of glasses."""

import numpy as np
import pytest

from benchmarks.quality.parser import load_faces
from glasses import Design
from glasses.design.shape import Shape
from glasses.face.parser import parse_glasses
from glasses.imaging.photo import Photo
from glasses.landmarks import BROWS


def compute_iou(first_mask, second_mask):
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()


def test_rendered_frame_is_segmented_and_measured(photo_fitting):
    design = Design({"thickness": 0.6})
    result = photo_fitting.render(design)
    segmentation = parse_glasses(Photo(result.image), photo_fitting.face)
    labels = segmentation.compute_label_map(photo_fitting.photo, photo_fitting.face)
    assert compute_iou(labels == 1, result.labels == 1) > 0.75
    assert compute_iou(labels == 2, result.labels == 2) > 0.92
    shapes = segmentation.trace_lens_shapes()
    assert not segmentation.has_dark_lenses and len(shapes) == 2
    expected = Shape.from_vector(photo_fitting.compute_latent(design)).measure_properties()
    for actual in (shape.measure_properties() for shape in shapes):
        for name, tolerance in {"roundness": 0.06, "squareness": 0.03, "thickness": 1.0}.items():
            assert actual[name] == pytest.approx(expected[name], abs=tolerance)


def test_tinted_lenses_are_classified_as_dark(photo_fitting):
    image = photo_fitting.render(Design(lens="tinted", darkness=0.9)).image
    assert parse_glasses(Photo(image), photo_fitting.face).has_dark_lenses


def test_face_without_glasses_gives_empty_segmentation(photo_fitting):
    result = parse_glasses(photo_fitting.photo, photo_fitting.face)
    assert not (result.has_glasses or result.has_dark_lenses or result.frame.any() or result.trace_lens_shapes())


def test_eyebrows_are_labelled_as_background(photo_fitting):
    result = photo_fitting.render(Design({"height": -1, "roundness": -1, "size": -0.5}))
    labels = parse_glasses(Photo(result.image), photo_fitting.face).compute_label_map(
        photo_fitting.photo, photo_fitting.face
    )
    columns, rows = np.concatenate([photo_fitting.face.landmarks_px[brow][1:4] for brow in BROWS]).astype(int).T
    assert not result.labels[rows, columns].any() and not labels[rows, columns].any()


@pytest.mark.parametrize(
    ("directories", "min_recall"), [(("stylegan2/eyeglasses", "stylegan2/sunglasses"), 0.95), (("dev/wearing",), 0.9)]
)
def test_recall_on_development_photos(directories, min_recall, shared_data):
    faces = (face for directory in directories for face in load_faces(shared_data / "faces" / directory))
    has_glasses = [parse_glasses(*face).has_glasses for face in faces]
    assert len(has_glasses) > 25 and np.mean(has_glasses) >= min_recall
