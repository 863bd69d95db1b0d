"""The kinds of value that options take. Each has one name in help, and one way of refusing."""

import math
import sys
from datetime import datetime
from typing import Any

import click

from aer.producers.text_files import text_of
from aer.schemas.errors import BadInput
from aer.schemas.fields import MAX_NAME_CHARS, age_seconds, now, parse_duration, to_micros


class Instant(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if isinstance(seconds := parse_duration(value), float):
            return max(0, now() - round(seconds * 1e6))
        try:
            return to_micros(datetime.fromisoformat(value.strip()))
        except ValueError:
            self.fail(f"{value!r} is neither an age, such as 90m or 7d, nor an ISO time, such as 2026-03-01T14:00")


class Age(click.ParamType):
    """The age at which data is deleted. It stays as it was written, to be shown and checked again where it is used."""

    name = "age"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            age_seconds(value)
        except ValueError as error:
            self.fail(str(error))
        return str(value)


class Duration(click.ParamType):
    """A time to wait, in seconds."""

    name = "duration"

    def __init__(self, most: int = 10**6, *, or_zero: bool = False) -> None:
        self._most, self._or_zero = most, or_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not (seconds := _number(parse_duration(value))) >= 0:
            self.fail(f"{value!r} is neither seconds nor a duration, such as 90s or 5m")
        if seconds > self._most or not (seconds or self._or_zero):
            self.fail(f"it must be {'' if self._or_zero else 'above 0 and '}at most {self._most:,} seconds")
        return seconds


class Count(click.ParamType):
    name = "n"

    def __init__(self, least: int = 0, most: int = 2**53) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            number = int(value)
        except ValueError:
            self.fail(f"{value!r} is not a whole number")
        if number < self._least:
            self.fail(f"it must be at least {self._least:,}")
        if number > self._most:
            self.fail(f"it must be at most {self._most:,}")
        return number


class Rate(click.ParamType):
    name = "n"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not 0 < (rate := _number(value)) <= 10**6:
            self.fail(f"{value!r} is not a number above 0 and at most 1,000,000")
        return rate


class Dollars(click.ParamType):
    name = "usd"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not 0 <= (amount := _number(value.strip(" $"))) < math.inf:
            self.fail(f"{value!r} is not an amount of US dollars, such as 2.50")
        return amount


class Named(click.ParamType):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not 0 < len(value) <= MAX_NAME_CHARS:
            self.fail(f"it must have from 1 to {MAX_NAME_CHARS:,} characters")
        return str(value)


def _number(value: Any) -> float:
    """The value as a number, or else NaN, which is in no range."""
    try:
        return float(value)
    except ValueError:
        return math.nan


def piped_text() -> str:
    """The text on standard input, for an argument of -."""
    try:
        return text_of(sys.stdin.buffer.read())
    except BadInput as error:
        raise BadInput(f"standard input: {error}") from None
