"""Find faces, their dense landmarks and their irises with MediaPipe's models."""
