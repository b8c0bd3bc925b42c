"""The hyperparameters of a translator's training run, and their presets."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from eyebase.errors import InputError
from eyebase.number_parsing import parse_integer

GeometryMode = Literal["keep", "adapt"]

GEOMETRY_MODES = get_args(GeometryMode)
DISCRIMINATORS = ("image", "pair", "semantic")
LOSSES = ("adversarial", "cycle", "gradient", "style", "agreement", "structure")
SWITCHES = (*LOSSES, *DISCRIMINATORS, "masks")
MIN_VIEW_SIZE_PX = 32
_MASK_DEPENDENT_SWITCHES = ("pair", "semantic", "gradient", "style", "agreement", "structure")
_VALID_RANGES = {
    **dict.fromkeys(LOSSES, (0, 1000)),
    **dict.fromkeys(("width", "discriminator_width", "synthetic_discriminator_width"), (2, 256)),
    **dict.fromkeys(("steps", "validate_every"), (1, 10**9)),
    "size": (MIN_VIEW_SIZE_PX, 1024),
    "most_stretch": (1, 2),
    "surround": (0, 2),
    "augment": (0, 2),
    "batch": (1, 1024),
    "learning_rate": (1e-8, 1),
    "average_decay": (0, 1),
    "seed": (0, 2**32),
}


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's (GeoMaskGAN, section 3.1).

    The field names are keys of `settings.json` and model files, and are what `--set` takes.
    """

    generator: str = "resnet"  # "resnet" generates image and mask; "painter" is `UNetGenerator`, for the image only
    size: int = 256  # real images are scaled to about size x size pixels, keeping their aspect ratio
    width: int = 64  # channels of the generator's first layer
    discriminator_width: int = 64  # likewise, for the real domain's discriminators
    synthetic_discriminator_width: int = 64
    discriminators: tuple[str, ...] = DISCRIMINATORS
    masks: bool = True  # False hides the masks from the generators, which return them unchanged
    # Loss weights of GeoMaskGAN Eq. 4
    adversarial: float = 1.0
    cycle: float = 1.0
    gradient: float = 0.1
    style: float = 0.1
    # Extensions to the paper, all disabled by default
    agreement: float = 0.0  # weight of the guide segmenter's loss on generated pairs
    structure: float = 0.0  # weight of `structure_loss`
    most_stretch: float = 1.0  # maximum stretch factor of `EyeWarp`; 1 disables the warp
    looks: bool = False  # whether `UNetGenerator` starts from a base image sampled from an `AppearanceModel`
    surround: float = 0.0  # extra width of render shown around a close-up camera's view, as a fraction of the view
    least_squares: bool = False  # least-squares adversarial loss instead of the log loss
    log_tone: bool = False  # logarithmic instead of linear intensities
    augment: float = 0.0  # strength of the rotation and aspect ratio augmentation

    batch: int = 1  # batch size of each process
    learning_rate: float = 2e-4
    betas: tuple[float, float] = (0.5, 0.999)  # Adam's
    average_decay: float = 0.999  # of the exponential moving average of the generator's weights
    mixed_precision: bool = True
    steps: int = 200_000
    validate_every: int = 2000  # steps between validations and checkpoints
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (min_value, max_value) in _VALID_RANGES.items():
            if not min_value <= (value := getattr(self, name)) <= max_value:
                raise InputError(f"The setting {name} must be from {min_value:g} to {max_value:g}, got {value}.")
        if not self.discriminators and not any(getattr(self, loss) for loss in LOSSES if loss != "adversarial"):
            raise InputError("Every loss is switched off; leave at least one on.")


_COMPACT = Settings(
    generator="painter",
    size=128,
    width=24,
    discriminator_width=32,
    synthetic_discriminator_width=8,
    style=0.0,  # the style loss regularizes a generated mask, and this generator outputs none
    agreement=0.5,
    structure=1.5,
    most_stretch=1.5,
    looks=True,
    surround=0.5,
    least_squares=True,
    log_tone=True,
    augment=1.0,
    batch=4,
    learning_rate=6e-4,
    average_decay=0.997,
    steps=10_000,
    validate_every=250,
)
PRESETS = {
    "paper": Settings(),
    "compact": _COMPACT,
    "tiny": replace(_COMPACT, size=32, width=6, discriminator_width=4, batch=2, steps=20, validate_every=10),
}


def preset(name: str = "compact", off: Iterable[str] = (), **overrides: Any) -> Settings:
    """Return the preset "paper", "compact" or "tiny", with `off` and `overrides` applied by `override_settings`."""
    if name not in PRESETS:
        raise InputError(f"There is no preset '{name}'; use {', '.join(PRESETS)}.")
    return override_settings(PRESETS[name], off, **overrides)


def override_settings(settings: Settings, off: Iterable[str] = (), **overrides: Any) -> Settings:
    """Return `settings` with the fields in `overrides` replaced and the `SWITCHES` in `off` disabled.

    An entry of `off` may be a comma-separated list. Disabling "masks" reduces the method to CycleGAN.
    """
    off = {name.strip() for names in off for name in names.split(",")}
    if unknown_switches := off.difference(SWITCHES):
        raise InputError(f"Cannot switch off '{min(unknown_switches)}'; use {', '.join(SWITCHES)}.")
    settings = replace(settings, **overrides)
    uses_masks = settings.masks and "masks" not in off
    if not uses_masks:
        off.update(_MASK_DEPENDENT_SWITCHES)
        settings = replace(settings, most_stretch=1.0, looks=False)
    zero_weights: dict[str, Any] = dict.fromkeys(off.intersection(LOSSES), 0.0)
    discriminators = tuple(kind for kind in settings.discriminators if kind not in off and "adversarial" not in off)
    return replace(settings, discriminators=discriminators, masks=uses_masks, **zero_weights)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse assignments such as "gradient=0.5". Only the numeric and boolean fields of `Settings` are accepted."""
    defaults = {name: value for name, value in asdict(Settings()).items() if isinstance(value, int | float)}
    parsers: dict[type, Callable[[str], float]] = {int: parse_integer, float: float}
    overrides = {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        if name not in defaults:
            raise InputError(f"There is no setting '{name}'; use {', '.join(defaults)}.")
        field_type = type(defaults[name])
        try:
            overrides[name] = (
                {"true": True, "false": False}[text.lower()] if field_type is bool else parsers[field_type](text)
            )
        except (KeyError, ValueError, InputError) as error:
            raise InputError(
                f"The setting {name} must be of type {field_type.__name__}, such as {defaults[name]}, got '{text}'."
            ) from error
    return overrides


def validate_geometry_mode(geometry: str) -> None:
    if geometry not in GEOMETRY_MODES:
        raise InputError(f"geometry must be {' or '.join(map(repr, GEOMETRY_MODES))}, got {geometry!r}.")
