"""`aer eval`."""
