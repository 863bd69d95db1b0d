"""Tokens, Host and Origin."""

from base64 import b64encode

import pytest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Mount, Route

from aer.config.settings import Settings, SettingsError
from aer.web.access import Access, AccessPolicy, check_exposure, needed, needs

BOTH = {"read_token": "r", "write_token": "w"}
LISTED = {**BOTH, "allowed_hosts": "server, https://aer.example.com/"}
READER = {"authorization": "Bearer r"}


def refusal(headers, access=Access.READ, listening="127.0.0.1", **settings):
    try:
        AccessPolicy(Settings(**settings), listening).check(Headers({"host": "127.0.0.1:7070", **headers}), access)
    except HTTPException as error:
        return error
    return None


@pytest.mark.parametrize(
    ("settings", "token", "reading", "writing"),
    [
        ({}, "", None, None),
        ({}, "anything", None, None),
        (BOTH, "r", None, 403),
        (BOTH, "w", 403, None),
        (BOTH, "", 401, 401),
        (BOTH, "rr", 401, 401),
        (BOTH, "é", 401, 401),
        ({"read_token": "same", "write_token": "same\n"}, "same", None, None),
        ({"read_token": "r"}, "r", None, 403),
        ({"write_token": "w"}, "w", 403, None),
        ({"write_token": "w"}, "", 403, 401),
    ],
)
def test_each_token_gives_its_own_access_however_it_is_sent(settings, token, reading, writing):
    basic = b64encode(f"default:{token}".encode()).decode()
    for sent in (
        {"authorization": f"bearer {token}"},
        {"authorization": f"Basic {basic}"},
        {"x-clickhouse-key": token},
    ):
        found = [getattr(refusal(sent, access, **settings), "status_code", None) for access in Access]
        assert found == [None, reading, writing]


@pytest.mark.parametrize("value", ["Basic", "Basic é", "Basic a", "Basic cg==", "r", "Digest r"])
def test_a_malformed_authorization_is_no_token(value):
    assert refusal({"authorization": value}, **BOTH).status_code == 401


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "aer.example.com", "localhost.example.com"])
def test_listening_beyond_loopback_needs_a_token(host):
    with pytest.raises(SettingsError, match="AER_READ_TOKEN"):
        check_exposure(Settings(), host)
    check_exposure(Settings(write_token="w"), host)


@pytest.mark.parametrize("settings", [{"read_token": " "}, {"write_token": "sécret"}, {"allowed_hosts": "*"}])
def test_a_setting_that_could_never_match_stops_the_start(settings):
    with pytest.raises(SettingsError, match=f"AER_{next(iter(settings)).upper()}") as raised:
        check_exposure(Settings(**settings), "localhost")
    assert "sécret" not in str(raised.value)


@pytest.mark.parametrize(
    ("listening", "settings", "host", "answered"),
    [
        *(("::1", {}, host, True) for host in ("localhost", "LOCALHOST:1", "[::1]:7070", "127.0.0.2")),
        *(("::1", {}, host, False) for host in ("", "0.0.0.0", "127.0.0.1.example.com", "localhost@example.com")),
        ("127.0.0.1", BOTH, "aer.example.com", False),
        ("127.0.0.1", LISTED, "aer.example.com", True),
        ("0.0.0.0", BOTH, "any-service:7070", True),
        ("0.0.0.0", LISTED, "server:7070", True),
        ("0.0.0.0", LISTED, "192.0.2.1:7070", True),
        ("0.0.0.0", LISTED, "other.example.com", False),
    ],
)
def test_a_host_that_is_not_this_servers_is_refused(listening, settings, host, answered):
    error = refusal({"host": host, **READER}, listening=listening, **settings)
    assert error is None if answered else "AER_ALLOWED_HOSTS" in error.detail


@pytest.mark.parametrize(
    ("headers", "answered"),
    [
        ({"origin": "http://127.0.0.1:7070", "sec-fetch-site": "same-origin"}, True),
        ({"origin": "https://aer.example.com", "sec-fetch-site": "same-origin"}, True),
        ({"sec-fetch-site": "none"}, True),
        ({"origin": "http://127.0.0.1:3000"}, False),
        ({"origin": "https://aer.example.com:444"}, False),
        ({"origin": "null"}, False),
        ({"sec-fetch-site": "same-site"}, False),
        ({"sec-fetch-site": "cross-site"}, False),
    ],
)
def test_another_site_may_link_here_but_not_ask(headers, answered):
    error = refusal({**headers, **READER}, **LISTED)
    assert error is None if answered else "AER_ALLOWED_HOSTS" in error.detail
    assert refusal(headers, Access.NONE, **LISTED) is None


def test_a_route_is_protected_unless_it_says_otherwise():
    inner = [Route("/a", Response(), methods=["GET"]), needs(Access.WRITE, Route("/a", Response(), methods=["POST"]))]
    routes = Starlette(routes=[Mount("/api", routes=inner), needs(Access.NONE, Mount("/static", Response()))]).routes
    asked = [("GET", "/api/a"), ("POST", "/api/a"), ("GET", "/static/app.js"), ("GET", "/unknown")]
    found = [needed(routes, {"type": "http", "method": method, "path": path}) for method, path in asked]
    assert found == [Access.READ, Access.WRITE, Access.NONE, Access.READ]
