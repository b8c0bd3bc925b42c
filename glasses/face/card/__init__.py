"""Measure a face with an ISO/IEC 7810 ID-1 card that is held against the forehead, and blank the card."""
