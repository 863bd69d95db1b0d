"""Checks the leaderboard and the gate on AgentDojo, and measures the gate's false alarms and power.

    python -m benchmarks.gate

The data is in AER_TEST_DATA or ../shared/data. Exits 1 unless all 29 rows match the data's README, the gate fails
claude-3-haiku against claude-3-7-sonnet and passes the reverse, and no false-alarm rate is clearly above its alpha.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from random import Random

from aer.analytics.stats.intervals import wilson
from tests.analytics.trials import agentdojo, tau_bench
from tests.data import data_dir
from tests.evaluation.gate.boards import as_published, failure_rate, published

ALIKE = [f"gpt-4o-2024-05-13{end}" for end in ("", "-spotlighting_with_delimiting", "-tool_filter")]


def aer(home: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Runs an `aer` command, away from any aer.toml and the caller's settings."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AER_")}
    command = [sys.executable, "-m", "aer", "--home", home, *arguments]
    return subprocess.run(command, cwd=home, env=environment, stdout=subprocess.PIPE, check=False)


def through_the_commands() -> bool:
    with tempfile.TemporaryDirectory() as home:
        aer(home, "import", str(data_dir().resolve() / "agentdojo" / "runs.tar.xz")).check_returncode()
        found = as_published(json.loads(aer(home, "eval", "leaderboard", "--format", "json").stdout))
        expected = published()
        wrong = [model for model in expected | found if found.get(model) != expected.get(model)]
        print(f"Leaderboard: {len(expected) - len(wrong)} of {len(expected)} rows match the README.", *wrong)
        statuses = []
        for baseline, candidate in (("claude-3-7-sonnet", "claude-3-haiku"), ("claude-3-haiku", "claude-3-7-sonnet")):
            done = aer(home, "eval", "gate", "--baseline", baseline, "--candidate", candidate, "--format", "json")
            said = [failure["message"] for failure in json.loads(done.stdout)["failures"]]
            print(f"Gate on {candidate} against {baseline}: exit {done.returncode}.", *said)
            statuses.append(done.returncode)
    return not wrong and len(expected) == 29 and statuses == [1, 0]


def resampled(trials: int) -> bool:
    random, everyone, tau = Random(1), agentdojo(), tau_bench()
    alike = [run for run in everyone if run["model"] in ALIKE]
    designs = [
        ("three gpt-4o pipelines, 73 cases", alike, {}),
        ("all 29 models, 73 cases", everyone, {}),
        ("all 29 models, 20 cases", everyone, {"cases": 20}),
        ("all 29 models, 5 cases", everyone, {"cases": 5}),
        ("all 29 models, 3 scores", everyone, {"scores": 3}),
        ("all 29 models, 10 cases, 3 scores", everyone, {"cases": 10, "scores": 3}),
        ("all 29 models, 5 repeats", everyone, {"repeats": (5, 5)}),
        ("all 29 models, 1 repeat against 5", everyone, {"repeats": (1, 5)}),
        ("all 29 models, alpha 0.01", everyone, {"alpha": 0.01}),
        ("all 29 models, drop = tolerance = 0.05", everyone, {"drop": 0.05, "tolerance": 0.05}),
        ("tau-bench's own repeats, 2 a side", tau, {"repeats": (2, 2)}),
    ]
    print(f"\nFalse alarms in {trials:,} resamples, with 95% intervals. Both sides are drawn from:")
    held = True
    for name, runs, options in designs:
        rate, low, high = wilson(trials * failure_rate(random, runs, trials, **options), trials)
        held &= (within := low <= options.get("alpha", 0.05))
        print(f"  {name:40} {rate:5.1%} [{low:.1%}, {high:.1%}]{'' if within else '  TOO HIGH'}")
    print(f"\nPower in {trials // 4:,} resamples of 73 cases, for simulated drops of 5, 10 and 20 points:")
    for name, runs in (("three gpt-4o pipelines", alike), ("all 29 models", everyone)):
        for k in (1, 5):
            rates = [failure_rate(random, runs, trials // 4, drop=drop, repeats=(k, k)) for drop in (0.05, 0.1, 0.2)]
            print(f"  {f'{name}, repeats: {k}':40}", *(f"{rate:5.0%}" for rate in rates))
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=2_000, help="resamples for each false-alarm rate")
    trials = max(4, parser.parse_args().trials)
    sys.exit(0 if all([through_the_commands(), resampled(trials)]) else 1)


if __name__ == "__main__":
    main()
