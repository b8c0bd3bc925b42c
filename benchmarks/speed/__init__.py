"""Speed benchmarks. Run them with `python -m benchmarks` on an idle machine."""
