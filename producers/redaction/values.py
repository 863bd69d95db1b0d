"""Judges a value by how it looks: plainly no secret, a mix of letters and digits, or random.

Each function reads only the beginning of a long value.
"""

import re

_READ = 200
_PLACEHOLDER = re.compile(
    r"""\$[A-Z_][A-Z_\d]*|\$\d|[?~]|[$:@](?i:[a-z_]*(?:password|pass|pwd?|secret|token|key))
    |\$\{.*\}|\$\(.*\)|\$env:\w+|\{\{.*\}\}|\{%.*%\}|\#\{.*\}|<[^\d]*>|%\w+%|%\(?\w*\)?s
    |(?:%s|\{\d?\}):(?:%s|\{\d?\})|\{(?:\d?|[A-Za-z_.]+(?:[\[(].*[\])]|![rs])?)\}
    |[*•xX.…_-]{3,}|[*…-]|[\w-]{0,12}(?:\*{3,}|•{3,}|\.{3}|…|[xX]{6,})[\w-]{0,4}
    |(?i:[\[(](?:redacted|hidden|masked|filtered|removed|secure|sensitive|none|empty|not[ ]set)[\w :]*[\])]
    |(?:[a-z]+[_-])?(?:your|insert|enter|replace)[_ -][a-z_ -]*(?:key|token|secret|password|here|me))""",
    re.VERBOSE,
)
_SCHEME = re.compile(r"\A(?:Bearer|Basic|Digest|Token) ")
_STATE = re.compile(
    r"""(?:not[ _-]?|un|in)?(?:true|false|yes|no|on|off|ok|none|null|nil|undefined|n/a|known|empty|set|required|optional
    |missing|valid|expired|correct|denied|approved|granted|pending|rejected|accepted|revoked|active|enabled|disabled
    |present|provided|configured|found|changed|updated|rotated|verified|authori[sz]ed|declined|failed|success|needed
    |always|never|all|inherit|sent|done|completed?|reset|requested
    |redacted|hidden|masked|placeholder|weak|strong|include|omit|same-origin|bearer|basic|oauth2?|string|boolean|integer
    |(?:sha|md|hs|rs|es|aes|utf|base|ed|argon|pbkdf|x)-?\d{1,5}(?:id)?)\.?""",
    re.VERBOSE | re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"""https?://[^\s@]*|arn:aws\S+|(?:op|vault|file|env|secret)://\S+|(?:env:|vault:|os\.environ/)\S+
    |projects/[\w-]+/secrets/\S+|[A-Z][A-Z_]*_(?:KEY|TOKEN|SECRET|PASSWORD)
    |\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z-]+""",
    re.VERBOSE,
)
_PATH = re.compile(
    r"(?:~|\.\.?|[A-Z]:|\$HOME)?(?:[/\\]+[\w.@-]+){2,}/?|(?:~|\.\.?)/[\w.-]+"
    r"|[\w./-]+\.(?:pem|key|json|txt|p12|pfx|jks|crt|pub|ya?ml|env|pdf|html)"
)
_MESSAGE = re.compile(
    r"\b(?:must|should|cannot|can't|required|invalid|incorrect|expired|missing|denied|please|enter|forgot|too (?:short"
    r"|long|weak|common)|at least|(?:does|do|is|was) not|has been|successfully|your)\b",
    re.IGNORECASE,
)
_RUN = re.compile(r"[A-Za-z0-9+/]{12,}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_UNSPEAKABLE = re.compile(r"[^aeiouy]{5}|\A[^aeiouy]+\Z|q[^ul]|[jvxz][^aeiouypt]", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_HEX = re.compile(r"(?:0x)?[0-9a-f-]{16,}", re.IGNORECASE)
_MIXED = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|[A-Za-z\d][!#$%^&*+]+[A-Za-z\d]|\w@(?![\w-]+\.[a-z])")


def is_placeholder(value: str) -> bool:
    return len(value) < _READ and _PLACEHOLDER.fullmatch(_SCHEME.sub("", value)) is not None


def is_ordinary(value: str) -> bool:
    """Whether a value under a secret's name is plainly none: a placeholder, a state, a place or a message."""
    if len(value := value.strip()) >= _READ:
        return False
    if not value or is_placeholder(value) or _STATE.fullmatch(value):
        return True
    is_message = " " in value and _MESSAGE.search(value)
    return bool(is_message or _REFERENCE.fullmatch(value) or _PATH.fullmatch(value)) and not is_random(value)


def is_mixed(value: str) -> bool:
    """Whether a value is one word that has digits or signs among its letters, as most passwords have."""
    value = value[:_READ]
    return len(value) >= 6 and " " not in value and (_MIXED.search(value) is not None or is_random(value))


def is_random(value: str) -> bool:
    """Whether a value has a stretch of 12 characters that is not made of words, or is long and hexadecimal."""
    value = value[:_READ]
    if is_hex(value):
        return not value.replace("-", "").isdigit()
    runs = _RUN.findall(value.replace("_", "+").replace("-", "+"))
    return any(map(_is_random_run, runs))


def is_hex(value: str) -> bool:
    """Whether a value is hexadecimal, as digests and UUIDs are."""
    return _HEX.fullmatch(value[:_READ]) is not None


def is_word(value: str) -> bool:
    return value.isalpha() and not _UNSPEAKABLE.search(value[:_READ])


def _is_random_run(run: str) -> bool:
    pieces = re.split("[+/]", run)
    letters = sum(map(str.isalpha, run))
    if letters < 4 or max(map(len, pieces)) < 8:
        return False
    if any(len(_DIGITS.findall(piece)) >= 3 for piece in pieces):
        return True
    return letters >= 8 and sum(len(word) for word in _WORD.findall(run) if is_word(word)) < 0.55 * letters
