"""The built-in engine, which renders a 3D frame in the pose and illumination of the photo."""
