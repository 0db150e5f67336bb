"""Decodes a sound recording of version 2, by the manual alone."""

import struct
import zlib
from collections import Counter

import cbor2
import numpy as np

from bench.recordings import DRAFT, KEPT, MAGIC, MARKER, PASS
from support.host import ROOT

STORED = ROOT / "sample/drafts/granite.ttr"
KINDS = ["warmup", "prompt", "decode", "rejected", "rejected"]
FRAME_BYTES = 24


def blocks(data):
    """Each one's kind, value and place."""
    assert data.startswith(MAGIC + b"\2")
    start = len(MAGIC) + 1
    while start < len(data):
        marker, _, size, checksum, own = struct.unpack_from("<4sQIII", data, start)
        item = data[start + FRAME_BYTES :][:size]
        assert (marker, checksum, own) == (MARKER, zlib.crc32(item), zlib.crc32(data[start : start + 20]))
        kind, (value,) = cbor2.loads(item)
        yield kind, value, slice(start, start := start + FRAME_BYTES + size)


def items(data, kind):
    return [value for own, value, _ in blocks(data) if own == kind]


def padded(fields, length):
    return [*fields, *[None] * (length - len(fields))]


def routers_of(groups):
    for (first, *rest), layers in groups:
        for bit in np.flatnonzero(np.unpackbits(np.frombuffer(layers, "u1"), bitorder="little")):
            yield first + int(bit), *rest


def rows(data):
    """Pass, token, layer, kind, sequence, position, ids and time, in order. A summed token has no ids."""
    kept, found = set(items(data, KEPT)), []
    for number, first, time, _, tokens, groups, ids, *_ in items(data, PASS):
        ids = iter(ids)
        for layer, _, top_k, _, is_for_outputs in routers_of(groups):
            token = first
            for kind, is_output, sequence, position, _, _, summed in (padded(own, 7) for own in tokens):
                name = "decode" if kind == DRAFT and token in kept else KINDS[kind]
                for nth in range((summed or 1) * (is_output or not is_for_outputs)):
                    own = None if summed else [next(ids) for _ in range(top_k)]
                    found.append((number, token + nth, layer, name, sequence, position + nth, own, time))
                token += summed or 1
        assert next(ids, None) is None
    return sorted(found, key=lambda row: row[:3])


def prompt_counts(data):
    """Layer, expert and count, in order."""
    counts = Counter()
    for *_, total in (padded(own, 11) for own in items(data, PASS)):
        for layer, _, by_expert in total[1] if total else []:
            counts.update({(layer, expert): count for expert, count in enumerate(by_expert) if count})
    return sorted((*key, count) for key, count in counts.items())
