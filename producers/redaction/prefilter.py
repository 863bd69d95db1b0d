"""Searches that clear nearly every text, so that the rules themselves read very few.

They run in Rust's regex engine, which pydantic holds. That reads a byte once however many alternatives there are, and
has no lookaround. The signs must be there in a text, and also in any JSON that holds the text.

The engine is ten times slower once an expression has too many states for its cache, and each loop or count multiplies
them. So the first search looks only for a name's stem, and a second one for what must follow it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from pydantic_core import SchemaValidator, core_schema

from aer.producers.redaction.names import DOUBTFUL, STEMS, TELLING
from aer.producers.redaction.shapes import SHAPES


def _signs_of_shapes() -> str:
    """The expression that finds every shape's sign.

    An alternation of plain texts becomes a trie, which makes the engine's first searches much quicker.
    """
    prefixes = defaultdict(list)
    for prefix, rest in (shape.sign for shape in SHAPES):
        prefixes[rest].append(re.escape(prefix))
    return "|".join(f"(?:{'|'.join(texts)}){rest}" for rest, texts in prefixes.items())


_SHAPES = _signs_of_shapes()
_STRETCH, _BEFORE_A_NAME, _AFTER_A_NAME = 600, 60, 260
_DISGUISE = r"\\(?:/|u00[2-7])"  # an escape in JSON for a character that needs none
# Every traced model call has a count of tokens.
_NOT_A_COUNT = r"""(?:[^a-z"\\_]|_[^c]|\\+[^"\\]|\\*"(?:[^:]|: ?[^0-9 ]))"""
_OTHER_STEMS = "|".join(stem for stem in STEMS if stem != "token")
_STEM = rf"(?i:(?:{_OTHER_STEMS})s?)(?:[^a-z.]|\.[^ \n])|(?i:tokens?){_NOT_A_COUNT}"

_REST = "(?:[A-Z0-9_.-][A-Za-z0-9_.-]*)?"
_NAME = f"(?:{TELLING}|{DOUBTFUL}){_REST}"
_COLON = r":(?:[^\n\\]|\\+(?:[^n]|$)|(?:\n|\\+n)[ \t\\])"  # one that ends its line needs an indented line after it
_LINK = rf"""(?:\]|\*\*)?[ ]*(?:["'`=>\t|<%\uff1a]|[?!]=|\[[0-9]*\]|\(\\*["'`]|\\+["'tu]|{_COLON})"""
_LOOKS_SECRET = r"""(?:[bruNLf]?\\*["'`]|[^ \n]*(?:[0-9!#$%^&*+@=>|]|[a-z][A-Z]|[A-Za-z/_-]{18}))"""
_NAMED = "|".join(
    (
        _DISGUISE,
        rf"(?:{TELLING}){_REST}{_LINK}",
        rf"""(?:{DOUBTFUL}){_REST}{_LINK}(?:[^A-Za-z0-9{{]|\\[nrt])*(?:[^ \n",]{{6}}|[A-Za-z]+ +[^ ]|[^ \n]* ?=)""",
        rf"""{_NAME}\\*"[ \n]*(?:[,{{}}]|:[ \n]*[{{\[]|[A-Za-z]+=)""",  # in a pair, or before a value that is an object
        rf"{_NAME}(?:,[A-Za-z_]| *\|)",  # in the heading of a table, or at its end
        rf"""(?:[,\t]|\\t|\| *)[A-Za-z0-9_.-]*{_NAME} *(?:[\r\n]|\\+[rn])|{_NAME}\\*"[ \n]*\]""",
        rf"{_NAME}(?:[^A-Za-z0-9]|\\[nr])+[A-Za-z]*[vV]alue",
        rf"{_NAME} +(?:(?:is|was|to|now|set|changed|string):? +)*{_LOOKS_SECRET}",
        rf"(?:-[A-Za-z0-9_-]*|(?:ENV|setx|setenv|set) [A-Za-z0-9_.-]*|login [^ ]+ +){_NAME} ",
    )
)
_ANY = f"{_DISGUISE}|{_STEM}|{_SHAPES}"


def may_hold_secret(text: str) -> bool:
    """Whether the rules need to read a text.

    False only if no built-in rule can match, in the text or in any JSON that it holds.
    """
    return _has(_ANY, text) and (_has(_NAMED, text) or _has(_SHAPES, text))


def may_hold_shape(text: str) -> bool:
    return _has(_SHAPES, text)


def suspect_stretches(text: str) -> Iterator[tuple[int, int]]:
    """The parts of a text in which a secret's name may start."""
    for start in range(0, len(text), _STRETCH):
        if _has(_NAMED, text[max(0, start - _BEFORE_A_NAME) : start + _STRETCH + _AFTER_A_NAME]):
            yield start, start + _STRETCH


def _has(signs: str, text: str) -> bool:
    return _search(signs)(text if text.isascii() else text.encode(errors="replace"))  # half a surrogate pair would pass


@cache
def _search(signs: str) -> Callable[[str | bytes], bool]:
    return SchemaValidator(core_schema.str_schema(pattern=signs, regex_engine="rust-regex")).isinstance_python
