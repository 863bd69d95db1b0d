"""Who may ask: tokens, and the Host and Origin of a request.

A route needs read access unless it is passed through `needs`.
"""

import hashlib
import hmac
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from ipaddress import ip_address
from typing import TypeVar

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Match
from starlette.types import Scope

from aer.config.settings import Settings, SettingsError

R = TypeVar("R", bound=BaseRoute)

_AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::(?P<port>[0-9]{1,5}))?")


class Access(Enum):
    NONE = "none"  # for what holds nothing of the record
    READ = "read"
    WRITE = "write"


def needs(access: Access, route: R) -> R:
    """Declares what a route needs. On a mount, it holds for each route inside that declares nothing."""
    vars(route)["access"] = access
    return route


def needed(routes: Iterable[BaseRoute], scope: Scope, default: Access = Access.READ) -> Access:
    """What the route that will take this request needs. Like the router, it prefers one that has the method."""
    matches = [(route, *route.matches(scope)) for route in routes]
    for wanted in (Match.FULL, Match.PARTIAL):
        for route, match, inner in matches:
            if match is wanted:
                return needed(getattr(route, "routes", ()), {**scope, **inner}, getattr(route, "access", default))
    return default


def check_exposure(settings: Settings, host: str) -> None:
    """Raises `SettingsError` if listening on `host` would open the record to other machines."""
    AccessPolicy(settings, host)


class AccessPolicy:
    def __init__(self, settings: Settings, host: str) -> None:
        tokens = {Access.READ: settings.read_token, Access.WRITE: settings.write_token}
        self._tokens = {access: _expected(access, token) for access, token in tokens.items() if token}
        self._listed = {_authority(entry) for entry in settings.allowed_hosts}
        self._names = {host.lower(), *(name for entry in self._listed if (name := _host_name(entry)))}
        self._exposed = not _is_loopback(host)
        if self._exposed and not self._tokens:
            raise SettingsError(
                f"listening on {host or 'every address'} would open the record to other machines. "
                "Set AER_READ_TOKEN, AER_WRITE_TOKEN or both, or leave out --host."
            )

    def check(self, headers: Headers, access: Access) -> None:
        """Raises `HTTPException` unless a request with these headers has `access`."""
        self._check_host(headers.get("host", ""))
        if access is not Access.NONE:  # a link from another site must open the web app
            self._check_site(headers)
            if self._tokens:
                self._check_token(headers, access)

    def _check_host(self, host: str) -> None:
        """Refuses a Host header that is not this server's.

        A page can point its own name at this machine, but cannot change the name that its browser sends.
        """
        name = _host_name(host.lower())
        if name is not None and (name in self._names or _is_loopback(name)):
            return
        if name is not None and self._exposed and (not self._listed or _is_address(name)):
            return  # a token is needed here, and such a page has none
        raise HTTPException(
            403, f"this server does not answer to the name {host[:255]!r}. Add it to AER_ALLOWED_HOSTS."
        )

    def _check_site(self, headers: Headers) -> None:
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] not in {headers["host"].lower(), *self._listed}:
            advice = "If that is this server, behind a proxy, add it to AER_ALLOWED_HOSTS."
            raise HTTPException(403, f"requests from pages at {origin[:255]!r} are refused. {advice}")
        if site not in (None, "same-origin", "none"):
            advice = "Serve the page from this server's own address, or from a proxy's that is in AER_ALLOWED_HOSTS."
            raise HTTPException(403, f"requests made by another site are refused. {advice}")

    def _check_token(self, headers: Headers, access: Access) -> None:
        offered = [hashlib.sha256(token).digest() for token in _offered(headers)]
        held = {kind for kind, token in self._tokens.items() for each in offered if hmac.compare_digest(each, token)}
        if access in held:
            return
        variable = f"AER_{access.name}_TOKEN"
        if access not in self._tokens:
            raise HTTPException(403, f"no one may {access.value} here, because the server has no {variable}.")
        if held:
            raise HTTPException(403, f"this token may not {access.value}. Send the server's {variable}.")
        problem = "the token is wrong" if offered else "a token is needed"
        advice = f"Send the server's {variable} as a Bearer token, as Basic's password or in X-ClickHouse-Key."
        raise HTTPException(401, f"{problem}. {advice}", {"WWW-Authenticate": 'Bearer realm="aer"'})


def _expected(access: Access, token: str) -> bytes:
    """A token's digest, so that comparing takes no longer for a token of the right length."""
    if not re.fullmatch(r"[!-~]+", token.strip()):  # stripped, since a token read from a file ends in a newline
        raise SettingsError(f"AER_{access.name}_TOKEN goes in a header, so it must be ASCII with no spaces.")
    return hashlib.sha256(token.strip().encode()).digest()


def _offered(headers: Headers) -> Iterator[bytes]:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield value.strip().encode("latin-1")
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            if password := b64decode(value).partition(b":")[2]:
                yield password
    if key := headers.get("x-clickhouse-key"):
        yield key.encode("latin-1")


def _authority(entry: str) -> str:
    authority = entry.lower().rpartition("://")[2].rstrip("/")
    if _host_name(authority) is None:
        raise SettingsError(f"AER_ALLOWED_HOSTS has {entry!r}. Give whole names, such as aer.example.com or aer:7070.")
    return authority


def _host_name(authority: str) -> str | None:
    found = _AUTHORITY.fullmatch(authority)
    return found["v6"] or found["name"] if found else None


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        ip_address(name)
        return True
    return False


def _is_loopback(name: str) -> bool:
    return ip_address(name).is_loopback if _is_address(name) else name.lower() == "localhost"
