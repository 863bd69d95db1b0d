"""What a run is repeated with, and the labels that say so on the new run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# These names are stored in runs' labels, so they never change.
REPLAY_OF = "aer.replay_of"  # the source's run id
MODE = "aer.replay_mode"  # mock or live
PACE = "aer.replay_pace"  # free or stepwise
EXPERIMENT = "aer.experiment"
DATASET = "aer.dataset"  # its version: a digest of its cases
VARIANT = "aer.variant"
CASE = "aer.case"
REPEAT = "aer.repeat"  # from 1
CRITICAL = "aer.critical"  # "true", or absent


@dataclass(frozen=True)
class Variant:
    """What a run is repeated with.

    What is None stays as it was recorded. `prompt` is the system prompt's text; `agent` is module:function. Without an
    agent, `config` holds the model's request parameters, such as temperature.
    """

    model: str | None = None
    prompt: str | None = None
    prompt_version: str | None = None
    agent: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)


# The labels with which `aer eval` resumes and rescores. They are stored, so they never change.
VARIANT_DIGEST = "aer.variant_digest"  # of the variant's settings
ROUND = "aer.round"  # from 1; --again begins the next
EXPECTED = "aer.expected"  # the case's fields for scorers, as JSON; absent if it has none
CASES = "aer.cases"  # how many its dataset has
