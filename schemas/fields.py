"""The base model and the field types that every message shares."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

SECOND = 1_000_000  # instants and spans of time are in microseconds
DAY = 86_400 * SECOND
NANO = 10**9  # sums are kept in billionths, as whole numbers
MAX_NAME_CHARS = 1_000
MAX_COUNT = 2**53  # the largest whole number that every JSON reader keeps exactly
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_2149 = 5_648_745_600_000_000  # ClickHouse's Date, which the tables are keyed by, ends in that year

TIMESTAMP = "timestamp-micros"
Micros = Annotated[int, Field(ge=0, lt=YEAR_2149), TIMESTAMP]
"""An instant, as microseconds since 1970-01-01 UTC."""

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
RECURRING = "recurring"
"""Marks a value that message after message repeats, so that the codec remembers it. It changes no bytes."""
Prompt = Annotated[str, RECURRING]

Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Amount = Annotated[float, Field(ge=0, le=MAX_COUNT, allow_inf_nan=False)]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def parse_duration(value: object) -> object:
    """Text such as "90s", "30m" or "7d" as seconds. Anything else is returned as it is."""
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|min|[smhdw])\s*", value)):
        return float(match[1]) * _UNIT_SECONDS[match[2]]
    return value


def _as_seconds(value: object) -> object:
    seconds = parse_duration(value)
    if isinstance(seconds, bool) or (isinstance(seconds, str) and not re.fullmatch(r"[\d.\s]+", seconds)):
        raise ValueError('expected seconds, or a duration such as "90s", "30m", "2h" or "7d"')
    return seconds


Seconds = Annotated[float, BeforeValidator(_as_seconds), Field(ge=0, le=10**9)]


def age_seconds(value: object) -> float:
    """Reads the age at which data is deleted. Raises ValueError for whatever could be meant in two ways.

    A 7 that meant days, or a "6m" that meant months, would otherwise delete nearly everything.
    """
    written = str(value).strip()
    if isinstance(value, bool) or written.lower() in ("", "false", "true", "off", "no", "none", "never"):
        raise ValueError('it is not a switch. Give an age, such as "90d", or leave it out to keep everything')
    if re.fullmatch(r"(-[\d.]+|[0.]+)\s*[a-z]*", written):
        raise ValueError(f'{written} would delete everything. Give an age, such as "90d", or leave it out for no limit')
    if re.fullmatch(r"\d+(\.\d+)?", written):
        raise ValueError(f'{written} is not an age until it has a unit: "{written}d" is days, "{written}s" seconds')
    if found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*[mM]", written):
        days = 31 * float(found[1])
        raise ValueError(f'"{written}" could be minutes or months. Write "{found[1]}min", or "{days:g}d" for months')
    if not isinstance(seconds := parse_duration(written), float):
        raise ValueError(f'{written!r:.60} is not an age. Write a number and s, min, h, d or w, such as "90d"')
    return seconds


class Record(BaseModel):
    """An Avro record. Fields it does not know are kept, so that a newer producer's additions reach the store."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


R = TypeVar("R", bound=Record)
SLOT_SETTERS = {f"set_{slot.strip('_')}": vars(BaseModel)[slot].__set__ for slot in BaseModel.__slots__}
_set_dict, _set_given, _set_extra, _set_private = (
    SLOT_SETTERS[f"set_{slot}"] for slot in ("dict", "pydantic_fields_set", "pydantic_extra", "pydantic_private")
)


def unchecked(model: type[R], fields: dict[str, Any]) -> R:
    """Builds a model without validation, from all of its fields in order.

    They must come from records that were checked. `model_construct` is slower than checking.
    """
    record = object.__new__(model)
    _set_dict(record, fields)
    _set_given(record, _names(model))
    _set_extra(record, {})
    _set_private(record, None)
    return record


@cache
def _names(model: type[Record]) -> set[str]:
    return set(model.model_fields)


def without_nulls(value: Any) -> Any:
    """A copy of dumped records with their null fields left out."""
    if type(value) is dict:
        return {k: without_nulls(v) if type(v) in (dict, list) else v for k, v in value.items() if v is not None}
    if type(value) is list:
        return [without_nulls(item) for item in value]
    return value


def now() -> int:
    return time.time_ns() // 1_000


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_micros(instant: datetime) -> int:
    """An instant in microseconds since 1970. One with no zone is read as UTC, whatever the machine's zone."""
    return (instant.replace(tzinfo=instant.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_iso(micros: int | None) -> str | None:
    return None if micros is None else to_datetime(micros).isoformat(timespec="microseconds")[:-6] + "Z"


def explain(error: ValidationError) -> str:
    """A validation error on one line, without the offending values, which may be large or secret."""
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
