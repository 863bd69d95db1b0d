"""Decodes OTLP requests into span events."""
