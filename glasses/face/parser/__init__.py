"""Segment the frame and lenses on a face, and classify the lenses as clear or dark. Imports no PyTorch."""

from glasses.face.parser.parsing import GlassesSegmentation, parse_glasses

__all__ = ["GlassesSegmentation", "parse_glasses"]
