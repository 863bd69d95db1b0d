"""Replaying a user's own agent, with its tools answered from the record."""
