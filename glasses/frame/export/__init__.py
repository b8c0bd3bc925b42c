"""Frame export for cutting, 3D printing and viewing. Every format uses the geometry that the render engine draws."""

from pkgutil import resolve_name

from eyebase.errors import OutputError
from glasses.design.design import Design
from glasses.design.shape import Shape

# Encoders are imported on first use, because their libraries are slow to load.
_ENCODERS = {".svg": "svg:encode_svg", ".dxf": "dxf:encode_dxf", ".stl": "stl:encode_stl", ".glb": "glb:encode_glb"}
EXPORT_SUFFIXES = tuple(_ENCODERS)


def export_frame(shape: Shape, design: Design, suffix: str) -> bytes:
    """Return the contents of a file in the format of `suffix`, one of EXPORT_SUFFIXES."""
    if suffix.lower() not in _ENCODERS:
        raise OutputError(f"Cannot export a '{suffix}' file; end the name in {', '.join(EXPORT_SUFFIXES)}.")
    return resolve_name(f"{__name__}.{_ENCODERS[suffix.lower()]}")(shape, design)
