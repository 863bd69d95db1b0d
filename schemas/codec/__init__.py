"""The one way from a record to its bytes and its hash, and back."""
