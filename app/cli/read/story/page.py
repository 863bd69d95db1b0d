"""Lays out headings and labelled text for a terminal. Recorded text is never read as markup or control codes."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment

from aer.producers.wording import printable

_LABEL_WIDTH = 12
_NARROWEST_TEXT = 8
_SHORT_CHARS = 400
_SHORT_LINES = 8


def duration(milliseconds: float | None) -> str | None:
    if milliseconds is None:
        return None
    if milliseconds < 1_000:
        return "<1 ms" if milliseconds < 1 else f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1_000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.1f} min"


def joined(*parts: object, by: str = ", ") -> str:
    """Joins the parts that are present."""
    return by.join(str(part) for part in parts if part)


class _Entry(NamedTuple):
    label: str | None  # None starts the text at the margin
    text: str
    style: str


class Page:
    """A story's lines, as a rich renderable.

    It wraps them itself, since a Table or a Text for each is too slow for a long run.
    """

    def __init__(self, *, full: bool) -> None:
        self.full = full
        self._entries: list[_Entry] = []

    def section(self, title: str) -> None:
        self.heading(f"── {title} ──", "bold cyan")

    def heading(self, text: str, style: str = "bold") -> None:
        if self._entries:
            self._entries.append(_Entry(None, "", ""))
        self._entries.append(_Entry(None, text, style))

    def line(self, text: str, style: str = "") -> None:
        self._entries.append(_Entry(None, text, style))

    def note(self, text: str) -> None:
        self._entries.append(_Entry(None, f"  {text}", "dim"))

    def field(self, label: str, text: str | None, style: str = "") -> None:
        """Shows the text whole, or nothing if there is none. `label` is never recorded text."""
        if text:
            self._entries.append(_Entry(label, text, style))

    def data(self, label: str, text: str | None, style: str = "") -> None:
        """Shows tool data as `field` does, but shortens a long text, with a note, unless the page is full."""
        if self.full or not text:
            return self.field(label, text, style)
        kept = "\n".join(text[:_SHORT_CHARS].split("\n")[:_SHORT_LINES])
        left = len(text) - len(kept)
        if left < 80:  # the note would take as much room
            return self.field(label, text, style)
        self.field(label, f"{kept}…", style)
        return self.field("", f"({left:,} more characters; --full shows them)", "dim")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        styles = {name: console.get_style(name or "none") for name in {"dim", *(e.style for e in self._entries)}}
        newline = Segment.line()
        for label, text, style in self._entries:
            lead = "" if label is None else f"  {label:<{_LABEL_WIDTH - 1}} "
            for line in _lines(text, max(options.max_width - len(lead), _NARROWEST_TEXT)):
                yield Segment(lead if line else lead.rstrip(), None if lead.isspace() else styles["dim"])
                yield Segment(line, styles[style])
                yield newline
                lead = " " * len(lead)


def _lines(text: str, width: int) -> Iterator[str]:
    """Breaks at spaces where there are any, and keeps a line's indent on its continuations."""
    for line in printable(text.replace("\r\n", "\n")).expandtabs(4).strip("\n").split("\n"):
        line = line.rstrip(" ")
        start = min(len(line) - len(line.lstrip(" ")), width // 2)
        indent, room = line[:start], width - start
        while True:
            piece = line[start : start + room]
            if not piece.isascii() and cell_len(piece) > room:
                piece = chop_cells(piece, room)[0]
            if start + len(piece) == len(line):
                yield indent + piece
                break
            space = line.rfind(" ", start + 1, start + len(piece) + 1)
            # A word too long for any line is split where it stands, not moved down first.
            if space < 0 or (len(line) - space > room + 1 and line.find(" ", space + 1, space + room + 2) < 0):
                yield (indent + piece).rstrip(" ")
                start += len(piece)
            else:
                yield (indent + line[start:space]).rstrip(" ")
                start = space + 1
