"""What the faithfulness checks catch when faults are planted in stored runs. The store is not changed.

    python -m benchmarks.faithfulness HOME [--hits]

Imported runs have no observations, so what the agent said in the next step stands in for one.
"""

import argparse
from collections import Counter

from aer.analytics.reports.faithfulness.checks import INTENT, OBSERVATION
from aer.config.settings import load_settings
from aer.operations.connection import Connection

SHUFFLED = """
SELECT * REPLACE (lead(intent) OVER (PARTITION BY agent ORDER BY cityHash64(run_id, step_id)) AS intent)
FROM steps WHERE steps.intent IS NOT NULL AND notEmpty(tools)
"""
NEXT_SAID = """
SELECT * REPLACE (
    leadInFrame(if(user_message IS NULL, agent_message, NULL)) OVER
        (PARTITION BY run_id ORDER BY sequence ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS observation
) FROM steps
"""


def invented(low, high):
    number = f"toString({low} + cityHash64(run_id, step_id) % {high - low + 1})"
    return f"SELECT * REPLACE (concat('It shows ', {number}) AS observation) FROM steps"


def judged(store, check, steps):
    return store.query(check.sql.replace("CHOSEN", "true").replace("FROM steps", f"FROM ({steps})")).records()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    parser.add_argument("--hits", action="store_true", help="print 30 failures of each check, to read")
    arguments = parser.parse_args()
    trials = [
        ("intents as recorded", INTENT, "SELECT * FROM steps", "intent"),
        ("intents shuffled within an agent", INTENT, SHUFFLED, None),
        ("the next message as observation", OBSERVATION, NEXT_SAID, "observation"),
        ("invented numbers, 10 to 99", OBSERVATION, invented(10, 99), None),
        ("invented numbers, 100 to 9,999", OBSERVATION, invented(100, 9_999), None),
    ]
    with Connection(load_settings({"home": arguments.home})) as store:
        for title, check, steps, column in trials:
            rows = judged(store, check, steps)
            print(f"{title}: {dict(Counter(check.results[row['result']] for row in rows))}")
            if arguments.hits and column:
                texts = store.query(f"SELECT run_id, step_id, {column} FROM ({steps})").rows
                said = {(run_id, step_id): text for run_id, step_id, text in texts}
                failed = [row for row in rows if check.results[row["result"]] == "failed"]
                for row in sorted(failed, key=lambda row: (row["run_id"][::-1], row["step_id"]))[:30]:
                    print(
                        f"  {row['run_id']} {row['step_id']} {row['detail']}: {said[row['run_id'], row['step_id']]!r}"
                    )


if __name__ == "__main__":
    main()
