"""A ray tracer for synthetic eye images with exact label maps."""
