from pathlib import Path

import pytest

import aer
from aer.config.settings import SettingsError, load_settings


def test_arguments_beat_variables_which_beat_the_file(monkeypatch):
    Path("aer.toml").write_bytes(b'\xef\xbb\xbfkafka = "file:1"\r\ntopic_prefix = "file"\r\nabandon_after = "2h"\r\n')
    monkeypatch.setenv("AER_KAFKA", "variable:1")
    monkeypatch.setenv("AER_TOPIC_PREFIX", "variable")
    settings = load_settings({"kafka": "argument:1"})
    assert (settings.kafka, settings.topic_prefix, settings.abandon_after) == ("argument:1", "variable", 7_200)
    assert load_settings({"kafka": ""}).cluster is None


def test_kafka_security_options_reach_the_clients_and_stay_out_of_repr(monkeypatch):
    Path("aer.toml").write_text('kafka = "b:1"\n[kafka_options]\nsasl.username = "svc"\n"linger.ms" = 9\n')
    monkeypatch.setenv("AER_KAFKA_SASL_PASSWORD", "hunter2")
    settings = load_settings()
    assert settings.cluster.options == {"sasl.username": "svc", "linger.ms": "9", "sasl.password": "hunter2"}
    assert "hunter2" not in repr(settings) + repr(settings.cluster)


def test_each_destination_has_its_own_spool_with_no_password_in_its_name():
    choices = [{}, {"kafka": "a:1,b:1"}, {"kafka": "c:1"}, {"clickhouse": "http://u:hunter2@h:8123"}]
    spools = [load_settings(choice).spool for choice in choices]
    assert len(set(spools)) == 4
    assert load_settings({"kafka": "b:1, a:1"}).spool == spools[1]
    assert "hunter2" not in str(spools)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kafak = "b:1"', "kafak in aer.toml: there is no such setting; did you mean kafka"),
        ('abandon_after = "soon"', "abandon_after in aer.toml: .*30m"),
        ('clickhouse = "localhost:9000"', "HTTP address"),
        ("kafka = ", "aer.toml is not a readable UTF-8 TOML file"),
    ],
)
def test_a_bad_setting_is_named_with_its_source(text, message):
    Path("aer.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_the_sdk_passes_over_a_bad_setting_and_keeps_recording(home, monkeypatch, caplog):
    monkeypatch.setenv("AER_PARTITIONS", "many")
    aer.start_investigation(agent="rca").close()
    assert "a setting was ignored: AER_PARTITIONS" in caplog.text
    assert len(list((home / "spool" / "local").glob("*.seg"))) == 1
