"""A secret field in text that is not JSON: key=value, key: value, headers, flags, XML, and pieces of JSON or Python.

Whether to keep a value is decided from its first few characters. One that is scanned to its end is always
consumed, so the time is linear.
"""

import re
import string
from collections.abc import Iterator
from functools import cache

from aer.producers.redaction.fields import OTHER_CASES, Field
from aer.producers.redaction.markers import FIELD, MARKER, Found

_GLANCE = 120
_QUOTE = re.compile(r"""[bru]?(\\{0,15})(["'`])""")
_QUOTE_OR_LINE = re.compile(r"""\\++["'`]?|["'`\n]""")
_BRACKET_OR_QUOTE = re.compile(r"""[\[\]{}]|\\++["']?|["']""")
_LINE_START = re.compile(r"(?:\A|\n|\\n)[ \t>*<-]*(?:export )?[\w.-]*\Z")
_FLAG = re.compile(r"(?<![\w-])--[\w-]*\Z")
_TAG = re.compile(r"<[\w:.-]*\Z")
_BLOCK = re.compile(r"[|>][+-]?\r?\n([ \t]+)")

_LINE_END = r"""[\r\n]|\\{1,15}[nr"]|["'`](?![\w!@#$%^&*])|\Z"""
_ENDS = {
    "word": re.compile(rf"\s|[&;,](?:[\w.-]{{1,40}}=|\s|\Z)|[)\]}}]{{1,9}}(?:[\s,;.]|\Z)|{_LINE_END}"),
    "item": re.compile(rf"[\s,\]}}]|{_LINE_END}"),
    "phrase": re.compile(rf"[,;]? [\w.-]{{1,40}}(?:=|: )|{_LINE_END}"),
    "header": re.compile(r"""[\r\n]|\\{1,15}[nr]|\\{0,15}["'`](?:[\s)}\]]|,(?! \w+=)|\Z)|\Z"""),
    "line": re.compile(r"[\r\n]|\Z"),
    "tag": re.compile(r"</|\Z"),
}
_NOTHING = re.compile(r"""(?:null|None|nil|undefined|\{\}|\[\])(?![^\s,;)\]}"'\\])|[\s,;&)\]}]|\\[nr]|\Z""")
_NO_SECRET = re.compile(
    r"""(?:(?i:true|false|yes|no|none|n/a|required|optional|missing|invalid|expired|incorrect|denied|approved|pending)
    |str|string|bytes|int|bool|SecretStr|\*+|\.{3}|\$[A-Z_]+|%s|<[\w -]+>|\{\w*\})(?=[\s,;&)\]}"'`\\]|\.(?!\S)|\Z)
    |\$[({]|\{\{
    |(?:self|this|os|args|config|settings|request|process|env|var)\.[A-Za-z_]
    |(?:[a-z_.]+|Optional|Field)(?:\((?:[)"'\n]|[a-z_.]+[),=])|\[(?:["']|[a-z_]+\]))""",
    re.VERBOSE,
)
_SENTENCE = re.compile(
    r"""(?:a|an|the|it|its|is|are|was|i|you|your|we|they|this|that|these|there|must|should|can|cannot|will|do|don't|
    not|never|always|please|use|enter|choose|click|go|open|see|at|to|if|in|for|when|what|how|and|or)[ ]""",
    re.VERBOSE | re.IGNORECASE,
)
_LINK = re.compile(r"https?://|www\.|\[[^\]]*\]\(http")  # "to reset your password: https://..."
_WORDS = re.compile(r"(?!(?i:bearer|basic|digest|token|bot|negotiate|ntlm|apikey|oauth) )[A-Za-z][a-z']*[,.]? ")


@cache
def _assignment(field: Field) -> re.Pattern[str]:
    closing = r"""(?P<quote>\\{0,15}["'])?(?:\]|\*\*)?"""
    sign = r"(?P<sign>[ \t]{0,40}(?:=>|:=|=(?!=)|:(?!:|//)(?:\*\*(?= ))?)[ \t]{0,40}|>| (?!-))"
    spelling = field.spelling
    if (first := spelling[0]) in string.ascii_lowercase:  # a search that starts with exact letters is many times faster
        spelling = f"(?-i:[{first}{first.upper()}{OTHER_CASES.get(first, '')}]){spelling[1:]}"
    return re.compile(spelling + closing + sign, re.IGNORECASE)


def find_assigned(text: str, field: Field) -> Iterator[Found]:
    at, search = 0, _assignment(field).search
    while match := search(text, at):
        at = match.end()
        if field.starts_at(text, match.start()) and (found := _value(text, match, field)):
            yield found
            at = found[1]


def _value(text: str, key: re.Match[str], field: Field) -> Found | None:
    start, sign = key.end(), key["sign"]
    before = text[max(0, key.start() - _GLANCE) : key.start()]
    if sign in (" ", ">") and (key["quote"] or not (_FLAG if sign == " " else _TAG).search(before[-40:])):
        return None
    if before.endswith(("/", ":")) and sign[0] == ":" and field.certainty != "own":  # /etc/passwd: or an ARN
        return None
    if quote := _QUOTE.match(text, start):
        return _quoted(text, quote, field, key_was_quoted=bool(key["quote"]))
    glance = text[start : start + _GLANCE]
    if _NOTHING.match(glance) or MARKER.match(glance):
        return None
    if field.certainty != "own" and not _looks_secret(glance, key, field):
        return None
    if block := _BLOCK.match(glance):
        unindented = re.compile(rf"\n(?!{block[1]})|\Z").search(text, start + block.end())
        return start, unindented.start() if unindented else len(text), FIELD
    if glance[0] in "[{" and (key["quote"] or sign != "="):
        end = _closing_bracket(text, start)
    else:
        ending = _ENDS[_extent(before, key, field)].search(text, start + 1)
        end = ending.start() if ending else len(text)
    # After a quoted key, quotes keep a piece of JSON valid.
    around = key["quote"] if key["quote"] and sign.strip() == ":" else ""
    return start, end, f"{around}{FIELD}{around}"


def _looks_secret(value: str, key: re.Match[str], field: Field) -> bool:
    """False for prose, and for code that only names a secret."""
    if _NO_SECRET.match(value) or not field.hides(value):
        return False
    if re.match(rf"{field.spelling}[,)]" if key["sign"] == "=" else rf"{field.spelling}(?![^\s,;)])", value, re.I):
        return False
    if ":" in key["sign"]:
        return not (_SENTENCE.match(value) or _LINK.match(value) or (field.certainty != "sure" and _WORDS.match(value)))
    return key["sign"] != " " or not _SENTENCE.match(value)


def _extent(before: str, key: re.Match[str], field: Field) -> str:
    sign = key["sign"]
    if sign == ">":
        return "tag"
    if key["quote"]:
        return "item"
    line = None if sign in ("=", " ") else _LINE_START.search(before)
    if line and not line[0].startswith("\\"):
        return "line"
    if field.name in ("authorization", "cookie") and sign != " ":
        return "header"
    if sign in ("=", " "):
        return "word"
    if line:
        return "phrase"
    return "phrase" if field.certainty == "own" else "word"


def _quoted(text: str, quote: re.Match[str], field: Field, *, key_was_quoted: bool) -> Found | None:
    start, escapes, mark = quote.end(), len(quote[1]), quote[2]
    glance = text[start : start + _GLANCE]
    if not key_was_quoted and glance[:1] in ("", ")", ",", "\n"):  # the quote ends a prompt: input("Password: ")
        return None
    if not field.hides(glance.partition(quote[1] + mark)[0]):
        return None
    for match in _QUOTE_OR_LINE.finditer(text, start):
        if match[0] == "\n":
            return start, match.start(), FIELD
        # Each level of escaping doubles the backslashes, and adds one to a quote's.
        if match[0][-1] == mark and (len(match[0]) - 1) % (2 * escapes + 2) == escapes:
            return start, match.end() - 1 - escapes, FIELD
    return start, len(text), FIELD


def _closing_bracket(text: str, start: int) -> int:
    """The end of the text, if the value was cut short."""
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
