"""Scorers that are saved and versioned: a function, a judge, or a model learned from preferences."""
