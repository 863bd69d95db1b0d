"""The whole loop: record drafts, rank them, train an evaluator on the ranking, and search with it.

The writer and the person who ranks are both simulated. Needs the `learn` extra, and downloads a small text encoder.
Arguments go to `aer evaluator train`, as in: python examples/learning_loop.py --encoder none
"""

import subprocess
import sys
from itertools import combinations
from random import Random
from statistics import fmean

import aer
from aer.evaluation import Proposal, load_evaluator, search

USEFUL = [
    "The disk on {host} reached 100% at 03:12.",
    "We freed 40 GB by rotating the logs on {host}.",
    "Writes have succeeded since 03:25.",
    "Next, we will add an alert at 80% full.",
]
PADDING = [
    "We apologise for any inconvenience that this may have caused.",
    "Our team is working hard on it.",
    "Thank you for your patience and understanding.",
    "We take reliability very seriously.",
    "Some users may possibly have been affected.",
    "Please do not hesitate to reach out.",
]
LABELS = {"simulated": "true"}


def next_sentence(random, draft, host):
    """Stands in for a model."""
    unused = [sentence for line in USEFUL + PADDING if (sentence := line.format(host=host)) not in draft]
    return f"{draft} {random.choice(unused)}".strip()


def one_draft(random, host):
    draft = ""
    for _ in range(3):
        draft = next_sentence(random, draft, host)
    return draft


def usefulness(draft):
    """Stands in for a person, who likes facts. The evaluator never sees this, only which drafts won."""
    return sum(line.partition("{")[0] in draft for line in USEFUL)


def task_for(host):
    return f"Write a status update on the outage of {host}."


random = Random(0)

# 1. Record: four drafts for each of twelve outages.
drafts = []
for host in (f"db{number}" for number in range(12)):
    with aer.start_investigation(agent="status-writer", task=host, labels=LABELS) as run:
        texts = {one_draft(random, host): None for _ in range(4)}
        drafts.append({run.save_artifact(text, task=task_for(host)): text for text in texts})

# 2. Rank. People do this on the Rank page of `aer serve`.
for texts in drafts:
    for a, b in combinations(texts, 2):
        lead = usefulness(texts[a]) - usefulness(texts[b])
        aer.prefer(a, b, "a" if lead > 0 else "b" if lead < 0 else "tie", assessor="simulated")
aer.flush()

# 3. Train, and see how it does on outages that it was not trained on.
subprocess.run([sys.executable, "-m", "aer", "evaluator", "train", "--name", "updates", *sys.argv[1:]], check=True)

# 4. Search: write the updates for new outages a sentence at a time, keeping the drafts that the evaluator likes.
evaluator = load_evaluator("updates")


def propose(trail):
    return Proposal(next_sentence(trail.random, trail.output or "", trail.state), done=len(trail.outputs) == 2)


searched = []
for number in range(1, 6):
    host = f"mail{number}"
    with aer.start_investigation(f"INC-3{number}", agent="status-writer", labels=LABELS):
        found = search(propose, evaluator, task=task_for(host), state=host, samples=6, keep=2, budget=30, seed=number)
    searched.append(found.best.output)

unaided = [one_draft(random, "mail1") for _ in range(100)]
print(f"\nUseful sentences of 3, without search: {fmean(map(usefulness, unaided)):.1f}")
print(f"Useful sentences of 3, with search: {fmean(map(usefulness, searched)):.1f}")
print(f"The first: {searched[0]}")
print("`aer show INC-31` has its branches, and why each was kept or rejected.")
