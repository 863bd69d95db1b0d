"""`aer evaluator`."""
