"""Trying several ways forward, and keeping those that an evaluator likes."""
