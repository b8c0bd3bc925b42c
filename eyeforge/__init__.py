"""The application layer: the command line, the web app and its background jobs."""
