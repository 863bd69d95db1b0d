"""What an agent calls to record a run."""
