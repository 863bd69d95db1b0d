"""Stored runs and answers in other forms: record folders, tables and OTLP."""
