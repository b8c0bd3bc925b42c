"""The name and shape of every tensor of an e4e checkpoint."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

TensorShape = tuple[int, ...]
ShapeEntries = Iterator[tuple[str, TensorShape]]

LATENT_ROW_COUNT = 18  # of W+
LEVEL_COUNT = 9  # of the generator, from 4 to 1024 pixels
MAPPING_LAYER_COUNT = 8
STAGE_UNIT_COUNTS = 3, 4, 14, 3
HEAD_FEATURE_LEVELS = (0,) * 3 + (1,) * 4 + (2,) * 11  # the pyramid level that each row's head reads; 0 is coarsest


@dataclass(frozen=True)
class NetworkWidths:
    """Channel counts. The defaults are those of the published model."""

    style: int = 512
    stages: tuple[int, ...] = (64, 128, 256, 512)
    levels: tuple[int, ...] = (512, 512, 512, 512, 512, 256, 128, 64, 32)

    @classmethod
    def from_shapes(cls, shapes: Mapping[str, TensorShape]) -> "NetworkWidths":
        stages = (shapes[f"{name}.res_layer.2.weight"][0] for name, _, is_first in list_body_units() if is_first)
        levels = (shapes[f"{get_level_names(level)[1]}.activate.bias"][0] for level in range(LEVEL_COUNT))
        return cls(shapes["decoder.style.1.bias"][0], tuple(stages), tuple(levels))


def list_body_units() -> list[tuple[str, int, bool]]:
    """Return (name, stage index, is first in its stage) for each residual unit of the encoder's body."""
    positions = [(stage, unit == 0) for stage, count in enumerate(STAGE_UNIT_COUNTS) for unit in range(count)]
    return [(f"encoder.body.{index}", *position) for index, position in enumerate(positions)]


def get_head_conv_names(row: int) -> list[str]:
    """Return the names of the stride-2 convolutions that reduce the feature map of `row` to 1 x 1."""
    return [f"encoder.styles.{row}.convs.{2 * step}" for step in range(4 + HEAD_FEATURE_LEVELS[row])]


def get_level_names(level: int) -> tuple[str, str, str]:
    """Return the names of the upsampling convolution ("" at level 0), the stride-1 convolution and the RGB layer."""
    if level == 0:
        return "", "decoder.conv1", "decoder.to_rgb1"
    return f"decoder.convs.{2 * level - 2}", f"decoder.convs.{2 * level - 1}", f"decoder.to_rgbs.{level - 1}"


def get_tensor_shapes(widths: NetworkWidths) -> dict[str, TensorShape]:
    return dict([*_list_body_shapes(widths.stages), *_list_head_shapes(widths), *_list_generator_shapes(widths)])


def _list_affine_shapes(name: str, *shape: int) -> ShapeEntries:
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


def _list_norm_shapes(name: str, width: int) -> ShapeEntries:
    yield from ((f"{name}.{part}", (width,)) for part in ("weight", "bias", "running_mean", "running_var"))
    yield f"{name}.num_batches_tracked", ()


def _list_body_shapes(stages: tuple[int, ...]) -> ShapeEntries:
    input_width = stages[0]
    yield "encoder.input_layer.0.weight", (input_width, 3, 3, 3)
    yield from _list_norm_shapes("encoder.input_layer.1", input_width)
    yield "encoder.input_layer.2.weight", (input_width,)
    for name, stage, _ in list_body_units():
        width = stages[stage]
        squeezed_width = max(stages[stage] // 16, 1)
        if width != input_width:
            yield f"{name}.shortcut_layer.0.weight", (width, input_width, 1, 1)
            yield from _list_norm_shapes(f"{name}.shortcut_layer.1", width)
        yield from _list_norm_shapes(f"{name}.res_layer.0", input_width)
        yield f"{name}.res_layer.1.weight", (width, input_width, 3, 3)
        yield f"{name}.res_layer.2.weight", (width,)
        yield f"{name}.res_layer.3.weight", (width, width, 3, 3)
        yield from _list_norm_shapes(f"{name}.res_layer.4", width)
        yield f"{name}.res_layer.5.fc1.weight", (squeezed_width, width, 1, 1)
        yield f"{name}.res_layer.5.fc2.weight", (width, squeezed_width, 1, 1)
        input_width = width


def _list_head_shapes(widths: NetworkWidths) -> ShapeEntries:
    *_, fine, middle, coarse = widths.stages
    for row in range(LATENT_ROW_COUNT):
        for step, name in enumerate(get_head_conv_names(row)):
            yield from _list_affine_shapes(name, widths.style, widths.style if step else coarse, 3, 3)
        yield from _list_affine_shapes(f"encoder.styles.{row}.linear", widths.style, widths.style)
    yield from _list_affine_shapes("encoder.latlayer1", coarse, middle, 1, 1)
    yield from _list_affine_shapes("encoder.latlayer2", coarse, fine, 1, 1)


def _list_generator_shapes(widths: NetworkWidths) -> ShapeEntries:
    for layer in range(1, MAPPING_LAYER_COUNT + 1):
        yield from _list_affine_shapes(f"decoder.style.{layer}", widths.style, widths.style)
    yield "decoder.input.input", (1, widths.levels[0], 4, 4)
    for level, width in enumerate(widths.levels):
        upsampling, conv, rgb = get_level_names(level)
        side = 4 << level
        convs = [(conv, width, 2 * level)]
        if level:
            convs.append((upsampling, widths.levels[level - 1], 2 * level - 1))
            yield from ((name, (4, 4)) for name in (f"{upsampling}.conv.blur.kernel", f"{rgb}.upsample.kernel"))
        for name, input_width, noise_index in convs:
            yield f"{name}.conv.weight", (1, width, input_width, 3, 3)
            yield from _list_affine_shapes(f"{name}.conv.modulation", input_width, widths.style)
            yield f"{name}.noise.weight", (1,)
            yield f"{name}.activate.bias", (width,)
            yield f"decoder.noises.noise_{noise_index}", (1, 1, side, side)
        yield f"{rgb}.bias", (1, 3, 1, 1)
        yield f"{rgb}.conv.weight", (1, 3, width, 1, 1)
        yield from _list_affine_shapes(f"{rgb}.conv.modulation", width, widths.style)
