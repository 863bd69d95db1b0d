"""aer beside its peers, on the same real steps. `python -m benchmarks.peers --help` says how to run it."""
