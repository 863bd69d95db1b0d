import pytest
from pydantic import TypeAdapter, ValidationError

from aer.schemas.fields import explain
from aer.sinks.webhooks import Outbox, Route, Routes
from tests.sinks.webhooks.delivery import SECRET, alert, ids

URL = "http://127.0.0.1/hush"


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({}, "exactly one of url and url_env"),
        ({"url": URL, "url_env": "HOOK"}, "exactly one of url and url_env"),
        ({"url": "ftp://127.0.0.1/hush"}, "http:// or https://"),
        ({"url": "http://127.0.0.1:99999/hush"}, "http:// or https://"),
        ({"url": "http:///hush"}, "http:// or https://"),
        ({"url_env": URL}, "name of an environment variable"),
        ({"url": URL, "secret": "hush"}, "whsec_ followed by"),
        ({"url": URL, "secret": "whsec_hush"}, "24 to 64 bytes"),
        ({"url": URL, "secret": SECRET, "secret_env": "KEY"}, "not both"),
        ({"url": URL, "format": "teams"}, "'json', 'slack' or 'alertmanager'"),
        ({"url": URL, "headers": {"X-Key": "hush\r\nX-More: 1"}}, "on one line"),
        ({"url": URL, "headers": {"Webhook-Id": "hush"}}, "aer sets this header"),
        ({"url": URL, "rules": []}, "would match no alert"),
        ({"url": URL, "cooldown": "2d"}, "at most 1d"),
        ({"url": URL, "name": URL}, "1 to 100 letters"),
        ({"url": URL, "token": "hush"}, "token: Extra inputs"),
    ],
)
def test_a_bad_route_is_explained_without_its_secrets(table, complaint):
    with pytest.raises(ValidationError) as caught:
        Route(**table)
    assert complaint in explain(caught.value)
    assert "hush" not in f"{caught.value} {caught.value!r}"


def test_secrets_stay_out_of_repr_and_dumps():
    route = Route(url=URL, secret=SECRET, headers={"Authorization": "Bearer hush"})
    shown = f"{route} {route!r} {route.model_dump()} {route.model_dump_json()} {route.destination()!r}"
    assert "hush" not in shown
    assert SECRET not in shown


def test_the_default_name_outlasts_a_change_of_filters():
    assert Route(url=URL).name == Route(url=URL, min_severity="critical", cooldown="1h").name
    assert Route(url=URL).name != Route(url=URL + "2").name


def test_names_are_unique(tmp_path):
    with pytest.raises(ValidationError, match="2 routes are named json-"):
        TypeAdapter(Routes).validate_python([{"url": URL}, {"url": URL}])
    with pytest.raises(ValueError, match="2 routes are named a"):
        Outbox(tmp_path / "outbox", [Route(name="a", url=URL), Route(name="a", url_env="HOOK")])


def test_variables_are_read_when_sending_starts(delivery, receiver, monkeypatch):
    settings = {"url": None, "url_env": "HOOK", "secret_env": "KEY", "headers_env": {"Authorization": "TOKEN"}}
    monkeypatch.delenv("HOOK", raising=False)
    with pytest.raises(ValueError, match="HOOK is not set"):
        Route(**settings).destination()
    for name, value in {"HOOK": receiver.url + "\n", "KEY": SECRET, "TOKEN": "Bearer t"}.items():
        monkeypatch.setenv(name, value)
    [request] = delivery(**settings).send(alert())
    assert request.headers["authorization"] == "Bearer t"
    assert request.headers["webhook-signature"].startswith("v1,")


def test_a_user_and_password_in_the_url_are_sent_as_basic_authentication(delivery, receiver):
    [request] = delivery(url=receiver.url.replace("//", "//me:p%40ss@") + "?k=v").send(alert())
    assert (request.path, request.headers["authorization"]) == ("/hook?k=v", "Basic bWU6cEBzcw==")


def test_an_alert_must_pass_every_filter(delivery):
    route = delivery(min_severity="warning", rules=["tool_loop"], agents=["rca"], cooldown=0)
    alerts = [alert(1, severity="info"), alert(2, rule="stall"), alert(3, agent="b"), alert(4)]
    assert ids(route.send(*alerts, alert(5, severity="critical"))) == ["4", "5"]
