"""The glasses subspace: discovery, principal axes, named controls and styles."""
