"""The release gate: whether a candidate may take a baseline's place, and why not."""
