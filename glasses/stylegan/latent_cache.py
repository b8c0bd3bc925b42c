"""A disk cache of discovery's latents, from which an interrupted fit resumes."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from eyebase.errors import InputError, TrainingError
from eyebase.files import write_file
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray

_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{64}\.(latents|npy)")


class LatentCache:
    """Entries are keyed by the checkpoint's hash and the input pixels, so they cannot become stale.

    The generator can reconstruct a face from its latent, and a killed fit cannot clean up. Each file is therefore
    encrypted with a key derived from those same pixels: only someone who has the photo can read it.
    """

    def __init__(self, directory: Path, model_sha256: str) -> None:
        self._directory = directory
        self._model_sha256 = model_sha256

    def get_or_encode(self, images: Pixels, encode: Callable[[Pixels], FloatArray]) -> FloatArray:
        """Return the N x D float32 latents of N x H x W x 3 uint8 `images`. A cache miss calls `encode`."""
        key = hashlib.sha256(b"key" + self._model_sha256.encode() + images.tobytes()).digest()
        path = self._directory / f"{hashlib.sha256(key).hexdigest()}.latents"
        with suppress(OSError, ValueError, EOFError):  # missing or truncated
            return np.load(io.BytesIO(_apply_keystream(path.read_bytes(), key)))
        latents = encode(images)
        file = io.BytesIO()
        np.save(file, latents)
        write_file(path, _apply_keystream(file.getvalue(), key))
        return latents

    @contextmanager
    def use_for_fit(self) -> Iterator[None]:
        """Clear the cache when the block ends, unless it raises an error after which the fit can be resumed."""
        try:
            yield
        except (InputError, TrainingError):
            self.clear()
            raise
        self.clear()

    def clear(self) -> None:
        """Delete every cached latent in the directory, including those of fits that were never resumed."""
        for path in list(self._directory.glob("*")):
            if _FILE_NAME_PATTERN.fullmatch(path.name):
                path.unlink(missing_ok=True)


def _apply_keystream(data: bytes, key: bytes) -> bytes:
    """Encrypt or decrypt `data` with SHAKE-256 as a stream cipher. Each `key` belongs to one file."""
    keystream = hashlib.shake_256(key).digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(keystream, np.uint8)).tobytes()
