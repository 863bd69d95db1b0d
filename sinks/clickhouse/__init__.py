"""The ClickHouse store: its tables and views, and the rows that are written to it and read from it."""
