"""The sentence in every export that states the source of its sizes."""

from glasses.design.design import SOURCE_FRAME_SIZE, SOURCE_PD, Design

# Each is ASCII and at most 61 characters long, to fit an STL header.
_SIZE_NOTES = {
    None: "Sizes are estimates, not measurements.",
    SOURCE_FRAME_SIZE: "Sizes are based on a typed frame size.",
    SOURCE_PD: "Sizes are based on a photo and a typed pupillary distance.",
}


def get_size_note(design: Design) -> str:
    return _SIZE_NOTES[design.size_source]
