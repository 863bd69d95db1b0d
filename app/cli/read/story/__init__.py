"""A run told as a story, for `aer show`."""
