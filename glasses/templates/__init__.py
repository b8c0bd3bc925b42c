"""Reading, tracing and augmenting frame templates."""
