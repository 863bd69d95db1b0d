"""The records nested inside events."""

from aer.schemas.fields import Amount, Count, Finite, Micros, Name, Probability, Record


class Trigger(Record):
    """What set the run off."""

    source: str | None = None
    reference: str | None = None
    summary: str | None = None
    severity: str | None = None


class Principal(Record):
    """One link in a chain of delegation."""

    principal: str
    type: str | None = None


class Authority(Record):
    """On whose behalf the run acts. A null permissions_scope is unstated; an empty one permits nothing."""

    delegated_by: str | None = None
    delegation_mechanism: str | None = None
    permissions_scope: list[str] | None = None
    authority_chain: list[Principal] = []


class RetrievalSource(Record):
    """One retrieval that fed the agent's context."""

    type: str | None = None
    query: str | None = None
    chunks_retrieved: Count | None = None
    chunk_ids: list[str] = []
    total_tokens: Count | None = None


class RetrievalContext(Record):
    """What was retrieved for the agent before it began."""

    sources: list[RetrievalSource] = []


class ContextSnapshot(Record):
    """What the agent knew at the start. system_context is text, or JSON for a structured value."""

    retrieval_context: RetrievalContext | None = None
    system_context: str | None = None


class Tokens(Record):
    """Model tokens read and written."""

    input: Count = 0
    output: Count = 0


class ToolCall(Record):
    """One call to a tool. input and output are text; output_type is "json" when the tool returned a structured value.

    A null output means no result was seen. A digest is the SHA-256 of text that is no longer kept.
    """

    tool: Name
    input: str | None = None
    output: str | None = None
    error: str | None = None
    duration_ms: Amount | None = None
    call_id: str | None = None
    output_type: str | None = None
    input_digest: str | None = None
    output_digest: str | None = None


class ToolResult(Record):
    """The late result of a step's tool call, named by its position in the step, from 1."""

    position: Count
    output: str | None = None
    error: str | None = None
    duration_ms: Amount | None = None
    output_type: str | None = None
    output_digest: str | None = None


class NestedSpan(Record):
    """A model, tool or middleware call within a step."""

    span_id: Name
    parent_span_id: str | None = None
    name: str
    type: str | None = None
    started_at: Micros | None = None
    duration_ms: Amount | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    attributes: str | None = None
    input_digest: str | None = None
    output_digest: str | None = None


class Alternative(Record):
    """A hypothesis that was ruled out, and the step that ruled it out."""

    hypothesis: str
    rejected_by: str | None = None
    reason: str | None = None


class Branching(Record):
    """What happened to a branch. action is fork, keep, reject or fail; a reader passes over any other.

    parent_branch is given with a fork, and is null for the trunk. For a failure, reason is the error.
    """

    action: Name
    parent_branch: str | None = None
    reason: str | None = None
    score: Finite | None = None
    evaluator: str | None = None


class Choice(Record):
    """An option that a policy picked, and how likely it was to. context is JSON."""

    policy: Name
    version: str | None = None
    option: Name
    probability: Probability | None = None
    probabilities: dict[str, Probability] | None = None
    context: str | None = None


class Cut(Record):
    """A text that was too long to keep whole: its path in the payload, and its original size and SHA-256."""

    path: str
    size: Count
    sha256: str
