"""An import gives runs, problems and notices, whatever the files. It never raises, and never blames itself."""

import bz2
import gzip
import json
import lzma
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from aer.producers.importers import ImportedRun, ImportOptions, read_runs
from aer.schemas.codec import Decoder
from aer.schemas.events import Event
from aer.sinks.exports.record_folders import write_record_folder
from tests.data import data_dir
from tests.e2e.fuzz.mutations import damaged, reshaped
from tests.producers.importers.samples import call, chat, chats, lines, write
from tests.producers.importers.test_files import archive
from tests.producers.traces.test_files import SHAPES
from tests.runs import one_of_each

_DECODER = Decoder()
_GOOD = lines(chats(1)).encode()


def imported(path, content=None):
    """The count of runs, and what was said."""
    runs, said = 0, []
    for item in read_runs([path if content is None else write(path, content)], ImportOptions()):
        if isinstance(item, ImportedRun):
            runs += 1
            assert all(_DECODER.decode(message, Event).hash == event.hash for event, message in item.events)
        else:
            assert "report this as a bug" not in item.reason, item
            said += [str(item).encode().decode()] if len(said) < 100 else []
    return runs, "\n".join(said)


@cache
def _records():
    """Real records of each format, shortened so that a case is quick."""
    data = data_dir()
    tau = json.loads(gzip.decompress((data / "tau-bench" / "gpt-4o-airline.json.gz").read_bytes()))[0]
    tau2 = json.loads(
        gzip.decompress((data / "tau2-bench" / "gpt-4.1_telecom_default_gpt-4.1_1trials.json.gz").read_bytes())
    )
    simulation = tau2["simulations"][0]
    with tarfile.open(data / "agentdojo" / "runs.tar.xz", "r|xz") as runs:
        dojo = json.load(runs.extractfile(next(member for member in runs if member.name.endswith(".json"))))
    events = [
        {"choices": [{"delta": {"content": "a", "tool_calls": [{"index": 0, **call("c1")}]}}], "usage": {}},
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
    ]
    reply = {"choices": [{"message": chat()[2]}], "usage": {"input_tokens": 1, "cache_read_input_tokens": 2}}
    return [
        [{**tau, "traj": tau["traj"][:10]}],
        {"info": tau2["info"], "simulations": [{**simulation, "messages": simulation["messages"][:10]}]},
        dojo,
        *(json.loads(path.read_text()) for path in sorted((data / "anthropic-messages").glob("*.json"))[:3]),
        {**chats(1)[0], "created": 1_700_000_000, "started_at": "2025-01-31 09:30", "usage": {"prompt_tokens": 1}},
        [
            {"request": {"messages": chat()[:2]}, "response": {"status": 200, "body": reply}},
            {"request": {"messages": chat()[:4]}, "response": "".join(f"data: {json.dumps(e)}\n" for e in events)},
        ],
        *(json.loads(text) for text in SHAPES.values() if text.count("\n") == 1),
        json.loads((data / "langfuse" / "pydantic-ai-with-gemini-2025-12-24.trace.json").read_text()),
        json.loads((data / "otel-spans-strands" / "openinference_live_spans.json").read_text()),
    ]


@cache
def _record_folder():
    with tempfile.TemporaryDirectory() as scratch:
        events = [event for event, _ in one_of_each() if event.seq is not None or event.payload.kind == "assessment"]
        write_record_folder(events, folder := Path(scratch, "r"), status="completed")
        return {
            path.name: [
                json.loads(text)
                for text in (path.read_text().splitlines() if "jsonl" in path.name else [path.read_text()])
            ]
            for path in sorted(folder.iterdir())
        }


def case(rng, folder):
    if rng.random() < 0.3:
        records = {**_record_folder()}
        if rng.random() < 0.6:
            records["envelope.json"] = [{k: v for k, v in records["envelope.json"][0].items() if k != "aer_format"}]
        name = rng.choice(list(records))
        records[name] = [reshaped(rng, record) if rng.random() < 0.7 else record for record in records[name]]
        files = {f"r/{name}": "\n".join(map(json.dumps, values)).encode() for name, values in records.items()}
    else:
        record = rng.choice(_records())
        record = reshaped(rng, record) if rng.random() < 0.8 else record
        text = json.dumps(record, indent=rng.choice((None, None, 1)))
        files = {"a.json": text.encode(rng.choice(("utf-8",) * 9 + ("utf-16",)))}
    if rng.random() < 0.2:
        name = rng.choice(list(files))
        files[name] = damaged(rng, files[name])
    if rng.random() < 0.2:
        packed = archive({**files, "é" * 120: _GOOD})
        packed = _with_a_false_header(rng, packed) if rng.random() < 0.5 else packed
        packed = rng.choice((bytes, gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)))(packed)
        files = {"a.tar": rng.choice((packed, damaged(rng, packed)))}
    for name, content in files.items():
        write(folder / name, content)
    imported(folder)


def _header(kind, size, name="a.json"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def _with_a_false_header(rng, packed):
    """Its checksum is right, which chance damage never manages."""
    key = rng.choice(("size", "path", "GNU.sparse.map", "GNU.sparse.size", "GNU.sparse.realsize", "hdrcharset"))
    extended = tarfile.TarInfo("a.json")
    extended.pax_headers = {key: rng.choice(("-512", "x", "9" * 30, "0,1,x", "", "\0"))}
    plain = _header(bytes([rng.choice(b"01257xgLKS?")]), rng.choice((0, 1, 512, -1, -512, 2**33, 2**80)))
    return rng.choice((plain, extended.tobuf(tarfile.PAX_FORMAT), extended.tobuf(tarfile.PAX_FORMAT)[:-512])) + packed


def _bomb(start, unit, mebibytes):
    """Two layers of gzip."""
    return gzip.compress(gzip.compress(start) + gzip.compress(unit * (2**20 // len(unit))) * mebibytes)


def deep_nesting(folder):
    for opener in ("[", '{"a":', '{"messages":[{"role":"user","content":'):
        assert "nested deeper" in imported(folder / "a.json", opener * 100_000)[1]
    nested = _GOOD
    for _ in range(20):
        nested = archive({"a.tar": nested})
    assert "nested more than" in imported(folder / "a.tar", nested)[1]


def huge_numbers(folder):
    for number in ("9" * 1_000_000, "1e999999999", "0." + "1" * 1_000_000, "9" * 4_300):
        usage = '{"input_tokens":N,"cache_read_input_tokens":N}'
        text = f'{{"traj":[{{"role":"assistant","cost":N,"timestamp":N,"usage":{usage}}}],"reward":N,"task_id":N}}'
        assert imported(folder / "a.json", text.replace("N", number))[0] == 1


def ten_gigabytes_of_space(folder):
    runs, said = imported(folder / "a.json", _bomb(_GOOD, b" ", 10_000))
    assert (runs, "times its size" in said) == (1, True)


def sizes_that_a_tar_does_not_have(folder):
    for start in (_header(b"0", 2**80, ".hidden"), _header(b"x", 2**40), _header(b"x", 0) * 2_000):
        assert "damaged" in imported(folder / "a.tar", start + archive({"a.json": _GOOD}))[1]
    sparse = tarfile.TarInfo("a.json")
    sparse.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(2**50)}
    assert "not a regular file" in imported(folder / "a.tar", sparse.tobuf(tarfile.PAX_FORMAT) + bytes(10_240))[1]


def a_record_of_empty_objects(folder):
    assert "values, the limit" in imported(folder / "a.json", _bomb(b'{"messages":[', b"{},", 60))[1]


def many_bombs_in_one_archive(folder):
    bomb = gzip.compress(b" " * 2**20) * 60
    members = {f"{n}/{name}": bomb for n in range(500) for name in ("a.json", "steps.jsonl")}
    assert "times its size" in imported(folder / "a.tar", lzma.compress(archive(members), preset=1))[1]


def arrays_that_never_close(folder):
    assert imported(folder / "a.json", _GOOD + b"[\n[x\n" * 50_000 + _GOOD)[0] == 2


def errors_behind_a_large_record(folder):
    content = lines([{"messages": chat("x" * 17 * 2**20)}]).encode() + b"x\n" * 2**15 + b" " * 2**24 + b"\n" + _GOOD
    assert imported(folder / "a.json", content)[0] == 1


def too_many_messages(folder):
    assert "the limit" in imported(folder / "a.json", b'{"role":"ai"}\n' * 150_000)[1]


def results_that_match_no_call(folder):
    asking = {"role": "assistant", "tool_calls": [call(f"c{n}") for n in range(30_000)]}
    assert imported(folder / "a.json", [asking, *[{"role": "tool", "tool_call_id": "x", "name": "f"}] * 30_000])[0] == 1


BUILT = [deep_nesting, huge_numbers, ten_gigabytes_of_space, sizes_that_a_tar_does_not_have, a_record_of_empty_objects]
HEAVY = [
    *(many_bombs_in_one_archive, arrays_that_never_close, errors_behind_a_large_record),
    *(too_many_messages, results_that_match_no_call),
]
