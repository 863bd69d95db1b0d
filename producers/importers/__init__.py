"""Reads agent runs that other tools recorded. docs/reference/import.md lists the formats."""

from aer.producers.importers.outcomes import ImportedRun, ImportOptions, Notice, Problem
from aer.producers.importers.reading import read_runs

__all__ = ["ImportOptions", "ImportedRun", "Notice", "Problem", "read_runs"]
