"""Background jobs. Each is a directory of plain files, runs in a low-priority process, and is private to its user."""
