"""Load and validate an e4e checkpoint, which holds the encoder and the generator."""

import os
import zipfile
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from eyebase.device import choose_device, has_fast_bfloat16
from eyebase.errors import InputError, ModelError
from eyebase.models.torch_files import load_torch_file
from glasses.face.alignment import ALIGNED_SIDE_PX, FULL_WINDOW, GLASSES_WINDOW, Window
from glasses.stylegan.installation import find_checkpoint
from glasses.stylegan.memory import check_available_memory, handle_out_of_memory, is_out_of_memory
from glasses.stylegan.networks.checkpoint_layout import LATENT_ROW_COUNT, NetworkWidths, get_tensor_shapes
from glasses.stylegan.networks.encoder import E4eEncoder
from glasses.stylegan.networks.generator import MappingNetwork, SynthesisNetwork

ENCODER_SIDE_PX = 256
_MAX_BFLOAT16_ERROR = 1.5 / 127.5  # RMS; 1.5 levels of an 8-bit image
_REQUIRED_OPTIONS = {"encoder_type": "Encoder4Editing", "stylegan_size": ALIGNED_SIDE_PX, "start_from_latent_avg": True}


class EncoderGenerator(Protocol):
    """The networks' interface to the engine. `E4eNetworks` documents the shapes and ranges."""

    device: torch.device
    mean_latent: Tensor

    def encode(self, faces: Tensor) -> Tensor: ...

    def map(self, z: Tensor) -> Tensor: ...

    def synthesize(self, w: Tensor, window: tuple[int, int, int, int] | None = None) -> Tensor: ...


class E4eNetworks:
    """The encoder and the generator. Thread-safe. Inputs may be on any device; outputs are float32 on `device`."""

    def __init__(self, state: dict[str, Tensor], mean_latent: Tensor, device: torch.device, half: bool = False) -> None:
        self.device = device
        self.mean_latent = mean_latent.to(device, torch.float32)
        state = {name: value.to(device, torch.float32) for name, value in state.items()}
        self._encoder = E4eEncoder(state)
        self._mapping = MappingNetwork(state)
        self._synthesis = SynthesisNetwork(state)
        if half and has_fast_bfloat16(device):  # float16 could overflow on a latent far from the mean
            self._synthesis = self._choose_synthesis_network(state)

    @property
    def precision(self) -> torch.dtype:
        return self._synthesis.dtype

    @torch.no_grad()
    @handle_out_of_memory()
    def encode(self, faces: Tensor) -> Tensor:
        """Map N x 3 x 256 x 256 aligned RGB in [-1, 1] to N x 18 x 512 W+ latents, with the mean latent added."""
        return (
            self._encoder(self._validate_input("faces", faces, 3, ENCODER_SIDE_PX, ENCODER_SIDE_PX)) + self.mean_latent
        )

    @torch.no_grad()
    def map(self, z: Tensor) -> Tensor:
        """Map N x 512 standard normal noise to N x 512 W latents."""
        return self._mapping(self._validate_input("z", z, self.mean_latent.shape[1]))

    @torch.no_grad()
    @handle_out_of_memory()
    def synthesize(self, w: Tensor, window: tuple[int, int, int, int] | None = None) -> Tensor:
        """Map N x 18 x 512 W+ latents to N x 3 x 1024 x 1024 RGB, nominally in [-1, 1] but not clamped.

        `window` is (top, bottom, left, right) in pixels. If it is given, only that crop is computed.
        """
        top, bottom, left, right = output_window = FULL_WINDOW if window is None else Window(*map(int, window))
        if not (0 <= top < bottom <= ALIGNED_SIDE_PX and 0 <= left < right <= ALIGNED_SIDE_PX):
            raise InputError(
                f"{window} is not a window; give top < bottom and left < right, from 0 to {ALIGNED_SIDE_PX}."
            )
        return self._synthesis(self._validate_input("w", w, *self.mean_latent.shape), output_window)

    def _validate_input(self, name: str, values: Tensor, *shape: int) -> Tensor:
        values = torch.as_tensor(values)
        if values.shape[1:] != shape or not len(values) or not values.is_floating_point():
            expected_shape = " x ".join(map(str, shape))
            raise InputError(f"{name} must be N x {expected_shape} floats, got {tuple(values.shape)} {values.dtype}.")
        return values.to(self.device, torch.float32)

    def _choose_synthesis_network(self, state: dict[str, Tensor]) -> SynthesisNetwork:
        """Return the bfloat16 network if it matches float32 on a trial latent. The error depends on the weights."""
        z = torch.randn(1, self.mean_latent.shape[1], generator=torch.Generator().manual_seed(0))
        w = (self.map(z)[:, None] + self.mean_latent) / 2
        bfloat16_synthesis = SynthesisNetwork(state, torch.bfloat16)
        error = (
            (bfloat16_synthesis(w, GLASSES_WINDOW).clamp(-1, 1) - self._synthesis(w, GLASSES_WINDOW).clamp(-1, 1))
            .square()
            .mean()
            .sqrt()
        )
        return bfloat16_synthesis if error < _MAX_BFLOAT16_ERROR else self._synthesis


@handle_out_of_memory()
def load(path: str | os.PathLike[str] | None = None, device: str | None = None, half: bool = False) -> E4eNetworks:
    """Load the checkpoint at `path`, which defaults to EYEFORGE_E4E and then to the published one.

    If `half`, synthesis uses bfloat16 where the hardware supports it and the output matches float32.
    """
    file = find_checkpoint().path if path is None else Path(path)
    torch_device = choose_device(device)
    return E4eNetworks(*_validate_checkpoint(_read_checkpoint(file), file), torch_device, half)


def _read_checkpoint(path: Path) -> Any:
    if not path.is_file():
        raise ModelError(f"There is no checkpoint at {path}; check the path.")
    # A memory-mapped file needs no extra memory. The format before PyTorch 1.6 cannot be mapped.
    is_mappable = zipfile.is_zipfile(path)
    check_available_memory(path.stat().st_size * (1 if is_mappable else 2))
    try:
        return load_torch_file(path)
    except Exception as error:  # a damaged pickle can raise almost anything
        if is_out_of_memory(error):
            raise
        raise ModelError(
            f"{path} is cut off, or is not a checkpoint of plain tensors; use e4e_ffhq_encode.pt."
        ) from error


def _validate_checkpoint(checkpoint: Any, path: Path) -> tuple[dict[str, Tensor], Tensor]:
    def create_error(cause: str) -> ModelError:
        return ModelError(f"{path} is not an e4e checkpoint for 1024 px faces ({cause}); use e4e_ffhq_encode.pt.")

    if not isinstance(checkpoint, dict) or not isinstance(state := checkpoint.get("state_dict"), dict):
        raise create_error("it has no state_dict")
    shapes = {name: tuple(value.shape) if isinstance(value, Tensor) else () for name, value in state.items()}
    try:
        widths = NetworkWidths.from_shapes(shapes)
    except LookupError as error:
        raise create_error("its layer names do not match") from error
    expected_shapes = get_tensor_shapes(widths)
    if mismatched_names := [name for name in expected_shapes | shapes if expected_shapes.get(name) != shapes.get(name)]:
        raise create_error(f"{mismatched_names[0]} is missing, unexpected or of the wrong shape")
    # A pSp checkpoint has identical tensor names and shapes, but combines its heads differently.
    options = checkpoint.get("opts")
    for name, value in _REQUIRED_OPTIONS.items():
        if not isinstance(options, dict) or options.get(name, value) != value:
            raise create_error(f"its {name} is not {value}")
    mean = checkpoint.get("latent_avg")
    if not isinstance(mean, Tensor) or mean.shape not in (
        (LATENT_ROW_COUNT, widths.style),
        (1, widths.style),
        (widths.style,),
    ):
        raise create_error("it has no mean latent")
    return state, mean.detach().expand(LATENT_ROW_COUNT, -1)
