"""Lets SQL from the network read the views, and do nothing else."""
