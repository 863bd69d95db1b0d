from aer.sinks.webhooks import Backlog
from tests.sinks.webhooks.delivery import DAY, START, alert, drift, ids, resolved, types


def test_a_storm_is_one_alert_at_once_and_one_group_when_the_cooldown_ends(delivery):
    route = delivery()
    assert ids(route.send(*map(alert, range(1_000)))) == ["0"]
    assert route.outbox.backlog() == Backlog(waiting=0, cooling_down=999, given_up=0, last_error=None)
    assert route.send(after=299) == []
    [group] = route.send(after=1)
    assert (group.json["type"], group.json["data"]["count"]) == ("alert.grouped", 999)
    assert ids([group]) == ["1", "2", "3", "4", "5"]


def test_a_storm_costs_a_message_a_cooldown_until_one_is_quiet(delivery):
    route = delivery(cooldown="1m")
    route.send(alert(1), alert(2))
    assert ids(route.send(alert(3), after=60)) == ["2"]
    assert ids(route.send(after=60)) == ["3"]
    assert types(route.send(alert(4), after=60)) == ["alert.raised"]


def test_agents_and_rules_cool_down_apart(delivery):
    assert ids(delivery().send(alert(1), alert(2, agent="b"), alert(3, rule="stall"), alert(4))) == ["1", "2", "3"]


def test_a_group_shows_its_most_severe_alert(delivery):
    route = delivery()
    route.send(*map(alert, range(10)), alert("worst", severity="critical"), alert("last"))
    [group] = route.send(after=300)
    assert (group.json["data"]["severity"], ids([group])) == ("critical", ["1", "2", "3", "4", "worst"])


def test_a_group_survives_a_restart_and_does_not_hold_back_a_later_alert(delivery):
    delivery().send(alert(1), alert(2))
    assert types(delivery().send(alert(3), after=3_600)) == ["alert.grouped", "alert.raised"]


def test_every_fleet_firing_and_resolution_is_its_own_message(delivery, clock):
    route, first, second = delivery(), drift("d1"), drift("d2")
    sent = route.send(first) + route.send(resolved(first, clock())) + route.send(resolved(second, clock()), second)
    assert types(sent) == ["alert.raised", "alert.resolved"] * 2
    assert ids(sent) == ["d1", "d1", "d2", "d2"]


def test_a_resolution_waits_for_a_firing_that_is_being_retried(delivery, receiver, clock):
    route = delivery()
    receiver.script.append(503)
    route.send(drift())
    assert ids(route.send(resolved(drift(), clock()), alert("other"), after=0.6)) == ["other"]
    assert types(route.send(after=1)) == ["alert.raised", "alert.resolved"]


def test_a_firing_that_comes_after_its_resolution_is_not_sent(delivery, clock):
    route = delivery()
    assert types(route.send(resolved(drift(), clock())) + route.send(drift())) == ["alert.resolved"]


def test_a_resolution_is_as_old_as_its_resolved_at(delivery):
    route = delivery()
    route.send(drift())
    assert types(route.send(resolved(drift(), START + 9 * DAY * 10**6), after=9 * DAY)) == ["alert.resolved"]
