"""The profiles that come with aer. Any change to one needs a new version, which the tests enforce.

Every field is optional, because one profile serves a run's start, its steps and its verdict.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from aer.schemas.fields import Count, Name
from aer.schemas.profiles.base import Profile

Severity = Literal["info", "low", "medium", "high", "critical"]


class RootCause(Profile, name="rca", version=1):
    """Root-cause analysis of an incident."""

    service: Name | None = None
    severity: Severity | None = None
    hypothesis: str | None = None
    hypothesis_status: Literal["open", "supported", "rejected"] | None = None
    signals: list[Literal["metrics", "logs", "traces", "events", "config", "code"]] = []
    root_cause_category: Name | None = None
    root_cause_summary: str | None = None
    suspected_change: str | None = None
    contributing_factors: list[str] = []


class Coding(Profile, name="coding", version=1):
    """A change to a code base."""

    repository: Name | None = None
    branch: Name | None = None
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")] | None = None
    pull_request: Name | None = None
    files_read: list[str] = []
    files_changed: list[str] = []
    lines_added: Count | None = None
    lines_removed: Count | None = None
    tests_passed: Count | None = None
    tests_failed: Count | None = None


@with_config(ConfigDict(extra="forbid"))
class Indicator(TypedDict):
    """An indicator of compromise."""

    type: Literal["ip", "domain", "url", "hash", "email", "file", "process", "account", "other"]
    value: str


class Security(Profile, name="security", version=1):
    """Triage of a security alert. MITRE ATT&CK and CVE ids are checked for their form, not against a catalogue."""

    techniques: list[Annotated[str, Field(pattern=r"^T[0-9]{4}(\.[0-9]{3})?$")]] = []
    tactics: list[Annotated[str, Field(pattern=r"^TA[0-9]{4}$")]] = []
    cves: list[Annotated[str, Field(pattern=r"^CVE-[0-9]{4}-[0-9]{4,}$")]] = []
    indicators: list[Indicator] = []
    assets: list[str] = []
    severity: Severity | None = None
    disposition: Literal["true_positive", "benign_positive", "false_positive", "undetermined"] | None = None


@with_config(ConfigDict(extra="forbid"))
class Check(TypedDict):
    """A gate that a release must pass."""

    name: Name
    passed: bool


class Deployment(Profile, name="deployment", version=1):
    """The rollout of a release."""

    service: Name | None = None
    environment: Name | None = None
    from_version: Name | None = None
    to_version: Name | None = None
    strategy: Literal["rolling", "canary", "blue_green", "recreate", "feature_flag"] | None = None
    traffic_percent: Annotated[float, Field(ge=0, le=100)] | None = None
    checks: list[Check] = []
    decision: Literal["proceed", "hold", "roll_back"] | None = None
    approved_by: Name | None = None
