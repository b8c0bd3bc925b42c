"""Speed benchmarks and output quality measurements."""
