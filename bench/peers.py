"""The same questions, answered the ways that people do without the extension."""

import json
import struct
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Rows = list[tuple[Any, ...]]
GET_ROWS, MUL_MAT_ID, ADD_ID = 40, 30, 3
FIELDS = np.dtype(
    {
        "names": ["timestamp_ns", "token_id", "src0_name"],
        "formats": ["<u8", "<u4", "S128"],
        "offsets": [0, 8, 152],
        "itemsize": 1024,
    }
)


def bare_read(path: Path) -> tuple[float, float, Rows]:
    """Milliseconds on a fresh mapping and on a kept one, and the narrow aggregate."""
    times, *lines = subprocess.check_output(["build/bare-read", path], text=True).splitlines()
    fresh, kept = map(float, times.split())
    return fresh, kept, [tuple(map(int, line.split())) for line in lines]


def pandas_narrow(path: Path) -> Rows:
    records = np.memmap(path, FIELDS, mode="r")
    frame = pd.DataFrame({name: records[name] for name in ("token_id", "timestamp_ns")})
    return list(frame.groupby("token_id")["timestamp_ns"].agg(["count", "min", "max"]).itertuples(name=None))


def pandas_names(path: Path) -> Rows:
    names = pd.Series(np.memmap(path, FIELDS, mode="r")["src0_name"].astype(object))
    counts = names.value_counts()
    return sorted(zip(map(bytes.decode, counts.index), counts.tolist(), strict=True))


def parse(path: Path) -> Iterator[dict[str, Any]]:
    """A dict for each record, as a plain script makes them."""

    def text(field: bytes) -> str:
        return field.split(b"\0", 1)[0].decode()

    with path.open("rb") as file:
        while record := file.read(1024):
            timestamp, token, layer, thread, op, phase, count, dst = struct.unpack_from(
                "<QIHHBBB5x128s", record
            )
            sources = []
            for slot in range(count):
                name, ptr, size, _, memory, offset = struct.unpack_from(
                    "<128sQIHBxQ", record, 152 + 160 * slot
                )
                sources.append(
                    {"name": text(name), "ptr": ptr, "size": size, "memory": memory, "offset": offset}
                )
            yield {
                "timestamp_ns": timestamp,
                "token_id": token,
                "layer_id": layer,
                "thread_id": thread,
                "op": op,
                "phase": phase,
                "dst_name": text(dst),
                "sources": sources,
                "expert_ids": struct.unpack_from(f"<{record[856]}i", record, 792),
            }


def python_narrow_and_names(path: Path) -> tuple[Rows, Rows]:
    times: dict[int, list[int]] = {}
    names: Counter[str] = Counter()
    for op in parse(path):
        times.setdefault(op["token_id"], []).append(op["timestamp_ns"])
        names[op["sources"][0]["name"]] += 1
    return [(token, len(own), min(own), max(own)) for token, own in sorted(times.items())], sorted(
        names.items()
    )


def python_hotness(path: Path, bin_bytes: int) -> tuple[Rows, Rows]:
    """Accesses and bytes of the decode passes by map row, and accesses by bin."""
    tensors = {
        row["name"]: row for row in json.loads(path.with_name("memory-map.json").read_text())["tensors"]
    }
    accesses: Counter[str] = Counter()
    bytes_read: Counter[str] = Counter()
    for op in parse(path):
        for source in op["sources"]:
            if op["token_id"] == 0 or source["memory"] != 0:
                continue
            is_sliced = op["op"] == MUL_MAT_ID
            for name in (
                [f"{source['name']}[{e}]" for e in op["expert_ids"]] if is_sliced else [source["name"]]
            ):
                size, rows = tensors[name]["size_bytes"], tensors[name]["shape"][-1]
                rows_read = {GET_ROWS: 1, ADD_ID: len(op["expert_ids"])}.get(op["op"], rows)
                accesses[name] += 1
                bytes_read[name] += size // rows * rows_read
    bins: Counter[int] = Counter()
    for name, count in accesses.items():
        first, last = (
            tensors[name]["offset_start"] // bin_bytes,
            (tensors[name]["offset_end"] - 1) // bin_bytes,
        )
        bins.update(dict.fromkeys(range(first, last + 1), count))
    return sorted((name, count, bytes_read[name]) for name, count in accesses.items()), sorted(bins.items())
