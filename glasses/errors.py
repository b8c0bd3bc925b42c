"""The base exception, re-exported as `glasses.EyeforgeError`. A lazy_loader stub accepts only relative imports."""

from eyebase.errors import EyeforgeError

__all__ = ["EyeforgeError"]
