"""Times functions, and estimates the published GlassesGAN's latency on this machine.

The published code needs CUDA, so its cost is counted in passes of its own face parser. With plain PyTorch operations,
an edit took as long as 2.1 passes of DeepLabv3-ResNet101 at 512 px, and the 20-step initialization as long as 39.
"""

import functools
import statistics
import timeit
from collections.abc import Callable
from typing import NamedTuple

_PASSES_PER_EDIT = 2.1
_PASSES_PER_INITIALIZATION = 39


class Baseline(NamedTuple):
    edit_seconds: float
    initialization_seconds: float


def measure_median_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Call `function` once to warm up, then return the median duration of the next calls."""
    function()
    return statistics.median(timeit.repeat(function, "gc.enable()", repeat=repeat_count, number=1))


@functools.cache
def measure_baseline() -> Baseline:
    import torch
    from torchvision.models.segmentation import deeplabv3_resnet101

    parser = deeplabv3_resnet101(weights=None, weights_backbone=None).eval()
    image = torch.rand(1, 3, 512, 512)
    with torch.inference_mode():
        seconds = measure_median_seconds(lambda: parser(image), 5)
    return Baseline(_PASSES_PER_EDIT * seconds, _PASSES_PER_INITIALIZATION * seconds)


def print_result(label: str, value: str, seconds: float = 0, baseline_seconds: float = 0) -> None:
    print(
        f"{label:<66}{value:>14}" + (f"{baseline_seconds / seconds:8.0f} times faster" if baseline_seconds else ""),
        flush=True,
    )


def print_timing(
    label: str, function: Callable[[], object], repeat_count: int = 3, baseline_seconds: float = 0
) -> None:
    seconds = measure_median_seconds(function, repeat_count)
    print_result(
        label, f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.1f} s", seconds, baseline_seconds
    )
