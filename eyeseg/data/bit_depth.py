"""Determines one white level for all 16-bit images of a data set, and one for all its float images."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

from eyebase.errors import InputError
from eyeseg.data.decoding import WHITE_LEVELS, convert_to_grey, decode_image, estimate_white_level, get_sample_type
from eyeseg.data.files import SourceFile
from eyeseg.labels import Array

_SCAN_BATCH_SIZE = 8


class BitDepthReader:
    """Reads a data set's images on one intensity scale, so that their relative brightness is preserved.

    The files are scanned when the first image that needs a white level is read, so an 8-bit set is never scanned.
    """

    def __init__(self, files: Sequence[SourceFile]) -> None:
        self.white_levels: dict[str, int] = {}  # by sample type, for the types that have been scanned
        self._files = files
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Sequence[SourceFile]]]:
        """Omit the lock, so that a `Dataset` can be pickled for worker processes."""
        return BitDepthReader, (self._files,)

    def read_grey_image(self, file: SourceFile) -> Array:
        """Return the image as H x W uint8 grey levels."""
        pixels = decode_image(file.read_bytes(), file.name)
        sample_type = get_sample_type(pixels)
        return convert_to_grey(pixels, file.name, self.get_white_level(sample_type) if sample_type else None)

    def get_white_level(self, sample_type: str) -> int:
        with self._lock:
            if sample_type not in self.white_levels:
                self.white_levels = self.white_levels | {sample_type: self._scan_files(sample_type)}
            return self.white_levels[sample_type]

    def _scan_files(self, sample_type: str) -> int:
        """Return the highest white level of any file. A sample of the files could miss the only bright one."""
        white_level = WHITE_LEVELS[sample_type][0]
        with ThreadPoolExecutor(_SCAN_BATCH_SIZE) as pool:
            for files in batched(self._files, _SCAN_BATCH_SIZE):
                white_level = max(white_level, *pool.map(partial(_read_white_level, sample_type), files))
                if white_level == WHITE_LEVELS[sample_type][-1]:
                    break
        return white_level


def _read_white_level(sample_type: str, file: SourceFile) -> int:
    """Return 0 for a file of another sample type, and for an invalid one, which is reported when it is read."""
    try:
        pixels = decode_image(file.read_bytes(), file.name)
        return estimate_white_level(pixels, file.name) if get_sample_type(pixels) == sample_type else 0
    except InputError:
        return 0
