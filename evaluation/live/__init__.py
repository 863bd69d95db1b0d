"""Scoring a sample of live runs, away from the path that takes them in."""
