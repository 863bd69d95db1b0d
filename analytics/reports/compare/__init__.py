"""Two groups of runs, or two runs, side by side."""
