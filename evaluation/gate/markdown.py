"""The gate's result as Markdown, for a pull request or a job's summary.

Whatever may hold users' text is set as code. Escapes would not do: GitHub finds @mentions and #issues after them.
"""

import re
from collections.abc import Iterable, Iterator

from aer.evaluation.gate import wording
from aer.evaluation.gate.cases import Case
from aer.evaluation.gate.decision import Gate
from aer.producers.wording import printable

MOST_CHARS = 60_000  # a comment on GitHub can have 65,536

_PLAIN = re.compile(r"[A-Z][a-z]*(?:[,.]? [A-Za-z0-9']+)*\.?")  # words alone, in which nothing can be markup


def markdown(gate: Gate) -> str:
    parts = [f"## Gate {'passed' if gate.passed else 'failed'}", _code(wording.headline(gate))]
    if gate.failures:
        parts.append(_block("\n".join(failure.message for failure in gate.failures)))
    if (table := wording.score_table(gate)).rows:
        names = [column.name for column in table.columns]
        rows = [[_code(row["score"]).replace("|", "\\|"), *(row[name] for name in names[1:])] for row in table.rows]
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in [names, ["---"] * len(names), *rows]))
    parts.append(wording.method(gate))
    if gate.warnings:
        parts += ["### Warnings", _block("\n".join(gate.warnings))]
    cases = wording.notable(gate)
    shown: dict[str, str] = {}
    room = MOST_CHARS - sum(len(part) + 2 for part in parts)
    for number, case in enumerate(cases):
        section = "\n\n".join(_case(case, wording.explanation(case, shown)))
        if (room := room - len(section) - 2) < 0:
            parts.append(f"Cases left out for length: {len(cases) - number:,}. The JUnit and JSON reports have all.")
            break
        parts.append(section)
    return "\n\n".join(parts) + "\n"


def _case(case: Case, lines: Iterable[wording.Line]) -> Iterator[str]:
    yield f"### {_code(case.name)}"
    yield _code(wording.summary(case))
    items = [
        f"- **{label}**\n\n  " + _block(text, "diff").replace("\n", "\n  ")
        if is_diff
        else f"- **{label}** {_prose(text)}"
        for label, text, is_diff in lines
    ]
    yield "\n".join(items)


def _prose(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else _code(text)


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    line = " ".join(printable(text).split()) or "(blank)"
    fence, padding = _fence(line, 1), " " * ("`" in line)
    return f"{fence}{padding}{line}{padding}{fence}"


def _block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"
