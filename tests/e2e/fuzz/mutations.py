"""Seeded damage to bytes and to JSON data."""

import copy
import json


def varint(number):
    """As Avro writes a long."""
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*out, rest])


_EDGES = [
    *map(varint, (-1, 2**31, -(2**31), 5 * 10**9, 2**62, -(2**63))),
    *(b"\0", b"\0" * 8, b"\xff" * 4, b"\xff" * 12, b"\xff\xff\xff\x7f", b"\xff\xae\x52\xfe", b"\xef\xbb\xbf"),
    *(b'"', b"\\", b"\n", b"[", b"{", b"]", b"}", b",", b"\\ud83d", b"1e999", b"[" * 2_000),
]
_ODD = [
    *(None, True, False, 0, -1, 0.5, 2**63, 10**400, -(10**400), 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud83d", "x" * 3_000, "9" * 5_000, "1e999", "²", "[" * 2_000, "{}", "data: {}", "<think>"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1 Jan 2025 10:00 +9999", "assistant", "tool"),
    *([], {}, [[]], [None], [{}], [1, "a"], {"": None}, {"type": []}, {"role": "assistant"}),
    json.loads("[" * 150 + "]" * 150),
]


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        at = rng.randrange(len(data) + 1)
        other, size = rng.randrange(len(data) + 1), rng.choice((1, 2, 8, 200))
        match rng.randrange(7):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                data[at : at + size] = rng.randbytes(size)
            case 2:
                del data[at : at + size]
            case 3:
                data[at:at] = data[other : other + size]
            case 4:
                del data[at:]
            case 5:
                data[at : at + 1] = rng.choice(_EDGES)
            case _:
                edge = rng.choice(_EDGES)
                data[at : at + len(edge)] = edge
    return bytes(data)


def reshaped(rng, value, odd=_ODD):
    """Still JSON, with some parts removed, repeated, moved or of another type."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    for _ in range(rng.choice((1, 1, 3, 10))):
        # By name first, so that a field that occurs once is hit as often as one in every message.
        name = rng.choice([*dict.fromkeys(key if isinstance(key, str) else 0 for _, key in places)])
        holder, key = rng.choice([place for place in places if place[1] == name] or places)
        source, other = rng.choice(places)
        if isinstance(holder, dict) and rng.random() < 0.2:
            holder.pop(key, None)
        elif rng.random() < 0.25 and (isinstance(source, list) or other in source):
            holder[key] = copy.deepcopy(source[other])
        else:
            holder[key] = copy.deepcopy(rng.choice(odd))
    return root[0]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
