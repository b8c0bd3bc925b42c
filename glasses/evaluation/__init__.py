"""GlassesGAN's Tables 2 and 3, for either engine, on a directory of face photos."""

from glasses.evaluation.scoring import evaluate, load_tryon
from glasses.evaluation.table import EvaluationTable

__all__ = ["EvaluationTable", "evaluate", "load_tryon"]
