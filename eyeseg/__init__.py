"""Synthetic eye renders to realistic, labelled pairs (GeoMaskGAN). docs/conventions.md gives the arrays' layouts."""

from typing import TYPE_CHECKING

from eyebase.lazy import lazy_names

_HOMES = {
    "Dataset": ".data.dataset",
    "Eye": ".renderer.scene",
    "Plan": ".evaluation.plan",
    "Segmenter": ".segmenter",
    "Translator": ".translator",
    "evaluate": ".evaluation.study",
    "measure": ".geometry",
    "preset": ".settings",
    "render_eye": ".renderer.draw",
    "render_folder": ".renderer.folder",
    "train": ".training.trainer",
    "train_segmenter": ".training.segmenting",
    "train_within": ".training.budget",
    "translate_all": ".batch",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from eyeseg.batch import translate_all as translate_all
    from eyeseg.data.dataset import Dataset as Dataset
    from eyeseg.evaluation.plan import Plan as Plan
    from eyeseg.evaluation.study import evaluate as evaluate
    from eyeseg.geometry import measure as measure
    from eyeseg.renderer.draw import render_eye as render_eye
    from eyeseg.renderer.folder import render_folder as render_folder
    from eyeseg.renderer.scene import Eye as Eye
    from eyeseg.segmenter import Segmenter as Segmenter
    from eyeseg.settings import preset as preset
    from eyeseg.training.budget import train_within as train_within
    from eyeseg.training.segmenting import train_segmenter as train_segmenter
    from eyeseg.training.trainer import train as train
    from eyeseg.translator import Translator as Translator
else:
    __getattr__ = lazy_names(__name__, _HOMES)
