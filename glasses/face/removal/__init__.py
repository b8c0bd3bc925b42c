"""Remove clear-lensed glasses and their shadows from a photo. Imports no PyTorch."""

from glasses.face.removal.inpainting import remove_glasses

__all__ = ["remove_glasses"]
