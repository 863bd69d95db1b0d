"""The routes of `aer serve`, a file for each subject."""
