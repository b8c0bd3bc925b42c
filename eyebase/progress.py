"""The progress protocol: every long operation calls its `on_progress` parameter with a `Progress`."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units: images, steps or bytes. An operation with named stages reports a fraction of 1."""

    done: float
    total: float = 1
    seconds_left: float | None = None  # None if the operation makes no estimate
    stage: str = ""

    @property
    def fraction(self) -> float:
        """The completed fraction, in [0, 1]."""
        return self.done / max(self.total, self.done, 1)

    def __str__(self) -> str:
        text = f"{self.stage}: {self.fraction:.0%}" if self.stage else f"{self.done:,} of {self.total:,}"
        if self.seconds_left is None:
            return text
        minutes, seconds = divmod(round(self.seconds_left), 60)
        return f"{text}, {minutes}:{seconds:02} left"


ProgressCallback = Callable[[Progress], object]  # may cancel the operation by raising
MessageCallback = Callable[[str], None]


def ignore_update(_: object) -> None:
    """The default `on_progress` and `on_message` callback."""


def map_progress(on_progress: ProgressCallback, start: float, end: float, stage: str = "") -> ProgressCallback:
    """Return the callback of a sub-operation that spans the fractions `start` to `end` of the whole operation.

    `stage` defaults to the stage that the sub-operation reports.
    """
    return lambda update: on_progress(Progress(start + (end - start) * update.fraction, stage=stage or update.stage))
