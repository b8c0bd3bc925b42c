"""The Numba kernels that run on every edit, and the data types that they read."""
