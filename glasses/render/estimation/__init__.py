"""Scene properties that are estimated once for each photo."""
