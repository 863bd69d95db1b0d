"""Running a recorded run again, and saying where it went another way."""
