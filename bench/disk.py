"""The join of a synthetic block trace to a synthetic trace."""

from pathlib import Path

import numpy as np

from bench.harness import LARGE, SMALL, connect, query, query_apart, report, same, trace, under, within

EVENT = np.dtype("<u4,<u4,<u8,<u8,<u4,<u4,<u4,<u4,<u4,<u4")
ACTIONS = {"Q": 1, "G": 4, "I": 12, "D": 7, "C": 8}
READ = 1 << 16
EXTENT_BLOCKS, EXTENTS, REQUEST_BYTES = 32768, 103, 131072


def write_capture(path: Path, requests: int) -> str:
    """Spreads random reads of the model over the run, and gives the arguments of the disk macros."""
    first, last = (
        connect()
        .sql(f"SELECT min(timestamp_ns), max(timestamp_ns) FROM read_tensor_trace('{path}')")
        .fetchall()[0]
    )
    rng, events = np.random.default_rng(1), np.zeros((requests, len(ACTIONS)), EVENT)
    events["f0"], events["f4"], events["f7"] = 0x65617407, REQUEST_BYTES, 259 << 20
    events["f2"] = (
        np.linspace(first, last, requests).astype(np.uint64)[:, None] + np.arange(5, dtype=np.uint64) * 1000
    )
    blocks = rng.integers(EXTENTS, size=requests) * 2 * EXTENT_BLOCKS + rng.integers(
        EXTENT_BLOCKS - 32, size=requests
    )
    events["f3"], events["f5"] = blocks[:, None] * 8, [READ | code for code in ACTIONS.values()]
    events.tofile(capture := path.with_name("disk.blktrace.0"))

    lines = [f"File size of model.gguf is 0 ({EXTENTS * EXTENT_BLOCKS} blocks of 4096 bytes)"]
    for number in range(EXTENTS):
        start, rest = number * EXTENT_BLOCKS, EXTENT_BLOCKS - 1
        lines.append(f"{number}: {start}..{start + rest}: {2 * start}..{2 * start + rest}: {EXTENT_BLOCKS}:")
    lines[-1] += " last,eof"
    (extents := path.with_name("extents.txt")).write_text("\n".join([*lines, "extents found"]))
    return ", ".join(f"'{file}'" for file in (path, path.with_name("model.gguf"), capture, extents))


def run() -> None:
    times = []
    for records, requests in [(SMALL, 100_000), (LARGE, 1_000_000)]:
        arguments = write_capture(trace(records), requests)
        sql = f"SELECT sum(bytes_read), count(tensor_name), count(dst_name) FROM tt.disk_reads({arguments})"
        ms, megabytes = query_apart(sql)
        same("disk_reads", query(connect(), sql, 1)[1][0][0], requests * REQUEST_BYTES)
        times.append(ms)
    under(f"`tt.disk_reads`, 5,000,000 events and {LARGE:,} records", times[1], 10_000)
    report("Its memory beyond the page cache", f"{megabytes:,.0f} MB", "", "under 2,000 MB", megabytes < 2000)
    within("The same", times[1], "a tenth of both", times[0], 12)
    ms, megabytes = query_apart(f"FROM tt.disk_summary({arguments})")
    report("`tt.disk_summary` on those", f"{ms:,.0f} ms, {megabytes:,.0f} MB")
