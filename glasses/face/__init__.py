"""Face detection, head fit, alignment, and the glasses parser and remover."""
