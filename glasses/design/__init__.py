"""The `Design` value and its parts: controls, shape, prescription and links."""
