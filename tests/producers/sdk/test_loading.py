"""The SDK and the commands are loaded when they are used, and not before."""

import click
import pytest

import aer
import aer.evaluation
from aer.cli.main import cli
from tests.commands import run_agent


def test_importing_aer_and_asking_for_help_load_nothing_slow():
    source = """
        import sys
        before = set(sys.modules)
        import aer, aer.evaluation
        assert aer.flush()
        print(*sys.modules.keys() - before, file=sys.stderr)
        from aer.__main__ import main
        try:
            main()
        finally:
            print(*sys.modules.keys() - before, file=sys.stderr)
    """
    done = run_agent(source, "--help")
    imported, helped = ({*line.split()} for line in done.stderr.splitlines())
    wiring = {"aer.loading", "aer.producers", "aer.producers.wiring"}
    assert imported <= {"aer", *wiring, "aer.evaluation", "__future__", "atexit"}
    assert "dead-letters" in done.stdout
    assert not helped & {"pydantic", "fastavro", "confluent_kafka", "rich", "logging", "aer.schemas"}
    assert {name for name in helped if name.startswith("aer.producers")} <= wiring


@pytest.mark.parametrize("package", [aer, aer.evaluation])
def test_every_exported_name_is_found(package):
    assert all(getattr(package, name) and name in dir(package) for name in package.__all__)
    assert not hasattr(package, "strat_investigation")


def test_every_command_is_found():
    context = click.Context(cli)
    names = cli.list_commands(context)
    assert [cli.get_command(context, name).name for name in names] == names


@pytest.mark.parametrize("what", ["signal", "fork"])
def test_a_signal_or_a_fork_during_loading_finds_a_whole_sdk(what):
    source = """
        import os, signal, sys, threading, aer

        def record(*_):
            aer.start_investigation(agent="rca").close()
            print(aer.flush(), flush=True)

        def fork():
            if (child := os.fork()) == 0:
                record()
                os._exit(0)
            os.waitpid(child, 0)

        def interrupt(event, arguments):
            if event == "import" and arguments[0] == "aer.producers.chain":
                forking.start() if sys.argv[1] == "fork" else signal.raise_signal(signal.SIGUSR1)

        forking = threading.Thread(target=fork)
        signal.signal(signal.SIGUSR1, record)
        sys.addaudithook(interrupt)
        aer.tool
    """
    assert run_agent(source, what).stdout == "True\n"


def test_an_exit_handler_may_be_the_first_to_record(home):
    source = """
        import atexit, aer
        atexit.register(lambda: kept.append(aer.start_investigation(agent="rca").step("Left open")))
        kept = []
    """
    assert run_agent(source).stderr == ""
    assert any(b"Left open" in path.read_bytes() for path in home.rglob("*.seg"))
