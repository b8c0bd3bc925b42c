"""Output quality measurements. Run each with `python -m benchmarks.quality.NAME`."""
