"""Secrets that can be told by their shape.

Every expression starts with a literal, and either consumes what it scans or cannot scan past its next start.
That keeps the time linear on hostile text.
"""

import base64
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from aer.producers.redaction.markers import Found, marker

# A secret may follow a letter or digit only if that ends an escape: \n, \u00a0, %20, or a terminal's colour code.
_ESCAPES = (r"\\[nrtbf]", r"\\u[0-9a-fA-F]{4}", r"%[0-9a-fA-F]{2}", r"[\[;]\dm", r"[\[;]\d\dm")
_PLACEHOLDER = re.compile(r"\$\{?[A-Z_]+\}?|\$\{.*\}|\{.*\}|<.*>|%\(?\w*\)?s|\*+|\.{3}|…")


def is_placeholder(value: str) -> bool:
    return len(value) < 100 and _PLACEHOLDER.fullmatch(value) is not None


@dataclass(frozen=True)
class Shape:
    """If `rest` has a group, only that is the secret. `inside` holds what may not come just before the prefix.

    `roughly` stands for `rest` in the sieve, where `rest` looks around or could miss a text that JSON has escaped.
    """

    kind: str
    prefix: str
    rest: str
    confirm: Callable[[str], object] = bool
    inside: str | None = "A-Za-z0-9"
    roughly: str | None = None
    beside: str = ""  # a word that must be in the text too

    @property
    def sign(self) -> str:
        return re.escape(self.prefix) + (f"(?-u:{self.rest})" if self.roughly is None else self.roughly)

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        prefix = re.escape(self.prefix)
        starts = [f"(?<![{self.inside}]{prefix})", *(f"(?<={escape}{prefix})" for escape in _ESCAPES)]
        return re.compile(f"{prefix}(?:{'|'.join(starts) if self.inside else ''}){self.rest}", re.ASCII | re.DOTALL)

    def find(self, text: str) -> Iterator[Found]:
        for match in self._expression.finditer(text):
            if self.confirm(match[group := match.lastindex or 0]):
                yield *match.span(group), marker(self.kind)


def _not_words(key: str) -> bool:
    """sk-learn-model-selection-guide is a name."""
    words = re.split("[-_]", key)
    return len(words) < 3 or not all(len(word) < 16 and (word.isdigit() or _is_word(word)) for word in words)


def _is_word(text: str) -> bool:
    return text.isalpha() and text.islower()


def _is_token(value: str) -> bool:
    return len(value) >= 20 or any(map(str.isdigit, value))


def _is_login(value: str) -> bool:
    try:
        login = base64.b64decode(value + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


_KEYS = (
    Shape("api-key", "sk-", r"[\w-]{17,}", _not_words),  # OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse
    Shape("api-key", "gsk_", r"[A-Za-z0-9]{20,}"),
    Shape("api-key", "xai-", r"[A-Za-z0-9]{20,}"),
    Shape("api-key", "pplx-", r"[A-Za-z0-9]{20,}"),
    Shape("api-key", "hf_", r"[A-Za-z0-9]{30,}"),
    Shape("api-key", "r8_", r"[A-Za-z0-9]{30,}"),
    Shape("api-key", "lsv2_", r"\w{20,}"),
    Shape("api-key", "npm_", r"[A-Za-z0-9]{30,}"),
    Shape("api-key", "pypi-AgE", r"[\w-]{20,}"),
    Shape("api-key", "glpat-", r"[\w-]{20,}"),
    Shape("aws", "AKIA", r"[A-Z0-9]{16}(?![A-Z0-9])", roughly="[A-Z0-9]{16}"),
    Shape("aws", "ASIA", r"[A-Z0-9]{16}(?![A-Z0-9])", roughly="[A-Z0-9]{16}"),
    Shape("github", "gh", r"[pousr]_[A-Za-z0-9]{20,}"),
    Shape("github", "github_pat_", r"\w{20,}"),
    Shape("slack", "xox", r"[a-z]-[A-Za-z0-9-]{15,}"),
    Shape("slack", "xapp-", r"\d-[A-Za-z0-9-]{15,}"),
    Shape("slack", "hooks.slack.com/", r"[a-z]{1,20}/([\w/]{20,})"),
    Shape("google", "AIza", r"[\w-]{30,}"),
    Shape("google", "ya29.", r"[\w.-]{19,}[\w-]"),
    Shape("google", "GOCSPX-", r"[\w-]{20,}"),
    Shape("stripe", "sk_", r"(?:live|test)_[A-Za-z0-9]{12,}"),
    Shape("stripe", "rk_", r"(?:live|test)_[A-Za-z0-9]{12,}"),
    Shape("stripe", "whsec_", r"[A-Za-z0-9+/=]{20,}"),
    Shape("jwt", "eyJ", r"[\w-]{10,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?", inside=r"\w-"),
)
_BEARERS = [Shape("bearer", word, r" ++([\w.~+/-]{7,}[\w+/]=*)", _is_token) for word in ("Bearer", "bearer", "BEARER")]
_BASIC = Shape("basic", "Basic ", r"([A-Za-z0-9+/]{8,}=*)", _is_login)
_URL = Shape(
    "url-password",
    "://",
    r"""[^\s/:"\\\[]*+:(?!\d+[/?#,'])((?:[^\s:"\\]|:(?!//))+)@""",
    lambda value: not is_placeholder(value),
    inside=None,
    roughly=r"[^ \n/]*:[^ \n]*@",
)
_CURL_LOGINS = [
    Shape(
        "basic",
        flag,
        r"""(?:\\?["'])?[^\s:"'\\]{1,100}+:(?!\d+\b)([^\s"'\\]++)""",
        lambda value: not is_placeholder(value),
        roughly=r"[^ \n]*:",
        beside="curl",
    )
    for flag in ("-u ", "--user ")
]
_HEADER_PAIR = Shape(
    "authorization",
    "uthorization",
    r"""\\?["'], ?\\?["']([A-Z]\w++ [^\s"'\\]{8,}+)""",
    inside=None,
    roughly=r"""\\*["'],""",
    beside="authorization",
)
_PRIVATE_KEY = Shape(
    "private-key",
    "-----BEGIN ",
    r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:(?>.*?-----)END [A-Z0-9 ]{0,50}-----"
    # A key that was cut short has no END line.
    r"|(?:(?:\s|\\{1,8}[nr]){0,40}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+)){1,1000})",
    inside=None,
    roughly="",
)
SHAPES = (*_KEYS, *_BEARERS, *_CURL_LOGINS, _HEADER_PAIR, _BASIC, _PRIVATE_KEY, _URL)


def likely_shapes(text: str, squeezed: str) -> list[Shape]:
    return [shape for shape in SHAPES if shape.prefix in text and shape.beside in squeezed]
