"""Conversations, trajectories and benchmark results, each read into a transcript."""
