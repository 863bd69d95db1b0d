"""The commands that run and mend the pipeline: serve, process, sink, status, ship and dead-letters."""
