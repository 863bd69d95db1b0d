import json
import re
import shlex
import time
import tomllib
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from aer.sinks.webhooks import Routes
from aer.sinks.webhooks.signing import signing_key, webhook_headers
from tests.sinks.webhooks.delivery import DAY, SECRET, START, alert, drift, resolved

MANUAL = Path(__file__).parents[3] / "docs/reference/webhooks.md"


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)


def test_the_signature_matches_the_standard_webhooks_test_vector():
    headers = webhook_headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}', signing_key(SECRET))
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_the_manuals_verifier_accepts_only_a_fresh_unaltered_request(delivery, monkeypatch):
    names = {}
    exec(examples("python")[0], names)
    [request] = delivery(secret=SECRET).send(alert(message="naïve"))
    monkeypatch.setattr(time, "time", lambda: START / 10**6)
    assert names["verify"](SECRET, request.headers, request.body)
    assert not names["verify"](SECRET, request.headers, request.body + b" ")
    assert not names["verify"](SECRET, {}, request.body)
    monkeypatch.setattr(time, "time", lambda: START / 10**6 + 301)
    assert not names["verify"](SECRET, request.headers, request.body)


def test_the_manuals_routes_are_valid():
    routes = TypeAdapter(Routes).validate_python(tomllib.loads(examples("toml")[0])["routes"])
    assert [route.format for route in routes] == ["slack", "json", "alertmanager"]


@pytest.mark.parametrize(("index", "format"), list(enumerate(["json", "slack", "alertmanager"])))
def test_the_manuals_payloads_are_what_is_sent(delivery, index, format):
    [request] = delivery(format=format).send(alert(investigation_id="INC-7", model="m1", step_ids=["step_003"]))
    assert request.json == json.loads(examples("json")[index])


@pytest.mark.parametrize(("run_id", "words"), [("it's $(a) run", ["it's $(a) run"]), ("--help", ["--", "--help"])])
def test_the_command_is_safe_to_paste(delivery, run_id, words):
    [request] = delivery().send(alert(run_id=run_id))
    assert shlex.split(request.json["data"]["alerts"][0]["command"]) == ["aer", "show", *words]


def test_slack_gets_users_text_as_text_within_its_limits(delivery):
    route = delivery(format="slack")
    texts = ["<!channel> *now* <@U1>", "x" + "&" * 2_000, "", "a", "b", "c", "d"]
    route.send(alert("first", agent="<!here>"), *(alert(n, agent="<!here>", message=t) for n, t in enumerate(texts)))
    [group] = route.send(after=300)
    sections = [block["text"] for block in group.json["blocks"]]
    assert not re.search(rb"[<>]|&(?!amp;|lt;|gt;)", group.body)
    assert group.json["mrkdwn"] is False
    assert all(text["type"] == "plain_text" and 0 < len(text["text"]) <= 3_000 for text in sections)
    assert sections[0]["text"] == "[warning] 7 more tool_loop alerts from &lt;!here&gt;"
    assert sections[-1]["text"] == "And 2 more. Next: aer alerts"


def test_alertmanager_hears_a_fleet_alert_every_minute_until_it_resolves(delivery, clock):
    route = delivery(format="alertmanager")
    [firing] = route.send(drift())[0].json
    assert route.outbox.backlog().waiting == 0
    assert route.send(after=59) == []
    [repeat] = delivery(format="alertmanager").send(after=2 * DAY - 59)[0].json
    assert (repeat["labels"], repeat["endsAt"]) == (firing["labels"], "2026-01-04T00:00:00.000000Z")
    ending = route.send(resolved(drift(), clock()))
    for _ in range(10):
        ending += route.send(after=60)
    assert [(request.json[0]["labels"], request.json[0]["endsAt"]) for request in ending] == [
        (firing["labels"], "2026-01-03T00:00:00.000000Z")
    ] * 5


def test_a_firing_that_resolved_while_it_waited_is_not_repeated(delivery, clock):
    route = delivery(format="alertmanager")
    assert len(route.send(drift(), resolved(drift(), clock()))) == 2
    [repeat] = route.send(after=60)
    assert repeat.json[0]["annotations"]["summary"] == "[resolved] drift in rca"


def test_repeats_end_with_a_silent_resolution_or_after_thirty_days(delivery, clock, caplog):
    route = delivery(format="alertmanager")
    route.send(drift("d1"), drift("d2"))
    [repeat] = route.send(resolved(drift("d1"), clock(), silent=True), after=60)
    assert repeat.json[0]["labels"]["alert_id"] == "d2"
    assert route.send(after=30 * DAY) == []
    assert "stops repeating alert 'd2'" in caplog.text


def test_alertmanager_gets_a_group_as_one_alert_at_its_api_path(delivery, receiver):
    route = delivery(format="alertmanager", url=receiver.url.removesuffix("/hook"))
    [first], [group] = route.send(*map(alert, range(4))), route.send(after=300)
    assert (group.path, group.json[0]["annotations"]["count"]) == ("/api/v2/alerts", "3")
    assert group.json[0]["labels"] != first.json[0]["labels"]
    assert route.send(after=3_600) == []
