"""Memory-mapped image stacks, so that a training set may be larger than memory."""

import hashlib
import tempfile
from collections.abc import Iterable

import numpy as np

from eyebase.errors import InputError, OutputError
from eyeseg.labels import Array


def stack_on_disk(arrays: Iterable[Array], description: str) -> Array:
    """Stack uint8 `arrays` of one shape in a read-only memory map, whose temporary file is deleted with it.

    `description` is a plural noun for error messages.
    """
    count = 0
    shape = None
    try:
        with tempfile.TemporaryFile() as file:
            for array in arrays:
                file.write(array.tobytes())
                count += 1
                shape = array.shape
            if shape is None:
                raise InputError(f"None of the {description} can be used; fix the files listed above.")
            file.flush()
            return np.asarray(np.memmap(file, np.uint8, "r", shape=(count, *shape)))
    except OSError as error:
        raise OutputError(
            f"Cannot write the {description} to the temporary directory ({error.strerror}); set TMPDIR."
        ) from error


def compute_fingerprint(*stacks: Iterable[Array]) -> str:
    """Return the hexadecimal SHA-256 of the pixels of every array in `stacks`, in order."""
    digest = hashlib.sha256()
    for stack in stacks:
        for array in stack:
            digest.update(array.tobytes())
    return digest.hexdigest()
