"""What can be checked of the deployment files without a Docker engine."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.services.clickhouse import IMAGE

ROOT = Path(__file__).resolve().parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
OURS = ["processors", "sink", "server"]
SETTINGS = "./deploy:/etc/aer:ro"


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose is not installed")


@pytest.fixture(scope="module")
def environments():
    """Each service's variables, as Compose works them out."""
    ambient = {name: value for name, value in os.environ.items() if not name.startswith("AER_")}
    environment = ambient | {"AER_CLICKHOUSE_PASSWORD": "chosen", "AER_WRITE_TOKEN": "mine"}
    done = subprocess.run([*compose_command(), "config"], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name: service["environment"] for name, service in yaml.safe_load(done.stdout)["services"].items()}


def test_compose_accepts_the_file_and_gives_both_sides_the_password(environments):
    url, server = urlsplit(environments["sink"]["AER_CLICKHOUSE"]), environments["clickhouse"]
    assert (url.hostname, url.username, url.password) == ("clickhouse", server["CLICKHOUSE_USER"], "chosen")
    assert server["CLICKHOUSE_PASSWORD"] == "chosen"


def test_the_server_alone_has_tokens_and_answers_to_its_own_name(environments):
    access = {"AER_READ_TOKEN": "local-read", "AER_WRITE_TOKEN": "mine", "AER_ALLOWED_HOSTS": "server"}
    assert environments["server"] == environments["sink"] | access
    assert not access.keys() & {*environments["sink"], *environments["processors"]}


def test_ports_are_published_on_loopback_only():
    published = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert sorted(published) == [f"127.0.0.1:{port}:{port}" for port in (7070, 8123, 9092)]


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_checked_restarted_and_waits_for_healthy_dependencies(name):
    service = SERVICES[name]
    assert service["healthcheck"]["test"]
    assert service["restart"] == "unless-stopped"
    assert bool(service.get("depends_on")) == (name in OURS)
    assert all(need == {"condition": "service_healthy"} for need in service.get("depends_on", {}).values())


def test_data_is_written_to_named_volumes():
    assert SERVICES["kafka"]["volumes"] == [f"kafka:{SERVICES['kafka']['environment']['KAFKA_LOG_DIRS']}"]
    assert SERVICES["clickhouse"]["volumes"] == ["clickhouse:/var/lib/clickhouse"]
    for name in ("server", "sink"):
        assert SERVICES[name]["volumes"] == [SETTINGS, f"{name}:{SERVICES[name]['environment']['AER_HOME']}"]
    assert set(COMPOSE["volumes"]) == {"kafka", "clickhouse", "sink", "server"}


def test_kafka_advertises_an_address_for_the_host_and_one_for_the_containers():
    listeners = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    used = {SERVICES[name]["environment"]["AER_KAFKA"] for name in OURS}
    assert {listener.partition("://")[2] for listener in listeners} == {"127.0.0.1:9092", *used}


def test_two_processors_share_no_home():
    assert SERVICES["processors"]["deploy"]["replicas"] == 2
    assert SERVICES["processors"]["volumes"] == [SETTINGS]


@pytest.mark.parametrize("name", ["processors", "sink"])
def test_the_health_check_passes_only_on_a_fresh_heartbeat(name, tmp_path):
    command, heartbeat = SERVICES[name]["command"], tmp_path / "heartbeat"
    check = SERVICES[name]["healthcheck"]["test"][1].replace(command[command.index("--heartbeat") + 1], str(heartbeat))

    def healthy():
        return subprocess.run(["sh", "-c", check], capture_output=True).returncode == 0

    assert not healthy()
    heartbeat.touch()
    assert healthy()
    os.utime(heartbeat, (0, heartbeat.stat().st_mtime - 180))
    assert not healthy()


def test_the_images_are_the_releases_that_the_tests_use():
    assert SERVICES["clickhouse"]["image"] == IMAGE
    kafka = SERVICES["kafka"]["image"].removeprefix("apache/kafka:")
    assert f"<version>{kafka}</version>" in (ROOT / "tests/services/pom.xml").read_text()


def test_the_image_does_not_run_as_root():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    users = [line.split()[1] for line in last_stage.splitlines() if line.startswith("USER ")]
    assert users[-1] not in ("0", "root")


def test_the_build_context_holds_every_folder_of_the_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert admitted == {*folders, "LICENSE", "README.md", "constraints.txt", "pyproject.toml"}
