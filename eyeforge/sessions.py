"""A bounded in-memory store of visitors' photos, keyed by secret tokens."""

import asyncio
import secrets
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import glasses
from eyebase.errors import EyeforgeError
from eyebase.images.image_files import Pixels
from eyeforge.gpu_lease import share_gpu_lease
from glasses.design.quantities import PdInput

if TYPE_CHECKING:
    from glasses import Design, Fitting, TryOn

IDLE_TIMEOUT_SECONDS = 30 * 60
MAX_SESSION_COUNT = 100
MAX_TOTAL_BYTES = 2_000_000_000
MAX_PHOTOS_PER_VISITOR = 8
EVICTION_GRACE_SECONDS = 5  # a visitor's only photo is not evicted this soon after its last use
_PREVIEW_BYTES = 25_000_000
_RENDER_SLOT_COUNT = 2


class BusyError(EyeforgeError):
    """The app is at a capacity limit."""


class SessionExpiredError(EyeforgeError):
    """A token is unknown, or its session has expired or been evicted."""


@dataclass
class PhotoSession:
    """One photo, fitted at full size and as a close-up preview."""

    full_fitting: "Fitting"
    preview_fitting: "Fitting"
    visitor_id: str = ""
    has_visitor_cookie: bool = False  # if False, `visitor_id` is an IP address, which many visitors may share
    last_used_at: float = 0.0
    _latest_serial: int = 0
    _render_slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_RENDER_SLOT_COUNT))
    _cached_fitting: "Fitting | None" = None  # the preview for other models or another pupillary distance

    @property
    def memory_bytes(self) -> int:
        return self.full_fitting.photo.memory_bytes + _PREVIEW_BYTES

    @share_gpu_lease()
    def get_fitting(self, models: "TryOn", pd_mm: PdInput | None) -> "Fitting":
        """Return the preview fitted with `models` and `pd_mm`. The original and the latest variant are cached.

        In a group, `pd_mm` applies to the largest face only.
        """
        preview = self.preview_fitting
        face = preview.face.with_pd(pd_mm)
        for fitting in (preview, self._cached_fitting):
            if (
                fitting
                and fitting.models is models
                and (fitting.face.has_known_pd, fitting.face.monocular_pd) == (face.has_known_pd, face.monocular_pd)
            ):
                return fitting
        companions = [
            other if other.models is models else glasses.Fitting(models, preview.photo, other.face, 1)
            for other in preview.companions
        ]
        fitting = glasses.Fitting(
            models, preview.photo, face, preview.face_count, preview.own_glasses, companions=companions
        )
        self._cached_fitting = fitting
        return fitting

    def render_full_size(self, models: "TryOn", pd_mm: PdInput | None, design: "Design | None") -> Pixels:
        """Return the H x W x 3 uint8 RGB photo with `design` on it, or without glasses if `design` is None.

        It uses a temporary fitting, so that the session does not retain a large photo's pixels.
        """
        photo = self.full_fitting.photo
        try:
            if design is None:
                return photo.get_pixels()
            source_fitting = self.get_fitting(models, pd_mm)
            face = self.full_fitting.face.with_pd(pd_mm)
            companions = [
                glasses.Fitting(models, photo, other.face, 1, source_fitting=source)
                for other, source in zip(self.full_fitting.companions, source_fitting.companions, strict=True)
            ]
            fitting = glasses.Fitting(models, photo, face, 1, source_fitting=source_fitting, companions=companions)
            return fitting.render(design).image
        finally:
            photo.release_pixels()

    @asynccontextmanager
    async def acquire_render_slot(self, serial: int) -> AsyncIterator[bool]:
        """Wait for a slot, then yield whether a higher `serial` has superseded this one. Serial 0 is never superseded.

        The test is not repeated after the wait for a worker thread: under load, every request would fail it.
        """
        self._latest_serial = max(self._latest_serial, serial)
        async with self._render_slots:
            yield 0 < serial < self._latest_serial


class SessionStore:
    def __init__(self, max_session_count: int = MAX_SESSION_COUNT, clock: Callable[[], float] = time.monotonic) -> None:
        self._sessions: dict[str, PhotoSession] = {}
        self._lock = threading.Lock()
        self._max_session_count = max_session_count
        self._clock = clock

    def __len__(self) -> int:
        return len(self._sessions)

    def add(self, session: PhotoSession, replaced_token: str = "") -> str:
        """Store `session` and return its token. The page of a session that this evicts uploads its photo again."""
        self.delete_expired()
        with self._lock:
            sessions = {token: other for token, other in self._sessions.items() if token != replaced_token}
            self._evict_sessions(sessions, session)
            token = secrets.token_urlsafe(24)
            session.last_used_at = self._clock()
            self._sessions = sessions | {token: session}
        return token

    def get(self, token: str) -> PhotoSession:
        session = self._sessions.get(token)
        if session is None:
            raise SessionExpiredError("Your photo has been removed from the app; add it again.")
        session.last_used_at = self._clock()
        return session

    def remove(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(token, None)

    def delete_expired(self) -> None:
        with self._lock:
            cutoff = self._clock() - IDLE_TIMEOUT_SECONDS
            self._sessions = {
                token: session for token, session in self._sessions.items() if session.last_used_at > cutoff
            }

    def _evict_sessions(self, sessions: dict[str, PhotoSession], new_session: PhotoSession) -> None:
        """Until `new_session` fits, delete the least recently used session of the visitor who has the most."""
        visitor_tokens = [token for token, session in sessions.items() if session.visitor_id == new_session.visitor_id]
        if new_session.has_visitor_cookie and len(visitor_tokens) >= MAX_PHOTOS_PER_VISITOR:
            del sessions[min(visitor_tokens, key=lambda token: sessions[token].last_used_at)]
        while (
            len(sessions) >= self._max_session_count
            or sum(session.memory_bytes for session in [*sessions.values(), new_session]) > MAX_TOTAL_BYTES
        ):
            counts = Counter(session.visitor_id for session in [*sessions.values(), new_session])
            *_, token = min(
                (-counts[session.visitor_id], session.last_used_at, token) for token, session in sessions.items()
            )
            evicted = sessions.pop(token)
            if counts[evicted.visitor_id] == 1 and self._clock() - evicted.last_used_at < EVICTION_GRACE_SECONDS:
                raise BusyError("The app is busy with other visitors; try again in a moment.")
