"""Running a dataset across variants, ranking them, and gating a release on the result."""
