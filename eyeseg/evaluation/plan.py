"""The experiments of an evaluation, and their training budgets."""

from dataclasses import dataclass, field, replace

from eyebase.errors import InputError
from eyeseg.settings import MIN_VIEW_SIZE_PX, Settings, override_settings, preset

# Experiment keys, as stored in `results.json` and in file names.
RENDERS = "renders"
MATCHED = "matched"
REAL = "real"
CYCLEGAN = "cyclegan"
GEOMASKGAN = "geomaskgan"
GEOMASKGAN_AND_REAL = "geomaskgan-and-real"

_ABLATION_MASK_COUNTS = (50, 100, 200)
_ABLATION_GRADIENT_WEIGHTS = (0.0, 0.5)
_ABLATION_SIZE_PX = 128
_MAX_SEED_COUNT = 100


@dataclass(frozen=True)
class TranslatorSpec:
    settings: Settings
    mask_count: int  # real masks to train on; the remaining labelled images become unlabelled


@dataclass(frozen=True)
class Experiment:
    """One row of the results table."""

    key: str
    label: str
    sources: tuple[str, ...]  # its segmenters' training sets: RENDERS, MATCHED, REAL or a translator's key
    translator: TranslatorSpec | None = None  # the translator to train under `key`
    is_ablation: bool = False


@dataclass(frozen=True)
class Plan:
    """Budgets are in steps, so results do not depend on machine load or on interruptions.

    The field names are keys of `results.json`.
    """

    settings: Settings = field(default_factory=preset)  # GeoMaskGAN's; CycleGAN gets the same with masks off
    segmenter_steps: int = 3000
    seeds: int = 3  # number of segmenters in each experiment
    ablations: bool = False
    ablation_steps: int | None = None  # default: a third of `settings.steps`
    segmenter_size: int | None = None  # in pixels; the default and the maximum are `settings.size`

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= _MAX_SEED_COUNT or self.segmenter_steps < 1:
            raise InputError(
                f"seeds must be from 1 to {_MAX_SEED_COUNT} and segmenter_steps at least 1, "
                f"got {self.seeds} and {self.segmenter_steps}."
            )
        if self.segmenter_size is not None and not MIN_VIEW_SIZE_PX <= self.segmenter_size <= self.settings.size:
            raise InputError(
                f"segmenter_size must be from {MIN_VIEW_SIZE_PX} to {self.settings.size}, got {self.segmenter_size}."
            )
        if not self.settings.masks:
            raise InputError("The setting masks must be on; an evaluation trains its own CycleGAN baseline.")

    @property
    def ablation_settings(self) -> Settings:
        steps = self.ablation_steps or max(1, self.settings.steps // 3)
        return replace(self.settings, steps=steps, size=min(self.settings.size, _ABLATION_SIZE_PX))

    def list_experiments(self, mask_count: int) -> list[Experiment]:
        """Return the experiments for a real data set with `mask_count` labelled images."""
        cyclegan_settings = override_settings(self.settings, ["masks"])
        experiments = [
            Experiment(RENDERS, "Renders alone", (RENDERS,)),
            Experiment(MATCHED, "Histogram-matched renders", (MATCHED,)),
            _build_experiment(CYCLEGAN, "CycleGAN, with the source masks", cyclegan_settings, mask_count),
            _build_experiment(GEOMASKGAN, "GeoMaskGAN", self.settings, mask_count),
            Experiment(REAL, "Real labelled images alone", (REAL,)),
            Experiment(GEOMASKGAN_AND_REAL, "GeoMaskGAN with the real images", (GEOMASKGAN, REAL)),
        ]
        return experiments + [
            replace(ablation, is_ablation=True) for ablation in self._list_ablations(mask_count) if self.ablations
        ]

    def _list_ablations(self, mask_count: int) -> list[Experiment]:
        """GeoMaskGAN Tables 2 to 4. The first experiment is the full model on the ablations' budget."""
        settings = self.ablation_settings
        pair_only = override_settings(settings, ["image", "semantic"])
        pair_and_semantic = override_settings(settings, ["image"])
        return [
            _build_experiment("full", f"Full model, {mask_count} masks", settings, mask_count),
            *(
                _build_experiment(f"masks-{count}", f"{count} masks", settings, count)
                for count in _ABLATION_MASK_COUNTS
                if count < mask_count
            ),
            *(
                _build_experiment(
                    f"gradient-{weight:g}",
                    f"Gradient weight {weight:g}",
                    replace(settings, gradient=weight),
                    mask_count,
                )
                for weight in _ABLATION_GRADIENT_WEIGHTS
            ),
            _build_experiment("pair", "Pair discriminator alone", pair_only, mask_count),
            _build_experiment("pair-semantic", "Pair and semantic discriminators", pair_and_semantic, mask_count),
        ]


def _build_experiment(key: str, label: str, settings: Settings, mask_count: int) -> Experiment:
    """Return an experiment that trains a translator, then segmenters on its output."""
    return Experiment(key, label, (key,), TranslatorSpec(settings, mask_count))
