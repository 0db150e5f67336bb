"""Writes recordings as docs/recording-format.md describes them, with none of the product's code."""

import struct
import zlib
from collections.abc import Sequence

import cbor2

MAGIC = b"\xd9\xd9\xf7" + cbor2.dumps("tensor_trace recording")
MARKER = b"\xf7TT2"
START, MODEL, SETUP, PASS, KEPT, WEIGHTS = range(6)
WARMUP, PROMPT, DECODE, DRAFT, REPEAT = range(5)


def block(kind: int, value: object, run: int = 1) -> bytes:
    item = cbor2.dumps([kind, [value]])
    frame = MARKER + struct.pack("<QII", run, len(item), zlib.crc32(item))
    return frame + struct.pack("<I", zlib.crc32(frame)) + item


def opening(
    shards: Sequence[object], first_pass: int = 0, span: Sequence[int] | None = None, run: int = 1
) -> bytes:
    return MAGIC + b"\2" + block(START, [first_pass, False, span], run) + block(MODEL, shards, run)


def routers(first_layer: int, layers: int, experts: int, top_k: int) -> list[object]:
    return [[[first_layer, experts, top_k, 3, False], (2**layers - 1).to_bytes(-(-layers // 8), "little")]]
