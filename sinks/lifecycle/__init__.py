"""What becomes of stored data: erasure, retention, backups and rebuilt tables."""
