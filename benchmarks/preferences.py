"""How often the learned evaluator agrees with people on held-out tasks, beside two baselines.

python -m benchmarks.preferences [--seeds 5] [--encoder NAME]

It reads PandaLM's test set and LLMBar's MT-Bench pairs from AER_TEST_DATA, else ../shared/data. Every figure is from
five-fold cross-validation by instruction, with the tuning done again inside each fold. A pair's credit is its mean
over the seeds of the folds, and the intervals are of that, clustered by instruction.
"""

import argparse
import math
import re
from statistics import fmean

import numpy as np
from scipy.optimize import minimize

from aer.evaluation.evaluators.accuracy import BASELINE, accuracy, clusters, credits, gain, lengths
from aer.evaluation.evaluators.learned.encoder import DEFAULT, open_encoder
from aer.evaluation.evaluators.learned.fitting import folds
from aer.evaluation.evaluators.learned.training import FOLDS, cross_validated, extract_features
from aer.evaluation.preferences.files import read_pairs
from tests.data import data_dir

EIGHT = "eight surface features"


def pandalm():
    votes = {"winner": ["annotator1", "annotator2", "annotator3"], "winner_values": "1,2,0"}
    columns = {"task": ["instruction", "input"], "a": "response1", "b": "response2", "group": "instruction", **votes}
    return read_pairs(data_dir() / "pandalm" / "testset-v1.json", columns)


def mt_bench():
    columns = {"task": "input", "a": "output_1", "b": "output_2", "winner": "label", "winner_values": "1,2"}
    return read_pairs(data_dir() / "llmbar-mt-bench" / "dataset.json", columns)


def eight_features(task, output):
    words, asked = re.findall(r"\w+", output.lower()), set(re.findall(r"\w+", task.lower()))
    return [
        math.log1p(len(output)),
        math.log1p(len(words)),
        math.log1p(output.count("\n")),
        math.log1p(len(re.findall(r"(?m)^\s*(?:[-*•]|\d+[.)])\s", output))),
        len(set(words)) / max(1, len(words)),
        len(set(words) & asked) / max(1, len(set(words))),
        float(output.strip().endswith((".", "!", "?"))),
        float(not words),
    ]


def logistic_regression(pairs, seed):
    """Scores pairs by logistic regression on the same folds, with standardised differences and a penalty of 1."""
    rows = np.array([np.subtract(eight_features(p.task, p.a), eight_features(p.task, p.b)) for p in pairs])
    signs = np.array([{"a": 1, "b": -1, "tie": 0}[pair.winner] for pair in pairs])
    fold, margins = folds(clusters(pairs), FOLDS, seed), np.zeros(len(pairs))
    for held in range(FOLDS):
        signed = (rows * signs[:, None])[(fold != held) & (signs != 0)]
        scale = np.sqrt((signed**2).mean(0)) + 1e-9
        found = minimize(lambda w, x: np.logaddexp(0, -x @ w).sum() + w @ w / 2, np.zeros(8), args=(signed / scale,))
        margins[fold == held] = rows[fold == held] / scale @ found.x
    return [(margin, 0.0) for margin in margins.tolist()]


def report(title, pairs, encoder, seeds):
    runs = {BASELINE: [lengths(pairs)], EIGHT: [logistic_regression(pairs, seed) for seed in seeds]}
    for name, used in (("learned, no encoder", None), ("learned", encoder)):
        sights = extract_features(pairs, used)
        runs[name] = [cross_validated(pairs, sights, seed) for seed in seeds]
    by_seed = {name: [credits(pairs, scores) for scores in each] for name, each in runs.items()}
    credit = {name: np.mean(each, 0).tolist() for name, each in by_seed.items()}
    longer = credit[BASELINE]
    print(f"\n{title}: {len(longer)} pairs with a winner, and {len(pairs) - len(longer)} ties")
    for name, each in by_seed.items():
        shares = [fmean(one) for one in each]
        interval = "{:.1%} [{:.1%}, {:.1%}]".format(*accuracy(pairs, credit[name]))
        print(f"  {name:24}{interval}   by seed {min(shares):.1%} to {max(shares):.1%}")
    for name in list(runs)[:-1]:
        points = (100 * share for share in gain(pairs, credit["learned"], credit[name]))
        print("  learned less {:24}{:+.1f} [{:+.1f}, {:+.1f}]".format(name, *points))
    print(
        f"  With its {longer.count(0.5)} equal lengths as misses, the longer answer has {fmean(map(int, longer)):.1%}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--encoder", default=DEFAULT)
    arguments = parser.parse_args()
    encoder = open_encoder(arguments.encoder)
    for title, pairs in (("PandaLM", pandalm()), ("MT-Bench", mt_bench())):
        report(title, pairs, encoder, range(arguments.seeds))


if __name__ == "__main__":
    main()
