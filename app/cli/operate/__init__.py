"""The commands that run and mend the pipeline: serve, process, sink, status, ship, dead-letters and rebuild."""
