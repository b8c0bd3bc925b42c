"""An evaluation's metrics, as text and as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from eyebase.files import write_file

FORMAT_VERSION = 1
MeanAndStd = tuple[float, float]  # the mean and the standard deviation over the photos


@dataclass(frozen=True)
class EvaluationTable:
    settings: dict[str, object]
    photos: int
    mse: MeanAndStd
    identity_distance: MeanAndStd | None
    fid: float | None
    failure_rate: float
    notes: tuple[str, ...]  # one for each skipped photo and each metric that could not be measured

    def __str__(self) -> str:
        def format_statistic(statistic: MeanAndStd | None) -> str:
            return "{:.4f} ± {:.4f}".format(*statistic) if statistic else "not measured"

        rows = {
            "Photos": self.photos,
            "MSE": format_statistic(self.mse),
            "Identity distance": format_statistic(self.identity_distance),
            "FID": "not measured" if self.fid is None else f"{self.fid:.2f}",
            "Failure rate": f"{self.failure_rate:.1%}",
        }
        return "\n".join([*(f"{name:<19}{value}" for name, value in rows.items()), *self.notes])

    def save(self, path: Path) -> None:
        write_file(path, json.dumps({"version": FORMAT_VERSION} | asdict(self), indent=2).encode() + b"\n")
