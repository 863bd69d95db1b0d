"""The commands that read runs: demo, ls, show, search, sql and alerts."""
