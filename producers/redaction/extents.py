"""Where a value in a text ends."""

import re
from typing import Literal

Extent = Literal["word", "prose", "item", "phrase", "header", "line", "tag", "block", "brackets"]

GLANCE = 240
"""How much of a value is read to judge it."""
QUOTE = re.compile(
    r"""(?:Secret(?:Str|Bytes)?\()?(?:[bruNL@]|f(?!["'][^\n]{0,80}\{))?(?P<escapes>\\{0,15})(?P<mark>"{3}|'{3}|["'`])"""
)

_QUOTE_OR_LINE = re.compile(r"""\\++["'`]?|["'`\n]""")
_BRACKET_OR_QUOTE = re.compile(r"""[\[\]{}]|\\++["']?|["']""")
_BLOCK = re.compile(r"[|>][+-]?\r?\n([ \t]{1,80})")
_LINE_END = r"""[\r\n]|\\{1,15}[nr"]|["'`](?![\w!@#$%^&*])|\Z"""
_WORD_END = (
    rf"\s|[&;,](?:[\w.-]{{1,40}}=|[A-Z]\w{{1,20}} \w{{1,20}}=|amp;|\s|\Z|[\"'])|%26|</"
    rf"|[)\]}}]{{1,9}}(?:[\s,;.]|\Z)|{_LINE_END}"
)
_ENDS = {
    "word": re.compile(_WORD_END),
    "prose": re.compile(rf"[.?:](?:\s|\Z)|{_WORD_END}"),
    "item": re.compile(rf"[\s,\]}}]|{_LINE_END}"),
    "phrase": re.compile(rf"[,;]? [\w.-]{{1,40}}(?:=|: )|{_LINE_END}"),
    "header": re.compile(r"""[\r\n]|\\{1,15}[nr]|\\{0,15}["'`](?:[\s)}\]]|,(?! \w+=)|\Z)|\Z"""),
    "line": re.compile(r"[\r\n]|\Z"),
    "tag": re.compile(r"</|\]\]>|\Z"),
}


def unquoted_end(text: str, start: int, extent: Extent) -> int:
    if extent in ("line", "block") and (block := _BLOCK.match(text, start)):  # of YAML
        ending = re.compile(rf"\n(?!{block[1]})|\Z").search(text, block.end())
    elif extent == "brackets":
        return _closing_bracket(text, start)
    else:
        ending = _ENDS.get(extent, _ENDS["word"]).search(text, start + (extent != "tag"))
    return ending.start() if ending else len(text)


def quoted_span(text: str, quote: re.Match[str]) -> tuple[int, int]:
    """What is inside the quotes that `quote` opens, or up to the end of the line if they are not closed."""
    start, escapes, mark = quote.end(), len(quote["escapes"]), quote["mark"]
    if len(mark) == 3:
        return start, end if (end := text.find(mark, start)) >= 0 else len(text)
    for match in _QUOTE_OR_LINE.finditer(text, start):
        if match[0] == "\n":
            return start, match.start()
        # Each level of escaping doubles the backslashes, and adds one to a quote's.
        if match[0][-1] == mark and (len(match[0]) - 1) % (2 * escapes + 2) == escapes:
            return start, match.end() - 1 - escapes
    return start, len(text)


def _closing_bracket(text: str, start: int) -> int:
    """Where a bracketed value ends: at the end of the text, if it was cut short."""
    depth, quote = 0, None
    for match in _BRACKET_OR_QUOTE.finditer(text, start):
        sign = match[0]
        if sign[-1] in "\"'":
            quote = sign if quote is None else None if sign == quote else quote
        elif quote is None and sign[0] != "\\":
            depth += 1 if sign in "[{" else -1
            if depth == 0:
                return match.end()
    return len(text)
