"""Match a frame in an image: its nearest shape in the subspace, with its estimated appearance."""

from dataclasses import replace

from glasses.design.design import Design
from glasses.digitization.appearance import estimate_appearance
from glasses.digitization.frame_detection import detect_frame
from glasses.digitization.nearest_design import find_nearest_design
from glasses.imaging.photo import Photo
from glasses.landmarks import Landmarker
from glasses.subspace.subspace import Subspace


def match_design(photo: Photo, subspace: Subspace, landmarker: Landmarker | None) -> Design:
    shape, settings = estimate_appearance(detect_frame(photo, landmarker))
    return replace(find_nearest_design(shape, subspace), **settings)
