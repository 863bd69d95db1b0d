"""A route: one [[routes]] table of aer.toml, which says where alerts go and which of them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr, field_validator, model_validator
from urllib3.util import Url

from aer.producers.transport.http_client import http_url
from aer.schemas.fields import Name, Seconds
from aer.schemas.monitoring import Alert, Severity
from aer.sinks.webhooks.messages import rank
from aer.sinks.webhooks.signing import signing_key

Format = Literal["json", "slack", "alertmanager"]
_OWN_HEADERS = {"content-length", "content-type", "transfer-encoding"}
_Parsed = TypeVar("_Parsed")


def _address(url: str) -> Url:
    if (parts := http_url(url)) and not re.search(r"\s", url):
        return parts
    raise ValueError("expected an http:// or https:// URL with a host and no spaces")


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]*", value):
        raise ValueError("a header's value must be printable ASCII on one line")
    return value


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError("expected a header's name, such as Authorization")
    if name.lower() in _OWN_HEADERS or name.lower().startswith("webhook-"):
        raise ValueError("aer sets this header itself; remove it")
    return name.lower()


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name.startswith("whsec_"):
        raise ValueError("expected the name of an environment variable, such as ONCALL_WEBHOOK, and not its value")
    return name


def _parses(parse: Callable[[str], object]) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        parse(secret.get_secret_value())
        return secret

    return AfterValidator(check)


def _read(variable: str, parse: Callable[[str], _Parsed]) -> _Parsed:
    if not (value := os.environ.get(variable, "").strip()):
        raise ValueError(f"the variable {variable} is not set")
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f"the variable {variable} is unusable: {error}") from None


_Variable = Annotated[str, AfterValidator(_variable_name)]
_Header = Annotated[str, AfterValidator(_header_name)]


@dataclass(frozen=True, repr=False)
class Destination:
    """A route's secrets in the clear."""

    url: Url
    key: bytes | None
    headers: dict[str, str]


class Route(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)

    name: str = ""
    url: Annotated[SecretStr, _parses(_address)] | None = None
    url_env: _Variable | None = None
    format: Format = "json"
    secret: Annotated[SecretStr, _parses(signing_key)] | None = None
    secret_env: _Variable | None = None
    headers: dict[_Header, Annotated[SecretStr, _parses(_header_value)]] = {}
    headers_env: dict[_Header, _Variable] = {}
    min_severity: Severity = "info"
    rules: tuple[Name, ...] | None = None
    agents: tuple[Name, ...] | None = None
    cooldown: Seconds = 300

    @field_validator("name")
    @classmethod
    def _fit_for_logs(cls, name: str) -> str:
        if not re.fullmatch(r"[\w .#-]{1,100}", name):
            raise ValueError("expected 1 to 100 letters, digits, spaces or any of _ . # -")
        return name

    @field_validator("rules", "agents")
    @classmethod
    def _not_empty(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names == ():
            raise ValueError("an empty list would match no alert; leave it out to match all")
        return names

    @field_validator("cooldown")
    @classmethod
    def _at_most_a_day(cls, seconds: float) -> float:
        if seconds > 86_400:
            raise ValueError("expected at most 1d")
        return seconds

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give exactly one of url and url_env")
        if self.secret is not None and self.secret_env is not None:
            raise ValueError("give secret or secret_env, not both")
        if not self.name:
            # Filters are left out, so that editing them does not strand what is waiting under the name.
            where = self.url.get_secret_value() if self.url else str(self.url_env)
            object.__setattr__(self, "name", f"{self.format}-{hashlib.sha256(where.encode()).hexdigest()[:8]}")
        return self

    def wants(self, alert: Alert) -> bool:
        return (
            rank(alert.severity) >= rank(self.min_severity)
            and (self.rules is None or alert.rule in self.rules)
            and (self.agents is None or alert.agent in self.agents)
        )

    def destination(self) -> Destination:
        """Reads the variables. Raises ValueError, naming the one that is missing or unusable."""
        url = _address(self.url.get_secret_value()) if self.url else _read(str(self.url_env), _address)
        if self.format == "alertmanager" and url.path in (None, "", "/"):
            url = url._replace(path="/api/v2/alerts")
        key = signing_key(self.secret.get_secret_value()) if self.secret else None
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        headers |= {name: _read(variable, _header_value) for name, variable in self.headers_env.items()}
        return Destination(url, _read(self.secret_env, signing_key) if self.secret_env else key, headers)


def distinct(routes: Sequence[Route]) -> tuple[Route, ...]:
    for name, count in Counter(route.name for route in routes).items():
        if count > 1:
            raise ValueError(f"{count} routes are named {name}; give each its own name")
    return tuple(routes)


Routes = Annotated[tuple[Route, ...], AfterValidator(distinct)]
"""The type of the `routes` setting: routes with distinct names."""
