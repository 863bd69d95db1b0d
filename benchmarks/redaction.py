"""What the default redaction catches, what it changes by mistake, what it costs, and how it scales on hostile text.

python -m benchmarks.redaction [--hits] [--hostile | --secrets [--tuning] | --unseen]

It uses only `Redactor`, so another release's interpreter can run it too, for comparison.
"""

import argparse
import json
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from aer.producers.chain import seal
from aer.producers.importers import ImportedRun, ImportOptions, read_runs
from aer.producers.privacy import UNCHANGED
from aer.producers.redaction import MARKER, Redactor
from aer.schemas.events import Event
from tests.data import data_dir
from tests.producers.redaction.secrets import HOSTILE

_SOURCES = ("agentdojo", "tau-bench", "tau2-bench", "agentrx", "anthropic-messages")
_UNSEEN_SOURCES = (
    *("claude-code", "codex", "gemini-cli", "inspect", "openhands"),
    *("who-and-when", "llmbar-mt-bench", "pandalm", "llm-confidence"),
)
_SCANNER = "kingfisher-bin==1.112.0"
_NO_SECRET = re.compile(r"\b(?:ID|URL|URI|Host\w*|Endpoint|Domain|Username|Public|Publishable)\b", re.IGNORECASE)


def scanner_examples(*, tuning: bool) -> Iterator[tuple[str, str, str]]:
    """The provider, the text and the secret in it, for each example in the rules of the Kingfisher scanner.

    Providers are split in two by a checksum of their names. aer's rules were tuned on one half only.
    """
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, _SCANNER], check=True)
        listing = [f"{folder}/kingfisher/bin/kingfisher", "--no-update-check", "rules", "list", "--format", "json"]
        Path(listing[0]).chmod(0o700)
        rules = json.loads(subprocess.run(listing, capture_output=True, check=True).stdout)
    for rule in rules:
        provider = rule["id"].split(".")[1]
        if rule["visible"] and not _NO_SECRET.search(rule["name"]) and zlib.crc32(provider.encode()) % 2 == tuning:
            yield from ((provider, text, secret) for text in rule["examples"] if (secret := _secret_in(text, rule)))


def _secret_in(text: str, rule: dict[str, Any]) -> str | None:
    """What the rule captures. None if Python cannot read its expression."""
    try:
        with warnings.catch_warnings(action="ignore"):
            match = re.search(rule["pattern"].replace(r"\z", r"\Z"), text)
    except re.error:
        return None
    return match and (match.groupdict().get("TOKEN") or max(filter(None, match.groups()), key=len, default=match[0]))


def catch_rate(*, tuning: bool, show_misses: bool) -> None:
    """Prints how many example secrets are caught.

    A secret is caught if no run of half of it, or of 16 characters, is left.
    """
    tried, caught, providers = Counter[str](), Counter[str](), set()
    for provider, text, secret in scanner_examples(tuning=tuning):
        redacted, size = Redactor().message(text), min(16, (len(secret) + 1) // 2)
        left = any(secret[at : at + size] in redacted for at in range(len(secret) - size + 1))
        group = "alone" if text.strip().strip("\"'") == secret else "in a line or a file"
        providers.add(provider)
        tried.update([group, "all"])
        caught.update([] if left else [group, "all"])
        if left and show_misses:
            print(f"{provider}: {redacted[max(0, redacted.find(secret) - 70) :][:150]!r}")
    print(f"examples of {len(providers)} providers")
    for group, count in tried.items():
        print(f"{group:<20} {caught[group]:5,} of {count:5,} caught  {caught[group] / count:6.1%}")


def unseen_texts(*, show_hits: bool) -> None:
    """Prints what redaction changes in public files that it was not tuned on, which should hold next to no secrets."""
    library = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "test", "tests", "idle_test"}
    code = (path for path in library.rglob("*.py") if left_out.isdisjoint(path.relative_to(library).parts))
    runs = (path for source in _UNSEEN_SOURCES for path in (data_dir() / source).rglob("*.json*"))
    for name, paths in (("agent logs and chats", runs), ("Python's standard library", code)):
        texts = [text for path in sorted(paths) for text in _texts_of(path)]
        hits = Counter(_hits(map(Redactor().message, texts)))
        print(f"{name}: {hits.total():,} places changed in {sum(map(len, texts)) / 1e6:.1f} MB")
        _show(hits, show_hits)


def _texts_of(path: Path) -> list[str]:
    text = MARKER.sub("", path.read_text(errors="replace"))
    return text.splitlines() if path.suffix == ".jsonl" else [text]


def _hits(texts: Iterable[str]) -> Iterator[str]:
    return (text[max(0, hit.start() - 40) : hit.end() + 20] for text in texts for hit in MARKER.finditer(text))


def _show(hits: Counter[str], wanted: bool) -> None:
    for context, count in hits.most_common() if wanted else ():
        print(f"{count:6}  {context!r}")


def microseconds(work: Callable[[Any], object], items: list[Any]) -> float:
    """CPU time for each item, in the best of five passes."""
    passes = []
    for _ in range(5):
        began = time.process_time()
        for item in items:
            work(item)
        passes.append(time.process_time() - began)
    return min(passes) / len(items) * 1e6


def real_runs(*, show_hits: bool) -> None:
    redactor, hits, changed, total = Redactor(), Counter[str](), 0, 0
    clean_steps: list[Event] = []
    for run in read_runs([data_dir() / source for source in _SOURCES], ImportOptions(privacy=UNCHANGED)):
        for event, _ in run.events if isinstance(run, ImportedRun) else ():
            total += 1
            if redactor.payload(payload := event.payload.model_dump()):
                changed += 1
                hits.update(_hits([str(payload)]))
            elif event.payload.kind == "step":
                clean_steps.append(event)
    print(f"{changed:,} of {total:,} events changed, in {hits.total():,} places")
    _show(hits, show_hits)
    sized = [(event, len(seal(event).message)) for event in clean_steps]
    print("steps with no secret    count  mean bytes  redact µs  seal µs  ratio")
    for name, low, high in (("of about 1.1 KB", 900, 1_300), ("all", 0, 2**23)):
        events, sizes = zip(*(pair for pair in sized if low <= pair[1] <= high), strict=True)
        redact = microseconds(redactor.payload, [event.payload.model_dump() for event in events])
        rest = microseconds(seal, list(events))
        size = sum(sizes) / len(sizes)
        print(f"{name:<22} {len(events):6,} {size:11,.0f} {redact:10.1f} {rest:8.1f} {redact / rest:6.2f}")


def hostile() -> None:
    print("200 KB, s  ratio to 20 KB  text")
    for name, make in HOSTILE.items():
        small, large = (_seconds(partial(Redactor().message, make(size))) for size in (20_000, 200_000))
        print(f"{large:9.2f}  {large / small:14.1f}  {name}")


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hits", action="store_true", help="print each change or miss, with the text around it")
    parser.add_argument("--hostile", action="store_true", help="time hostile texts instead")
    parser.add_argument("--secrets", action="store_true", help=f"install {_SCANNER} apart, and redact its examples")
    parser.add_argument("--tuning", action="store_true", help="use the half of them that the rules were tuned on")
    parser.add_argument("--unseen", action="store_true", help="count changes to files that they were not tuned on")
    arguments = parser.parse_args()
    if arguments.hostile:
        hostile()
    elif arguments.secrets:
        catch_rate(tuning=arguments.tuning, show_misses=arguments.hits)
    elif arguments.unseen:
        unseen_texts(show_hits=arguments.hits)
    else:
        real_runs(show_hits=arguments.hits)


if __name__ == "__main__":
    main()
