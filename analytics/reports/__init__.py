"""The reports. Each is a module with an `Options` model and `report(store, chosen, options) -> Report`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from aer.analytics.options import checked
from aer.analytics.report import Report
from aer.analytics.runs import RunFilter
from aer.analytics.transcript import Transcript
from aer.sinks.results import QueryError, Reader

NAMES = ("overview", "replans", "calibration", "patterns", "faithfulness", "compare")


def run_report(store: Reader, name: str, chosen: RunFilter, options: Mapping[str, Any]) -> Report:
    """`options` may be text, as in a URL. Raises `QueryError` for one that cannot be used."""
    if name not in NAMES:
        raise QueryError(f"there is no report called {name!r}; choose from {', '.join(NAMES)}")
    module = import_module(f"{__name__}.{name}")
    asked = checked(module.Options, options)
    transcript = Transcript(store)
    report: Report = module.report(transcript, chosen, asked)
    report.sql = transcript.queries
    return report
