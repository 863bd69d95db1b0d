"""The gate's result as JUnit XML. It has a failure or an error exactly when the gate fails."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aer.evaluation.gate import wording
from aer.evaluation.gate.decision import Gate
from aer.producers.wording import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(gate: Gate) -> bytes:
    """One suite for the scores and the gate as a whole, and one with a test for each case."""
    root = Element("testsuites", name=printable(wording.headline(gate)))
    checks, cases = (_add(root, "testsuite", name=f"aer.{name}") for name in ("gate", "cases"))
    whole = _add(checks, "testcase", name="gate", classname="aer.gate")
    if gate.failures:
        messages = [failure.message for failure in gate.failures]
        _add(whole, "failure", "\n".join(messages), message=messages[0], type=gate.failures[0].kind)
    _add(whole, "system-out", "\n".join([wording.headline(gate), wording.method(gate), *gate.warnings]))
    for check, row in zip(gate.scores, wording.score_table(gate).rows, strict=True):
        test = _add(checks, "testcase", name=f"score {check.name}", classname="aer.gate")
        figures = ", ".join(f"{name} {cell}" for name, cell in row.items())
        if check.regressed:
            _add(test, "failure", figures, message=f"{check.name} regressed", type="regression")
        else:
            _add(test, "system-out", figures)
    for case in sorted(gate.cases, key=lambda case: case.name):
        test = _add(cases, "testcase", name=case.name, classname="aer.cases")
        summary = wording.summary(case)
        lines = (f"{label}:{chr(10) if is_diff else ' '}{text}" for label, text, is_diff in wording.explanation(case))
        details = "\n".join([summary, *lines])
        if case.fails:
            _add(test, "failure" if case.drops else "error", details, message=summary, type=case.gap or "regression")
        elif case.drops:
            _add(test, "system-out", details)
        elif case.gap:
            _add(test, "skipped", message=summary)
    for holder in (root, checks, cases):
        holder.attrib |= {name: str(len(holder.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = text and printable(text)
    return element
