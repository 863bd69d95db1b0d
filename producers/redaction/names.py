"""What a name says about its value: `db_password` nearly proves a secret, and `cache_key` hardly suggests one."""

import re
from enum import Enum, auto
from functools import lru_cache


class Kind(Enum):
    """How strongly a name suggests a secret, from most to least. fields.py says which values each kind hides."""

    OWN = auto()  # the user listed it
    PASSWORD = auto()
    SECRET = auto()  # the word is common in prose too
    HEADER = auto()  # authorization, cookie and credential have everyday meanings as well
    TOKEN = auto()
    KEY = auto()
    HINT = auto()


_KEYS = "api|secret|access|private|priv|signing|encryption|account|master|auth|client|subscription|shared|hmac"
_TOKENS = "access|refresh|auth|api|session|bearer|security|private|secret|bot"
_PASSES = "db|user|admin|smtp|root|mail|ftp|ssh|sql|redis|proxy|store|key|require|become"
_GAP = "[ _.-]{0,2}"
_PASSWORD = (
    f"pass{_GAP}(?:wor[dt]|wd|phrase|code)|pwd|psw|(?:bind|root)pw|masterauth"
    f"|(?:{_KEYS}){_GAP}key|(?:{_TOKENS}){_GAP}token|(?:{_PASSES}){_GAP}pass"
)
TELLING = rf"(?i:(?:{_PASSWORD}|secret|authorization|cookie|credential)s?)|_PASS|_PW"
"""An expression for the words under which even a plain value may be secret."""
DOUBTFUL = "(?i:keys?|tokens?|pass|pw|auth|creds?|pat|psk|jwt|bearer|sess(?:ion)?[_-]?id|salt|hmac|authentication)"
"""And for those under which only a value that looks like a secret is one."""
STEMS = (
    *(f"pass(?:{_GAP}(?:wor[dt]|wd|phrase|code))?", "pwd?", "psw", "key", "token", "secret", "cookie", "pat", "psk"),
    *("auth(?:orization|entication)?", "cred(?:ential)?", "jwt", "bearer", "sess(?:ion)?[_-]?id", "salt", "hmac"),
)
STEM = re.compile(f"(?ai:(?:{'|'.join(STEMS)})s?)(?![a-z])")
"""Every name that has a kind holds a match of this."""
STEM_BEGINNINGS = b"pass pw ps pat key token secret cookie auth cred jwt bearer sess salt hmac".split()

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CURSORS = (
    "page|paging|next|pagination|continuation|resume|scroll|skip|delta|forward|backward|sync|idempotency|client request"
    "|cursor|[be]os|pad|unk|sep|mask|stop"
)
_LOOKUPS = "cache|idempotency|partition|sort|foreign|object|row|routing|dedupe?|lookup|shard|s|start|evaluated|kms"
_QUESTIONS = "has|is|use|uses|show|hide|need|needs|require|requires|allow|enable|forgot|remember|ask"
_LABELS = "primary|secondary|unique|group|message|item|issue|project|file|record|image"
# The first that a name ends with decides. The name is in lower case, with a space before each word and no digits.
_ENDINGS = [
    (kind, re.compile(f"(?:{ending})s?$"))
    for kind, ending in (
        (None, f" no ?pass(?:wd|word)| (?:pub|public|publishable|site|host) ?key| (?:{_CURSORS})(?:page)? ?token"),
        (Kind.HINT, " (?:prior|pre|payment|work|travel|card|return|insurance) ?auth(?:orization)?"),
        (Kind.TOKEN, f"^ (?:{_QUESTIONS}) .*(?:password|secret)| (?:trade|top|existing) secret"),
        (Kind.PASSWORD, _PASSWORD),
        (Kind.SECRET, "secret"),
        (Kind.HEADER, "authorization|cookie|credential"),
        (Kind.HINT, f"^ key|tokens| (?:{_LABELS}) ?key"),
        (Kind.TOKEN, "token|licen[sc]e ?key"),
        (None, f" (?:{_LOOKUPS}) ?key"),
        (Kind.KEY, "key"),
    )
]
_LAST_WORDS = {
    **dict.fromkeys(("pass", "pw", "auth", "cred", "creds", "psk"), Kind.TOKEN),
    **dict.fromkeys(("pat", "jwt", "bearer", "hmac", "authentication", "salt"), Kind.KEY),
}
_SESSION_COOKIE = re.compile("(?:j|php|asp)sess(?:ion)?id|^sessionid", re.IGNORECASE)
# After a secret's name, these words leave it the name of a secret.
_VARIANT = re.compile(
    "confirm|confirmation|confirmed|repeat|again|verify|retype|new|old|current|value|data|string|str|text|plain"
    "|plaintext|clear|raw|b|base|encoded|hex|pem|json|hash|hashed|header|v|prod|production|dev|staging|test|live"
    "|sandbox|primary|secondary|backup"
)
# And these make it the name of something about a secret.
_ABOUT = re.compile(
    "ids?|names?|files?|path|dir|url|uri|endpoint|type|kind|arn|ref|count|length|len|size|limit|policy|hint|label"
    "|prompt|field|format|algorithm|method|mode|provider|version|expiry|expires|expiration|at|date|time|ttl|age|status"
    "|state|scopes?|prefix|fingerprint|digest|checksum|alias|user|username|email|domain|description|usage|details|env"
    "|var|error|message|source|location"
)
_IN_THE_MIDDLE = re.compile(f"{_PASSWORD}|secret")


@lru_cache(maxsize=2_048)
def kind_of(name: str) -> Kind | None:
    """How strongly a name suggests a secret.

    None if the name suggests no secret. It ignores case and separators, so `X-Api-Key` is `apiKey`.
    """
    words = _words(name)
    while words[1:] and _VARIANT.fullmatch(words[-1]):
        words.pop()
    if not words:
        return None
    spaced = " " + " ".join(words)
    if words[-1] in ("pass", "pw") and words[1:] and name.isupper():
        return Kind.PASSWORD
    for kind, ending in _ENDINGS:
        if ending.search(spaced):
            return kind
    if words[-1] in _LAST_WORDS:
        return _LAST_WORDS[words[-1]]
    if _SESSION_COOKIE.search(name) and "sessionId" not in name:
        return Kind.KEY
    return None if _ABOUT.fullmatch(words[-1]) else _kind_by_middle(words)


def is_about(name: str) -> bool:
    """Whether a name's value describes a secret, as with `secretName` or `type`."""
    return any(map(_ABOUT.fullmatch, _words(name)[-1:]))


def _kind_by_middle(words: list[str]) -> Kind | None:
    if "password" in words or "passwd" in words:
        return Kind.TOKEN
    if _IN_THE_MIDDLE.search("".join(words)):
        return Kind.KEY
    return Kind.HINT if "token" in words or "key" in words else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
