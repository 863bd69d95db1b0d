"""Files of spans, from OpenTelemetry and from other tracing tools."""
