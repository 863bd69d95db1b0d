"""Has the embedded engine decode and check a large batch of events."""
