"""From paths to JSON records: folders, archives, compression and broken text."""
