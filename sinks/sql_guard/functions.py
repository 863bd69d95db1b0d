"""The functions that SQL from the network may call: those that compute on their arguments and nothing else."""

from collections.abc import Iterable

CATALOG = "SELECT name, alias_to, categories, is_aggregate, higher_order, origin = 'System' FROM system.functions"

# Left out are dictionaries, models, AI, introspection, internals and "Other", which has file() and getSetting().
_CATEGORIES = {
    *("Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional", "Dates and Times"),
    *("Distance", "Encoding", "Financial", "Hash", "IP Address", "JSON", "Logical", "Map", "Mathematical", "Null"),
    *("Random Number", "Rounding", "String", "String Replacement", "String Search", "String Splitting"),
    *("Time Window", "Tuple", "Type Conversion", "ULID", "URL", "UUID"),
}
_ALSO = {
    *("_CAST", "caseWithExpression", "bar", "byteSize", "countDigits", "currentDatabase", "defaultValueOfTypeName"),
    *("finalizeAggregation", "formatReadableDecimalSize", "formatReadableQuantity", "formatReadableSize"),
    *("formatReadableTimeDelta", "getSubcolumn", "identity", "ignore", "initializeAggregation", "materialize"),
    *("minSampleSizeContinuous", "minSampleSizeConversion", "parseReadableSize", "parseTimeDelta", "throwIf"),
    *("rowNumberInAllBlocks", "runningConcurrency", "seriesDecomposeSTL", "seriesOutliersDetectTukey", "toTypeName"),
    *("stochasticLinearRegression", "stochasticLogisticRegression", "transform", "variantElement", "variantType"),
    *("version", "visibleWidth"),
}
_EXCEPT = {"chdb", "flameGraph", "formatRow", "formatRowNoNewline"}  # a format can name a schema file
_SYNTAX = {"lambda", "exists", "grouping", "untuple"}  # parsed as calls, but not in the catalog
_COMBINATORS = (
    *("simplestate", "ordefault", "distinct", "resample", "foreach", "argmax", "argmin", "ornull", "tuple", "merge"),
    *("state", "array", "map", "if"),
)


class Functions:
    """The allow-list of functions, built from the rows of `CATALOG`.

    Names are compared in lower case, and any refused namesake refuses a name.
    """

    def __init__(self, catalog: Iterable[tuple[str, str, str, int, int, int]]) -> None:
        rows = {row[0]: row for row in catalog}
        self._allowed = set(_SYNTAX)
        self._refused: set[str] = set()
        self._aggregates: set[str] = set()
        self._higher_order: set[str] = set()
        for name, row in rows.items():
            meant, _, category, aggregate, higher_order, built_in = rows.get(row[1], row)
            harmless = built_in and meant not in _EXCEPT and (category in _CATEGORIES or meant in _ALSO)
            (self._allowed if harmless else self._refused).add(name.lower())
            if harmless and aggregate:
                self._aggregates.add(name.lower())
            if higher_order:
                self._higher_order.add(name.lower())

    def refuses(self, name: str) -> bool:
        """Whether a function exists and is not allowed."""
        return name.lower() in self._refused

    def allows(self, name: str) -> bool:
        name = name.lower()
        return name not in self._refused and (name in self._allowed or self._is_combined(name))

    def takes_a_function(self, name: str) -> bool:
        return name.lower() in self._higher_order

    def _is_combined(self, name: str) -> bool:
        while suffix := next((each for each in _COMBINATORS if name.endswith(each)), None):
            name = name.removesuffix(suffix)
            if name in self._aggregates:
                return True
        return False
