"""Starting a run, and finding its parent."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from aer.producers.repair import as_name
from aer.producers.sdk import scope
from aer.producers.sdk.delegation import Handoff
from aer.producers.sdk.mistakes import mistakes, never_raises
from aer.producers.sdk.recorder import recorder
from aer.producers.sdk.run import Run
from aer.schemas.profiles import Profile


@never_raises(Run._unrecorded)
def start_investigation(
    investigation_id: str | None = None,
    *,
    agent: str = "",
    agent_version: str | None = None,
    model: str | None = None,
    prompt_version: str | None = None,
    task: str | None = None,
    labels: Mapping[str, str] | None = None,
    trigger: Mapping[str, Any] | None = None,
    authority: Mapping[str, Any] | None = None,
    context_snapshot: Mapping[str, Any] | None = None,
    system_prompt: str | None = None,
    tool_definitions: Sequence[Any] | None = None,
    profile: str | Profile | type[Profile] | None = None,
    attributes: Mapping[str, Any] | None = None,
    parent: Run | str | None = None,
) -> Run:
    """Starts a run of `agent` on an investigation. Use it in a `with` block, or call `close()`.

    Without an id the run joins its parent's investigation, or makes one of its own. The parent is
    `parent` (a run, or a token from `run.handoff()`), else the enclosing run, else the token in
    AER_PARENT. The last two count only if they are on the same investigation.
    """
    fields = locals().copy()
    del fields["investigation_id"], fields["parent"]
    recorder.ready()  # reads the settings, which say whether mistakes raise
    inside = scope.current()
    source = parent or (inside.run if inside else os.environ.get("AER_PARENT"))
    handoff = source._delegation() if isinstance(source, Run) else _read_token(source)
    if handoff and not parent and as_name(investigation_id) not in (None, handoff.investigation_id):
        handoff = None
    return Run._begin(investigation_id, fields, handoff, remote=not isinstance(source, Run))


def _read_token(token: str | None) -> Handoff | None:
    try:
        return Handoff.from_token(str(token)) if token else None
    except ValueError as error:
        mistakes.report("the parent is not a run or a token from run.handoff(), so this run has no parent", error)
        return None
