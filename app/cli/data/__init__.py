"""The commands that move and keep data: import, export, pin, gc, erase, verify, backup and restore."""
