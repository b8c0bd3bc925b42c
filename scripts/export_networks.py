"""Write the ONNX graphs of the networks in `glasses.face.networks`: `python -m scripts.export_networks`.

Run it after changing an architecture. New weights need no new graph.
"""

from pathlib import Path

import torch
from onnxscript import ir
from torch import nn

from glasses.face.alignment import GLASSES_WINDOW
from glasses.face.inference import INPUT_NAME
from glasses.face.networks import OccluderNetwork, ParserNetwork, RemoverNetwork
from glasses.face.occlusion.channels import OCCLUDER_INPUT_SIZE, OCCLUDER_WEIGHTS_PATH
from glasses.face.parser.preprocessing import PARSER_SCALE, PARSER_WEIGHTS_PATH
from glasses.face.removal.channels import REMOVER_WEIGHTS_PATH


def export_graph(network: nn.Module, input_channels: int, size: tuple[int, int], weights_path: Path) -> None:
    """Save `network` for one image of `size` (width, height), with its weights declared as external initializers.

    The parser's graph also takes any other width that is a multiple of 16.
    """
    example_input = torch.zeros(1, input_channels, *size[::-1])
    shapes = ({3: 16 * torch.export.Dim("width_cells", min=2)},) if isinstance(network, ParserNetwork) else None
    program = torch.onnx.export(
        network.eval(), (example_input,), input_names=[INPUT_NAME], dynamic_shapes=shapes, dynamo=True, verbose=False
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which contain this machine's paths
    for name, weight in network.state_dict().items():
        program.model.graph.initializers[name].const_value = ir.ExternalTensor(
            "supplied-at-load-time", 0, weight.nbytes, ir.DataType.FLOAT, shape=ir.Shape(weight.shape), name=name
        )
    ir.save(program.model, weights_path.with_suffix(".onnx"))


def main() -> None:
    width, height = (round(side * PARSER_SCALE) for side in GLASSES_WINDOW.size)
    export_graph(ParserNetwork(), 3, (width, height), PARSER_WEIGHTS_PATH)
    export_graph(RemoverNetwork(), 8, (width, height), REMOVER_WEIGHTS_PATH)
    export_graph(OccluderNetwork(), 3, OCCLUDER_INPUT_SIZE, OCCLUDER_WEIGHTS_PATH)


if __name__ == "__main__":
    main()
