"""Turns the bytes of a user's file into text. Files are UTF-8, with or without a byte-order mark."""

import re

from aer.schemas.errors import BadInput

ENCODING = "utf-8-sig"
_WAY_OUT = 'save it as UTF-8 ("CSV UTF-8" in Excel), or convert it with `iconv -t UTF-8 -f ENCODING`'
_WIDE = re.compile(rb"(\0\0)?\xfe\xff|\xff\xfe|\0{0,3}[\t-~]\0{1,3}[\t-~]\0")


def text_of(data: bytes) -> str:
    """Decodes a whole file. Raises `BadInput`, naming the cause and the way out, but not the file."""
    if problem := wide_text_problem(data):
        raise BadInput(problem)
    try:
        return data.decode(ENCODING)
    except UnicodeDecodeError as error:
        line, byte = len(error.object[: error.start + 1].splitlines()), error.object[error.start]
        raise BadInput(f"line {line} is not UTF-8 (byte 0x{byte:02X}); {_WAY_OUT}") from None


def wide_text_problem(head: bytes) -> str | None:
    """What to tell the user if a file starts as UTF-16 or UTF-32, which can pass for UTF-8 that is full of NULs."""
    return f"it is UTF-16 or UTF-32, not UTF-8; {_WAY_OUT}" if _WIDE.match(head) else None
