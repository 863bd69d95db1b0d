"""One search that clears nearly every text, so that the rules themselves read very few.

It runs in Rust's regex engine, which pydantic holds. That reads a byte once however many alternatives there are, and
has no lookaround. The signs must be there in a text, and also in any JSON that holds the text.
"""

from collections.abc import Callable
from functools import cache

from pydantic_core import SchemaValidator, core_schema

from aer.producers.redaction.fields import BUILT_IN, OTHER_CASES, Field
from aer.producers.redaction.shapes import SHAPES

# An escape in JSON for a character that needs none, or for one of OTHER_CASES.
_DISGUISE = r"\\(?:/|u00[2-7]|u013[01]|u017[fF]|u212[aA])"
# What find_assigned and redact_json need after a name. A colon that ends its line has no value.
_AFTER_A_KEY = r"""[ _.-]*(?:["'=>\]*\t]|\\+["'tu]|:(?:[^\n\\]|\\(?:[^n]|$)))"""


def may_hold_secret(text: str) -> bool:
    """False only if no built-in rule can match, in the text or in any JSON that it holds."""
    return _search()(text if text.isascii() else text.encode(errors="replace"))  # half a surrogate pair would pass


@cache
def _search() -> Callable[[str | bytes], bool]:
    name = f"(?:{'|'.join(map(_spelling, BUILT_IN))})"
    signs = [_DISGUISE, name + _AFTER_A_KEY, rf"--[^ \n]*{name} ", *(shape.sign for shape in SHAPES)]
    return SchemaValidator(core_schema.str_schema(pattern="|".join(signs), regex_engine="rust-regex")).isinstance_python


def _spelling(field: Field) -> str:
    return "[ _.-]*".join(map(_in_any_case, field.name)) + (f"{_in_any_case('s')}?" if field.has_plural else "")


def _in_any_case(letter: str) -> str:
    return f"[{letter}{letter.upper()}{OTHER_CASES.get(letter, '')}]"
