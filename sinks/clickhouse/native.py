"""Rows in ClickHouse's Native format. The client's own `insert` imports pandas, and takes twice as long."""

import re
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver.common import write_leb128
from clickhouse_connect.driver.insert import InsertContext

Row = Mapping[str, Any]


def sent_as(column_type: str) -> str:
    """A column's type without LowCardinality, whose dictionaries ClickHouse builds quicker than Python does."""
    return re.sub(r"LowCardinality\((String|Nullable\(String\))\)", r"\1", column_type)


def native_block(rows: Sequence[Row], types: Mapping[str, str]) -> tuple[list[str], bytes]:
    """The columns that it holds, and the block. A column of nothing but nulls is left to its default."""
    names = list(rows[0])
    picked = map(itemgetter(*names, names[0]), rows)  # with one name alone, itemgetter would give no tuple
    columns = {
        name: column
        for name, column in zip(names, zip(*picked, strict=True), strict=False)
        if column[0] is not None or column.count(None) < len(rows)
    }
    block, context = bytearray(), InsertContext("", [], [])
    write_leb128(len(columns), block)
    write_leb128(len(rows), block)
    for name, column in columns.items():
        for text in (name.encode(), types[name].encode()):
            write_leb128(len(text), block)
            block += text
        context.start_column(name)
        get_from_name(types[name]).write_column(column, block, context)
    return list(columns), bytes(block)
