"""Loads the stylegan engine in a background thread, since its download can take minutes. The page polls the status."""

import threading
from concurrent.futures import Future
from typing import Any

from eyebase.errors import ModelError
from eyebase.progress import Progress
from eyeforge.pytorch import INSTALLING_MESSAGE, is_pytorch_pending, require_pytorch
from glasses import stylegan

_LOADING_MESSAGE = "Loading the networks…"


class StyleGanLoader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._status = ""
        self._future: Future[Any] | None = None

    def poll_progress(self) -> str | None:
        """Start loading if it has not started. Return a status message, or None once the engine is loaded.

        A failed load raises its exception here once, and the next call retries.
        """
        with self._lock:
            if self._future is None:
                if reason := stylegan.get_unavailable_reason():
                    raise ModelError(reason)
                self._status = INSTALLING_MESSAGE if is_pytorch_pending() else _LOADING_MESSAGE
                self._future = Future()
                threading.Thread(target=self._load_engine, args=(self._future,), daemon=True).start()
            future = self._future
            if not future.done():
                return self._status
            if future.exception():
                self._future = None
        future.result()
        return None

    def _load_engine(self, future: Future[Any]) -> None:
        try:
            require_pytorch()
            self._status = _LOADING_MESSAGE
            from glasses.stylegan.engine import get_shared_engine

            future.set_result(get_shared_engine(self._on_download_progress))
        except Exception as error:  # `poll_progress` re-raises it
            future.set_exception(error)

    def _on_download_progress(self, progress: Progress) -> None:
        self._status = f"Downloading the networks: {progress.done // 10**6:,} of {progress.total // 10**6:,} MB"
