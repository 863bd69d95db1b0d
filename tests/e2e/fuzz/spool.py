"""The spool's reader gets through any file, invents no event, and holds up no other segment."""

import struct
import zlib
from contextlib import suppress

from aer.producers.spool.segments import backlog, frame, header, segments_in, unconfirmed_bytes
from aer.schemas.codec import Decoder, current_schema
from aer.schemas.errors import Halt
from aer.schemas.events import Event
from tests.e2e.fuzz.mutations import damaged
from tests.runs import T0, make_run, step

_HEADER = header(current_schema(Event).text)
_MESSAGES = [message for _, message in make_run(*(step(n, "df", "du") for n in range(1, 9)))]
_FRAMES = [frame(b"i1", message, T0) for message in _MESSAGES]
_MARKER = _FRAMES[0][:4]
_DECODER = Decoder()


def drained(folder, content):
    """The values and the count of dead letters that `content` gives, read as the embedded host reads it."""
    (folder / "1.seg").write_bytes(content)
    (folder / "2.seg").write_bytes(_HEADER + frame(b"neighbour", _MESSAGES[0], T0))
    assert unconfirmed_bytes(folder) > 0
    entries, letters = [], 0
    with suppress(Halt):  # damage to the version looks like a newer format
        for group in backlog(folder):
            for segment, batch in group:
                if segment.schema is not None:
                    _DECODER.learn(segment.schema)
                assert all(entry.decode(_DECODER, Event).arrived_at >= 0 for entry in batch.entries)
                entries += batch.entries
                letters += len(batch.damaged)
                segment.confirm(batch)
        assert segments_in(folder) == []
    assert entries[-1].key == b"neighbour"
    return [entry.value for entry in entries[:-1]], letters


def case(rng, folder):
    hit = rng.randrange(len(_FRAMES))
    before, after = b"".join(_FRAMES[:hit]), b"".join(_FRAMES[hit + 1 :])
    match rng.randrange(4):
        case 0:
            values, _ = drained(folder, damaged(rng, _HEADER + b"".join(_FRAMES)))
            assert set(values) <= set(_MESSAGES)
        case 1:
            values, _ = drained(folder, damaged(rng, _HEADER[:24]) + _HEADER[24:] + b"".join(_FRAMES))
            assert set(values) <= set(_MESSAGES)
        case 2:
            broken = damaged(rng, _FRAMES[hit])
            values, letters = drained(folder, _HEADER + before + broken + after)
            assert [v for v in values if v != _MESSAGES[hit]] == _MESSAGES[:hit] + _MESSAGES[hit + 1 :]
            assert letters or _MESSAGES[hit] in values or not broken
        case _:  # a right checksum over wrong content
            forged = frame(
                rng.randbytes(rng.randrange(1, 4)), damaged(rng, _MESSAGES[hit]), rng.getrandbits(64) - 2**63
            )
            assert len(drained(folder, _HEADER + before + forged + after)[0]) == len(_MESSAGES)


def a_record_torn_at_every_byte(folder):
    for size in range(1, len(_FRAMES[1])):
        assert drained(folder, _HEADER + _FRAMES[0] + _FRAMES[1][:size]) == (_MESSAGES[:1], 1)


def headers_with_no_usable_schema(folder):
    for packed in (zlib.compress(b"not a schema"), zlib.compress(b" " * 2**24), b""):
        head = struct.pack("<8sIIQ", b"AERSPOOL", 1, len(packed), 0) + packed
        assert drained(folder, head + b"".join(_FRAMES)) == (_MESSAGES, 1)


def a_folder_with_a_segments_name(folder):
    (folder / "0.seg").mkdir()
    assert drained(folder, _HEADER + _FRAMES[0]) == (_MESSAGES[:1], 0)


def false_starts_that_each_claim_megabytes(folder):
    false_start = _MARKER + struct.pack("<IIqH", 0, 2**22, 0, 0)
    assert drained(folder, _HEADER + false_start * 200_000 + bytes(2**22) + b"".join(_FRAMES))[0] == _MESSAGES


def a_segment_of_markers(folder):
    values, letters = drained(folder, _HEADER + _MARKER * 2**22 + b"".join(_FRAMES))
    assert (values, letters < 1_000) == (_MESSAGES, True)


BUILT = [
    *(a_record_torn_at_every_byte, headers_with_no_usable_schema),
    *(a_folder_with_a_segments_name, false_starts_that_each_claim_megabytes),
]
HEAVY = [a_segment_of_markers]
