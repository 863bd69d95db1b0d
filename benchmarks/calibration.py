"""Records 54,088 public answers through the SDK, and checks each model's ECE against the data's README.

    python -m benchmarks.calibration

The data is llm-confidence, in AER_TEST_DATA or ../shared/data. Exits 1 unless all 11 models agree to 0.001.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from tests.analytics.confidence import answers, published, record


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("AER_") and name != "AER_TEST_DATA"]:
            del os.environ[name]
        os.environ["AER_HOME"] = home
        expected, given = published(), answers()
        os.chdir(home)  # away from any aer.toml
        record(given)
        command = [sys.executable, "-m", "aer", "report", "calibration", "--by", "model", "--format", "json"]
        rows = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    found = {row["model"]: (row["runs"], row["ece"]) for row in rows}
    passed = found.keys() == expected.keys()
    print(f"{'model':30} {'runs':>6} {'ECE':>7} published")
    for model, (runs, ece) in expected.items():
        counted, measured = found.get(model, (0, float("nan")))
        passed &= (agrees := counted == runs and abs(measured - ece) <= 0.001)
        print(f"{model:30} {counted:6,} {measured:7.4f} {ece:9.3f}{'' if agrees else '  MISMATCH'}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
