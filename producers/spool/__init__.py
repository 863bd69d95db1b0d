"""The disk spool: where an event is put before anything else happens to it."""
