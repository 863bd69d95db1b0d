"""The reports. Each is a module with an `Options` model and `report(store, chosen, options) -> Report`."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from aer.analytics.queries.runs import RunFilter
from aer.analytics.reports.parts.options import checked
from aer.analytics.reports.parts.pasteable_sql import QueryLog
from aer.analytics.reports.parts.report import Report
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Reader

NAMES = ("overview", "replans", "calibration", "patterns", "faithfulness", "compare")


def report_module(name: str) -> ModuleType:
    """Imports a report, which is left until it is asked for because some need SciPy."""
    module: ModuleType
    match name:
        case "overview":
            from aer.analytics.reports import overview as module
        case "replans":
            from aer.analytics.reports import replans as module
        case "calibration":
            from aer.analytics.reports.calibration import report as module
        case "patterns":
            from aer.analytics.reports.patterns import report as module
        case "faithfulness":
            from aer.analytics.reports.faithfulness import report as module
        case "compare":
            from aer.analytics.reports.compare import report as module
        case _:
            raise KeyError(name)
    return module


def run_report(store: Reader, name: str, chosen: RunFilter, options: Mapping[str, Any]) -> Report:
    """Runs the report of this name on the chosen runs.

    `options` may be text, as in a URL. Raises `BadInput` for one that cannot be used.
    """
    if name not in NAMES:
        raise BadInput(f"there is no report called {name!r}; choose from {', '.join(NAMES)}")
    module = report_module(name)
    asked = checked(module.Options, options)
    transcript = QueryLog(store)
    report: Report = module.report(transcript, chosen, asked)
    report.sql = transcript.queries
    return report
