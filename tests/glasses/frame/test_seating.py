"""A frame rests on the nose and the ears of the fitted head."""

from dataclasses import replace

import numpy as np
import pytest

from glasses import Design
from glasses.frame.assembly import build_frame
from glasses.frame.seating import FrameSupport, locate_ears, tilt_to_frame_axes


@pytest.fixture(scope="module")
def support(fitting):
    return FrameSupport.from_head(fitting.face.head_vertices, fitting.face.ear_positions)


@pytest.mark.parametrize("design", [Design(), Design(material="gold"), Design(rim="rimless")])
def test_higher_nose_moves_the_frame_forward(models, support, design):
    shape = models.compute_shape(design)
    higher_support = replace(support, nose_z=support.nose_z + 2)
    frame, higher_frame = (build_frame(shape, design, item) for item in (support, higher_support))
    assert higher_frame.lens_outlines[..., 2] - frame.lens_outlines[..., 2] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("size", [-1, 1])
def test_temples_pass_outside_the_head_and_end_at_the_ears(models, support, size):
    design = Design({"size": size})
    vertices = build_frame(models.compute_shape(design), design, support).mesh.vertices
    for side, ear in enumerate(support.ear_positions):
        assert np.linalg.norm(vertices - ear, axis=1).min() < 3
        x, _, z = vertices[(vertices[:, 0] * ear[0] > 0) & (vertices[:, 2] < -15)].T
        assert (support.get_half_width(side, z) - np.abs(x)).max() < 2.5  # half of a temple's thickness, and the skin


def test_higher_ears_tilt_the_front_downward_up_to_a_limit(fitting):
    face = fitting.face
    pitches = []
    for height_mm in (0, 5, 30, 60):
        ears = face.ear_positions * (1, 0, 1) + (0, height_mm, 0)
        tilted_face, tilted_ears = tilt_to_frame_axes(face, ears)
        assert tilted_face.camera.project(tilted_ears)[:, :2] == pytest.approx(
            face.camera.project(ears)[:, :2], abs=0.5
        )
        pitches.append(tilted_face.camera.pitch_degrees - face.camera.pitch_degrees)
    assert pitches == pytest.approx([0, 3, 5, 5], abs=0.3)


def test_one_visible_ear_sets_the_height_of_both(fitting):
    face = fitting.face
    predicted = locate_ears(face, [None, None])
    assert predicted[0, 1:] == pytest.approx(predicted[1, 1:])
    root_px = face.camera.project(predicted[1] + (0, 6, 0))[:2]
    assert locate_ears(face, [None, root_px]) == pytest.approx(predicted + np.array([0, 6, 0]), abs=0.5)
