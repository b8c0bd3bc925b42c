"""Encodes a design in a URL fragment, which browsers do not send to the server."""

import base64
import zlib
from dataclasses import replace

from eyebase.errors import InputError
from glasses.design.design import MAX_BYTES, Design

LINK_FRAGMENT = "#design="
_MAX_PAYLOAD_LENGTH = 8000


def to_link(design: Design, address: str = "") -> str:
    """Return `address` with `design` in its fragment. Links are shared, so the prescription is omitted."""
    compressed = zlib.compress(replace(design, prescription=None).to_bytes(), 9)
    return address + LINK_FRAGMENT + base64.urlsafe_b64encode(compressed).decode().rstrip("=")


def from_link(link: str) -> Design:
    """Decode a link from `to_link`. Raise `InputError` if it is truncated or corrupt."""
    payload = link.partition(LINK_FRAGMENT)[2][:_MAX_PAYLOAD_LENGTH]
    decompressor = zlib.decompressobj()
    try:
        # The base64 decoder skips the spaces and brackets that mail clients add; zlib's checksum detects other changes.
        data = decompressor.decompress(base64.urlsafe_b64decode(payload.encode() + b"=="), MAX_BYTES)
        if decompressor.eof:
            return Design.from_bytes(data, "The link")
    except (ValueError, zlib.error):
        pass
    raise InputError("This design's link is cut off or damaged; copy the whole link again.")
