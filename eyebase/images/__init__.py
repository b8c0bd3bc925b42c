"""Image decoding and encoding, and colour conversion to sRGB."""
