"""What every report is made of: its options, its tables and findings, and its wording."""
