"""Checks the options of a report, which may come from the command line, a URL or Python."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from aer.schemas.errors import BadInput

Options = TypeVar("Options", bound=BaseModel)

_IN_OUR_WORDS = {
    "greater_than": "it must be above {gt:g}",
    "greater_than_equal": "it must be at least {ge:g}",
    "less_than": "it must be below {lt:g}",
    "less_than_equal": "it must be at most {le:g}",
    "finite_number": "it must be a number",
}


class BadOption(BadInput):
    """An option that cannot be used. The command line writes `option` as its flag."""

    def __init__(self, option: str, reason: str) -> None:
        super().__init__(f"{option}: {reason}")
        self.option, self.reason = option, reason


def checked(model: type[Options], options: Options | Mapping[str, Any] | None) -> Options:
    """Validates a report's options. Values may be text, as in a URL. Raises `BadOption` for one that cannot be used."""
    if isinstance(options, model):
        return options
    try:
        return model.model_validate({key: value for key, value in dict(options or {}).items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        reason = _IN_OUR_WORDS.get(fault["type"], "").format(**fault.get("ctx", {}))
        raise BadOption(str(fault["loc"][0]), reason or fault["msg"].removeprefix("Value error, ")) from None
