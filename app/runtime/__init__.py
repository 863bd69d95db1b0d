"""Wires the layers into running processes, and connects commands to them."""
