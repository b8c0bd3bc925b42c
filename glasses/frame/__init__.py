"""A frame's 3D mesh, materials, sizes and export formats."""
