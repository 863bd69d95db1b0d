"""The cases of an evaluation, from a file or from pinned runs."""
