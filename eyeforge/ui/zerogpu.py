"""The stylegan engine on a ZeroGPU Space, which attaches a GPU to a forked worker process for one call at a time.

`spaces` must be imported before anything initializes CUDA, and its GPU function must be defined before Gradio launches.
"""

import logging
import os
from collections.abc import Generator
from typing import Any

import spaces
import torch
from spaces.zero import ZeroGPUException, ZeroGPUTaskException
from torch import Tensor

from eyebase.device import DEVICE_VARIABLE, choose_device
from eyebase.errors import EyeforgeError, ModelError
from eyeforge.gpu_lease import share_gpu_lease
from eyeforge.sessions import BusyError
from glasses.stylegan import get_unavailable_reason
from glasses.stylegan.engine import StyleGanEngine, set_shared_engine
from glasses.stylegan.installation import find_checkpoint
from glasses.stylegan.networks.loading import E4eNetworks, load

logger = logging.getLogger(__name__)

# Covers up to six forward passes and the weights' transfer to the GPU. A visitor's quota must have this much left.
_CALL_DURATION_SECONDS = 10
_networks: list[E4eNetworks] = []  # the worker inherits them, so that they are not pickled with each call


@spaces.GPU(duration=_CALL_DURATION_SECONDS)
def _run_worker() -> Generator[Any, tuple[Any, ...], None]:
    """Run each (method name, array, *arguments) that is sent, and yield its result. All of them are one GPU call."""
    result = None
    while True:
        method_name, inputs, *arguments = yield result
        result = getattr(_networks[0], method_name)(torch.from_numpy(inputs), *arguments).cpu().numpy()


class ZeroGpuNetworks:
    """A proxy for `E4eNetworks` with CPU tensors. Only latents and the aligned 256 px face are sent to the worker."""

    device = torch.device("cpu")

    def __init__(self, mean_latent: Tensor) -> None:
        self.mean_latent = mean_latent

    def encode(self, faces: Tensor) -> Tensor:
        return _call_worker("encode", faces)

    def map(self, z: Tensor) -> Tensor:
        return _call_worker("map", z)

    def synthesize(self, w: Tensor, window: tuple[int, int, int, int] | None = None) -> Tensor:
        return _call_worker("synthesize", w, window)


def _call_worker(method_name: str, inputs: Tensor, *arguments: Any) -> Tensor:
    try:
        with share_gpu_lease() as lease:
            if lease.worker is None:
                lease.worker = _run_worker()
                next(lease.worker)
            return torch.from_numpy(lease.worker.send((method_name, inputs.numpy(), *arguments)))
    except ZeroGPUTaskException as error:  # raised by the networks, in the worker
        raise error.exception from error
    except ZeroGPUException as error:  # the quota is exhausted, no GPU is free, or the call was aborted
        raise BusyError(f"{str(error).strip(' .')}; the render engine needs no GPU.") from error


def load_engine() -> None:
    """Call this from the main thread before Gradio launches: only then can weights be moved to "cuda"."""
    device = choose_device()
    os.environ[DEVICE_VARIABLE] = "cpu"  # the other networks are small, and job processes get no GPU
    try:
        if reason := get_unavailable_reason():
            raise ModelError(reason)
        checkpoint = find_checkpoint()
        _networks.append(load(checkpoint.path, str(device)))
        set_shared_engine(StyleGanEngine(ZeroGpuNetworks(_networks[0].mean_latent.cpu().clone()), checkpoint.sha256))
    except EyeforgeError as error:
        logger.warning("The stylegan engine is unavailable: %s", error)
