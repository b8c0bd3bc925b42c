"""Middleware, request parsing and error responses that all tabs share."""
