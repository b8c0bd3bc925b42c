"""Validate a fitted subspace on held-out faces, and remove the controls and appearances that fail."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np

from eyebase.errors import FaceError
from eyebase.images.image_files import Pixels
from eyebase.progress import Progress, ProgressCallback
from glasses.arrays import FloatArray
from glasses.design.controls import CONTROLS, PROPERTIES
from glasses.design.design import BASIS_COLOURS, DEFAULT_APPEARANCE, TINTED, Design
from glasses.engines import FaceRenderer, TrainingFace
from glasses.face.alignment import GLASSES_WINDOW, compute_alignment, crop_aligned_face
from glasses.face.parser import parse_glasses
from glasses.imaging.contact_sheet import create_contact_sheet
from glasses.imaging.photo import Photo
from glasses.stylegan.engine import StyleGanEngine
from glasses.stylegan.training_faces import GENERATED_FACE_NAME
from glasses.subspace.discovery import PROBE_FACE_COUNT
from glasses.subspace.subspace import Subspace
from glasses.tryon import Result

MIN_DETECTION_RATE = 0.9  # fraction of faces on which the parser must detect the glasses
SWEEP_VALUES = -1.0, -0.5, 0.0, 0.5, 1.0
_MIN_TOTAL_CHANGE = 0.15  # of a control's property over the sweep, in units of its scale in PROPERTIES
_MIN_RELATIVE_CHANGE = 0.5  # of the largest change that the control causes in any control's property
_MIN_STEP_FRACTION = 0.06  # of the total change; rejects a frame that only disintegrates at the extremes
_MIN_COLOUR_FRACTION = 0.2  # of the change from black to a basis colour, averaged over the colours
_MIN_COLOURED_DETECTION_RATE = 0.7
_TILE_SCALE = 0.4
_TILE_BACKGROUND = 220
_HEX_COLOURS = {name: "#" + bytes(levels).hex() for name, levels in BASIS_COLOURS.items() if name != DEFAULT_APPEARANCE}


@dataclass(frozen=True)
class FitValidationReport:
    subspace: Subspace  # without the controls and appearances that failed
    detection_count: int  # faces on which the parser detected the glasses
    face_count: int
    contact_sheet: Pixels

    @property
    def passed(self) -> bool:
        return self.detection_count >= MIN_DETECTION_RATE * self.face_count


@dataclass(frozen=True)
class _ValidationCase:
    """One validation face, with the paper's scale `b` initialized for it."""

    face: TrainingFace
    renderer: FaceRenderer
    subspace: Subspace
    b: float

    def compute_latent(self, design: Design) -> FloatArray:
        edited = self.subspace.edit(self.renderer.latent, self.b, self.subspace.compute_coordinates(design.controls))
        return edited + self.subspace.compute_appearance_offset(design, self.b)

    def render_photo(self, design: Design) -> Photo:
        """Return the photo with `design`, or unchanged if the generator draws no glasses."""
        photo = self.face[0]
        with suppress(FaceError):
            return Photo(Result(photo, self.renderer.draw(self.compute_latent(design), design)).image)
        return photo

    @property
    def is_generated(self) -> bool:
        return self.face[0].name == GENERATED_FACE_NAME

    def create_tile(self, photo: Photo) -> Pixels:
        """Return a contact sheet tile. The sheet persists, so a user's face is reduced to the frame's mask."""
        tile = crop_aligned_face(photo, compute_alignment(self.face[1].landmarks_px), GLASSES_WINDOW, _TILE_SCALE)
        if self.is_generated:
            return tile
        frame = cv2.resize(parse_glasses(photo, self.face[1]).frame, tile.shape[1::-1])
        return np.dstack([np.rint(_TILE_BACKGROUND * (1 - frame)).astype(np.uint8)] * 3)


def validate_subspace(
    engine: StyleGanEngine, subspace: Subspace, faces: Sequence[TrainingFace], on_progress: ProgressCallback
) -> FitValidationReport:
    """Validate `subspace` on `faces`. They should include a generated face, for the contact sheet's previews."""
    step_count = len(faces) + len(subspace.control_paths) + 1
    passed_cases = []
    tiles = []
    for done, face in enumerate(faces, 1):
        renderer = engine.create_renderer(*face)
        case = _ValidationCase(face, renderer, subspace, subspace.solve_b(renderer))
        photo = case.render_photo(Design())
        has_glasses = parse_glasses(photo, face[1]).has_glasses
        passed_cases += [case] * has_glasses
        tiles.append((case.create_tile(photo), f"b = {case.b:.2f}" if has_glasses else "no glasses"))
        on_progress(Progress(done, step_count))
    report = FitValidationReport(
        subspace, len(passed_cases), len(faces), create_contact_sheet(tiles, len(SWEEP_VALUES))
    )
    if not report.passed:
        return report
    probe_cases = passed_cases[:PROBE_FACE_COUNT]
    control_paths = {}
    for done, (name, path) in enumerate(subspace.control_paths.items(), len(faces) + 1):
        if _is_control_effective(engine, probe_cases, name):
            control_paths[name] = path
        on_progress(Progress(done, step_count))
    appearances = [TINTED] * _is_tint_effective(engine, probe_cases)
    appearances += [*_HEX_COLOURS] * _is_colour_effective(engine, probe_cases[:2])
    subspace = replace(
        subspace,
        control_paths=control_paths,
        appearance_directions={name: subspace.appearance_directions[name] for name in appearances},
    )
    preview_case = next((case for case in passed_cases if case.is_generated), passed_cases[0])
    sheet = np.vstack([report.contact_sheet, *_render_supported_options(preview_case, subspace)])
    on_progress(Progress(step_count, step_count))
    return replace(report, subspace=subspace, contact_sheet=sheet)


def _is_control_effective(engine: StyleGanEngine, probe_cases: list[_ValidationCase], name: str) -> bool:
    """Return whether the control `name` changes its own property over SWEEP_VALUES.

    The property must increase at every step on average, and overall on every face. No other property may dominate it.
    """
    designs = [Design({name: value}) for value in SWEEP_VALUES]
    measured = [[engine.measure_frame(case.compute_latent(design)) for design in designs] for case in probe_cases]
    sweeps = {key: np.array([[step[key] for step in row] for row in measured]) / PROPERTIES[key][1] for key in CONTROLS}
    steps = np.diff(sweeps[name].mean(0))
    max_change = max(np.ptp(sweep.mean(0)) for sweep in sweeps.values())
    return bool(
        steps.sum() > max(_MIN_TOTAL_CHANGE, _MIN_RELATIVE_CHANGE * max_change)
        and steps.min() > _MIN_STEP_FRACTION * steps.sum()
        and (sweeps[name][:, -1] > sweeps[name][:, 0]).all()
    )


def _is_tint_effective(engine: StyleGanEngine, probe_cases: list[_ValidationCase]) -> bool:
    """Return whether the parser classifies tinted lenses as dark on more than half of the faces."""
    latents = (case.compute_latent(Design(lens=TINTED)) for case in probe_cases)
    return 2 * sum(engine.parse_latent(latent).has_dark_lenses for latent in latents) > len(probe_cases)


def _is_colour_effective(engine: StyleGanEngine, probe_cases: list[_ValidationCase]) -> bool:
    """Return whether each basis colour shifts the frame's colour toward itself.

    Not every detection is required, because the parser may miss a frame that is as pale as the skin.
    """
    changes = []
    detections = []
    for case in probe_cases:
        default_image = engine.output_parser.generate_image(case.compute_latent(Design()), GLASSES_WINDOW)
        frame = cv2.resize(engine.output_parser.parse(default_image).frame, GLASSES_WINDOW.size).ravel()
        images = [
            engine.output_parser.generate_image(case.compute_latent(Design(colour=colour)), GLASSES_WINDOW)
            for colour in _HEX_COLOURS.values()
        ]
        changes.append(
            [frame @ (image - np.float32(1) * default_image).reshape(-1, 3) / frame.sum() for image in images]
        )
        detections += [engine.output_parser.parse(image).has_glasses for image in images]
    requested_changes = np.array([BASIS_COLOURS[name] for name in _HEX_COLOURS]) - BASIS_COLOURS[DEFAULT_APPEARANCE]
    achieved_fractions = (np.mean(changes, 0) * requested_changes).sum(1) / (requested_changes**2).sum(1)
    return bool(
        (achieved_fractions > 0).all()
        and achieved_fractions.mean() > _MIN_COLOUR_FRACTION
        and np.mean(detections) > _MIN_COLOURED_DETECTION_RATE
    )


def _render_supported_options(case: _ValidationCase, subspace: Subspace) -> list[Pixels]:
    """Return a list of one contact sheet (a row per control, then the appearances), or [] if none is supported."""
    designs = {f"{name} {value:+g}": Design({name: value}) for name in subspace.control_paths for value in SWEEP_VALUES}
    for name in subspace.appearance_directions:
        designs[name] = Design(lens=TINTED) if name == TINTED else Design(colour=_HEX_COLOURS[name])
    tiles = [(case.create_tile(case.render_photo(design)), caption) for caption, design in designs.items()]
    return [create_contact_sheet(tiles, len(SWEEP_VALUES))] if tiles else []
