"""How aer's costs grow with events, time, open runs and workers. See `python -m benchmarks.scale --help`."""
