"""`aer replay`."""
