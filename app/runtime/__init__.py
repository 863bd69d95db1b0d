"""The store that a process has open, the pipeline that feeds it, and the room that it needs on the disk."""
