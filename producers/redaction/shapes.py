"""Secrets that can be told by their shape.

Every expression starts with a literal, and either consumes what it scans or cannot scan past its next start.
That keeps the time linear on hostile text.
"""

import base64
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from aer.producers.redaction.markers import Found, marker
from aer.producers.redaction.prefixes import PREFIXES
from aer.producers.redaction.values import is_mixed, is_placeholder, is_random

# A secret may follow a letter or digit only if that ends an escape: \n, \u00a0, %20, or a terminal's colour code.
_ESCAPES = (r"\\[nrtbf]", r"\\u[0-9a-fA-F]{4}", r"%[0-9a-fA-F]{2}", r"[\[;]\dm", r"[\[;]\d\dm")
_YAML_DOCUMENT = re.compile(r".+?(?:\n---|\Z)", re.DOTALL)
_DATA = re.compile(r"^( {0,20})(?:data|stringData):\r?\n(?P<entries>(?:\1 .*\n?)++)", re.MULTILINE)
_ENTRY = re.compile(r"^( {1,40})[\w.-]++: (\S.*(?:\n\1 .*)*+)", re.MULTILINE)
_LONGEST_COMMAND = 400
_COMMAND_END = re.compile(r"(?<!\\)\n|&&|[|;] ")


@dataclass(frozen=True)
class Shape:
    """One kind of secret, as a prefix and an expression for the rest.

    If `rest` has a group, only that is the secret. `inside` holds what may not come just before the prefix. `roughly`
    stands for `rest` in the prefilter, where `rest` looks around or could miss a text that JSON has escaped.
    """

    kind: str
    prefix: str
    rest: str
    confirm: Callable[[str], object] = bool
    inside: str | None = "A-Za-z0-9"
    roughly: str | None = None
    after: str = ""  # an expression that must match earlier in the same command

    @property
    def sign(self) -> tuple[str, str]:
        """A text, and an expression for what follows it, which the prefilter must find."""
        return self.prefix, f"(?-u:{self.rest})" if self.roughly is None else self.roughly

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        prefix = re.escape(self.prefix)
        starts = [f"(?<![{self.inside}]{prefix})", *(f"(?<={escape}{prefix})" for escape in _ESCAPES)]
        return re.compile(f"{prefix}(?:{'|'.join(starts) if self.inside else ''}){self.rest}", re.ASCII | re.DOTALL)

    def find(self, text: str) -> Iterator[Found]:
        for match in self._expression.finditer(text):
            before = text[max(0, match.start() - _LONGEST_COMMAND) : match.start()] if self.after else ""
            command = _COMMAND_END.split(before)[-1]
            if re.search(self.after, command) and self.confirm(match[group := match.lastindex or 0]):
                yield *match.span(group), marker(self.kind)


class _ToldByItsEnd(Shape):
    """A shape whose prefix is so common that the prefilter is quicker with `roughly` alone."""

    @property
    def sign(self) -> tuple[str, str]:
        return "", str(self.roughly)


class _Manifest(Shape):
    """A Kubernetes Secret in YAML. Every value of its data is secret, whatever its name."""

    def find(self, text: str) -> Iterator[Found]:
        for document in _YAML_DOCUMENT.finditer(text):
            if self._expression.search(text, *document.span()):
                for block in _DATA.finditer(text, *document.span()):
                    entries = _ENTRY.finditer(text, *block.span("entries"))
                    yield from ((*entry.span(2), marker(self.kind)) for entry in entries if self.confirm(entry[2]))


def _not_words(key: str) -> bool:
    """Whether a key is more than a few words joined, as sk-learn-model-selection-guide is."""
    words = re.split("[-_]", key)
    return len(words) < 3 or not all(len(word) < 16 and (word.isdigit() or _is_word(word)) for word in words)


def _is_word(text: str) -> bool:
    return text.isalpha() and text.islower()


def _is_token(value: str) -> bool:
    return (len(value) >= 20 and _not_words(value)) or any(map(str.isdigit, value))


def _is_login(value: str) -> bool:
    try:
        login = base64.b64decode(value + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_filled(value: str) -> bool:
    return not is_placeholder(value)


def _is_random_in_both_cases(value: str) -> bool:
    return is_random(value) and not (value.islower() or value.isupper())


def _has_long_random_part(value: str) -> bool:
    """Whether a value has a long random part. secret-manager-7d9f8b6c5d-x2k4p is only a pod."""
    return _is_random_in_both_cases(value) or any(
        len(part) >= 20 and is_random(part) for part in re.split("[-_]", value)
    )


def _holds_private_key(value: str) -> bool:
    return b"PRIVATE KEY" in base64.b64decode(value[:60])


def _is_random_in_url(value: str) -> bool:
    return is_random(unquote(unquote(value)))  # twice, for a URL in a URL


def _is_piped_secret(value: str) -> bool:
    """Whether what is piped to a command is a password. chpasswd takes it after a user's name and a colon."""
    return _is_filled(value) and not re.fullmatch(r"[^:]+:\$[A-Za-z_]+", value)


def _prefixed(kind: str, prefix: str, alphabet: str, shortest: int) -> Shape:
    inside = "A-Za-z0-9+/" if prefix.isalnum() else "A-Za-z0-9"  # any letters turn up in a long stretch of Base64
    rest = rf"[{alphabet}]{{{shortest},}}(?<!\.)"
    return Shape(
        kind,
        prefix,
        rest,
        lambda key: is_mixed(key.removeprefix(prefix)),
        inside,
        f"(?-u:[{alphabet}]{{5}})" if len(prefix) < 5 else "",
    )


_KEYS = (
    Shape("api-key", "sk-", r"[\w-]{17,}", _not_words),  # OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse
    *(_prefixed(*row) for row in PREFIXES),
    Shape("aws", "AKIA", r"[A-Z0-9]{16}(?![A-Z0-9])", roughly="[A-Z0-9]{12}"),
    Shape("aws", "ASIA", r"[A-Z0-9]{16}(?![A-Z0-9])", roughly="[A-Z0-9]{12}"),
    Shape("github", "gh", r"[pousr]_(?:[0-9]{1,12}_eyJ[\w.-]+|[A-Za-z0-9]{20,})"),
    Shape("github", "github_pat_", r"\w{20,}"),
    Shape("slack", "xox", r"[a-z]-[A-Za-z0-9-]{15,}"),
    Shape("slack", "xapp-", r"\d-[A-Za-z0-9-]{15,}"),
    Shape("google", "AIza", r"[\w-]{30,}"),
    Shape("stripe", "sk_", r"(?:live|test|prod)_[A-Za-z0-9]{12,}"),
    Shape("stripe", "rk_", r"(?:live|test|prod)_[A-Za-z0-9]{12,}"),
    Shape("jwt", "eyJ", r"[\w-]{10,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?", inside=r"\w-"),
    Shape("api-key", "pat", r"[A-Za-z0-9]{14}\.[0-9a-f]{64}", roughly=r"[A-Za-z0-9]+\.[0-9a-f]{4}"),  # Airtable
    Shape("api-key", "SK", r"[0-9a-f]{32}\b", roughly="[0-9a-f]{12}"),  # Twilio
    Shape("api-key", "key", r"[_-][0-9a-f]{28,}", inside=r"\w-", roughly="[_-][0-9a-f]{12}"),  # Mailgun and others
    Shape("api-key", ":AA", r"(?<=\d{8}:AA)[\w-]{32,}", inside=None, roughly="[A-Za-z0-9_-]{12}"),  # Telegram
    Shape("api-key", "Q~", r"(?<=\dQ~)[\w.~-]{31,}", inside=None, roughly=""),  # Microsoft Entra
    Shape("api-key", ".atlasv1.", r"[\w=-]{40,}", inside=None, roughly=""),  # Terraform
    # Many providers say in a key that it is one, as in acme_sk_... and acme_token_...
    *(
        Shape("api-key", word, r"[_-][\w-]{20,}", confirm, roughly="[_-][a-z_-]*[A-Z0-9][A-Za-z0-9_-]{3}")
        for words, confirm in (
            ("sk pat secret", _has_long_random_part),
            ("key token api live test", _is_random_in_both_cases),
        )
        for word in words.split()
    ),
)
_WEBHOOKS = (
    Shape("slack", "hooks.slack.com/", r"[a-z]{1,20}/([\w/]{20,})", roughly=""),
    *(
        Shape("webhook", address, r"([\w/@-]{20,})", is_random, inside=None, roughly="")
        for address in (".com/api/webhooks/", ".office.com/webhookb2/", "hooks.zapier.com/hooks/catch/")
    ),
)
_PASSWORD_HASH = Shape(
    "password-hash",
    "$",
    r"(?:2[abxy]|[15689y]|apr1|argon2i?d?|scrypt|pbkdf2[\w-]{0,8})\$[\w./+=,$-]{20,}",
    is_random,
    roughly=r"(?:2[abxy]|[15689y]|apr1|argon2i?d?|scrypt|pbkdf2[a-z0-9_-]*)\$",
)
_BEARERS = [Shape("bearer", word, r" ++([\w.~+/-]{7,}[\w+/]=*)", _is_token) for word in ("Bearer", "bearer", "BEARER")]
_BASIC = Shape("basic", "Basic ", r"([A-Za-z0-9+/]{8,}=*)", _is_login)
_SIGNATURE = "(?i:(?:x-[a-z]{1,10}-)?signature|sig|hmac)"
_ANY_SIGNATURE = "(?i:(?:(?:x-)?[a-z]{1,10}[_-])?signature|sig|hmac)"  # a method and an email have one too
_PARAMETERS = (
    (f"{_SIGNATURE}=", r"[\w%+/=~.-]{8,}", is_mixed),
    (f"{_ANY_SIGNATURE}=", r"[\w%+/=~.-]{12,}", _is_random_in_url),
    ("(?i:key)=", r"[A-Za-z0-9]{12,}+(?![\w%/.-])", is_mixed),
    ("(?i:key|code|ticket|appid|sid)=", r"[\w%+/=~.-]{16,}", is_random),
)
_NESTED_VALUE = r"(?:(?!%2[0236])[\w%~.-]){12,}"  # up to a space, a quote, # or &
_URLS = (
    Shape(
        "url-password",
        "://",
        r"""[^\s/:"\\\[]*+:(?!\d+[/?#,'])((?:[^\s:"\\]|:(?!//))+)@""",
        _is_filled,
        inside=None,
        roughly=r"[^ \n/]*:[^ \n]*@",
    ),
    Shape("url-password", "://", r"([\w-]{16,}+):?@", is_random, inside=None, roughly="[A-Za-z0-9_-]+:?@"),
    Shape("url-password", "jdbc:oracle:", r"\w{1,9}:\w{1,60}/([^\s@]{1,100})@", _is_filled, roughly=""),
    *(
        Shape("url-signature", sign, f"{name}({value})", confirm, None, name)
        for name, value, confirm in _PARAMETERS
        for sign in ("?", "&", "&amp;", r"\u0026")
    ),
    *(  # in a URL that is another's parameter
        Shape("url-signature", sign, f"{_ANY_SIGNATURE}%3D({_NESTED_VALUE})", _is_random_in_url, None, _ANY_SIGNATURE)
        for sign in ("%3F", "%26")
    ),
    *(
        Shape("api-key", address, r"([\w-]{20,})", is_random, inside=None, roughly="")
        for address in (".infura.io/v3/", ".alchemy.com/v2/")
    ),
)
_GO_ADDRESS = _ToldByItsEnd("url-password", ":", r"""([^\s:"']{1,100}?)@tcp\(""", _is_filled, None, r"@tcp\(")
_QUOTE = r"""(?:\\?["'])?"""
_ARGUMENT = r"""(?!\d+:\d|(?:ort|assword)\b)([^\s"'\\-][^\s"'\\]*+)"""
_READS_A_PASSWORD = r"--password-stdin|--with-token|sudo -S|chpasswd"
_COMMANDS = (
    _ToldByItsEnd(
        "password",
        "echo ",
        rf"""(?:-n )?{_QUOTE}([^\s"'\\|]{{1,200}}+){_QUOTE} ?\|[^|;&\n]{{0,200}}?(?:{_READS_A_PASSWORD})""",
        _is_piped_secret,
        roughly=_READS_A_PASSWORD,
    ),
    # A line of .pgpass. Line 5432 in a compiler's or grep's output, and an IPv6 address, go on with numbers.
    Shape("password", ":5432:", r"[A-Za-z_*][\w-]{0,62}:[A-Za-z_*][\w.@-]{0,62}:(\S++)", _is_filled, None, ""),
    *(
        Shape(
            "basic",
            flag,
            rf"""{_QUOTE}[^\s:"'\\]{{1,100}}+:(?!\d+\b)([^\s"'\\]++)""",
            _is_filled,
            roughly=r"[^ \n]*:",
            after="curl",
        )
        for flag in ("-u ", "-u", "--user ", "--user=")
    ),
    *(
        Shape("password", flag, _QUOTE + _ARGUMENT, _is_filled, inside=None, roughly=r"[^ \n]", after=command)
        for flag, command in (
            (" -p", r"\b(?:mysql\w*|mariadb[\w-]*|sshpass|7z) ?"),
            (
                " -p ",
                r"\bsshpass\Z|\b(?:docker|podman|helm|az|oc|cf) (?:registry )?login\b|\bmongo(?:sh|dump|restore)?\b",
            ),
            (" -P ", r"\b(?:sqlcmd|bcp|ipmitool|mosquitto_\w+)\b"),
            (" -a ", r"\bredis-cli\b"),
            (" -w ", r"\bldap\w+\b"),
        )
    ),
    *(
        Shape("password", words, r"""\\?["']([^"'\\\n]{1,200})""", _is_filled, None, "")
        for words in ("IDENTIFIED BY ", "identified by ", "_password BY ", "ConvertTo-SecureString ")
    ),
    *(
        Shape("password", call, r"""[^,()\n]{1,80}, ?\\?["']([^"'\\\n]{1,200})\\?["']\)""", _is_filled, None, "")
        for call in ("auth=(", "BasicAuth(", "DigestAuth(", ".login(", "NetworkCredential(")
    ),
)
_PRIVATE_KEYS = (
    Shape(
        "private-key",
        "-----BEGIN ",
        r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:(?>.*?-----)END [A-Z0-9 ]{0,50}-----"
        # A key that was cut short has no END line.
        r"|(?:(?:\s|\\{1,8}[nr]){0,40}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+)){1,1000})",
        inside=None,
        roughly="",
    ),
    Shape("private-key", "LS0tLS1CRUdJTi", r"[A-Za-z0-9+/]{46,}=*", _holds_private_key, roughly=""),  # in Base64
    Shape("private-key", "Private-Lines: ", r"\d{1,4}((?:\s{1,9}[A-Za-z0-9+/=]{16,}){1,1000})", roughly=""),  # PuTTY
    Shape("private-key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{50,}", roughly=""),
)
_KUBERNETES = _Manifest("field", "kind: Secret", r"\b", _is_filled, roughly="")
SHAPES = (
    *_KEYS,
    *_WEBHOOKS,
    _PASSWORD_HASH,
    *_BEARERS,
    _BASIC,
    *_URLS,
    _GO_ADDRESS,
    *_COMMANDS,
    *_PRIVATE_KEYS,
    _KUBERNETES,
)
