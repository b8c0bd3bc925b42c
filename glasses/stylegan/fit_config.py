"""The face counts of a subspace fit."""

from dataclasses import dataclass

import torch

from eyebase.errors import InputError, LimitError

_PAPER_FACE_COUNT = 1000
_MAX_FACE_COUNT = 2000  # a face takes about 3 MB during a fit


@dataclass(frozen=True)
class FitConfig:
    training_face_count: int = 24  # for appearance discovery
    validation_face_count: int = 20  # held out from discovery

    def __post_init__(self) -> None:
        if min(self.training_face_count, self.validation_face_count) < 1:
            raise InputError(
                "A fit needs at least 1 training face and 1 validation face, "
                f"got {self.training_face_count} and {self.validation_face_count}."
            )
        if self.training_face_count > _MAX_FACE_COUNT:
            raise LimitError(f"A fit takes at most {_MAX_FACE_COUNT} training faces, got {self.training_face_count}.")

    @classmethod
    def from_face_count(cls, face_count: int) -> "FitConfig":
        """Return a config with one validation face for every 20 training faces, and no fewer than the default."""
        return cls(face_count, max(cls.validation_face_count, face_count // 20))


def get_default_config(device: torch.device) -> FitConfig:
    return FitConfig.from_face_count(_PAPER_FACE_COUNT) if device.type == "cuda" else FitConfig()
