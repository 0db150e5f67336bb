"""Plain SQL on `read_tensor_trace`."""

import os
import statistics
import subprocess
from pathlib import Path

from bench import peers
from bench.harness import (
    DATA,
    LARGE,
    SMALL,
    Connection,
    connect,
    faster,
    parquet,
    query,
    same,
    timed,
    trace,
    under,
    within,
)

NARROW = "SELECT token_id, count(*), min(timestamp_ns), max(timestamp_ns) FROM {} GROUP BY 1 ORDER BY 1"
NAMES = "SELECT src0_name, count(*) FROM {} GROUP BY 1 ORDER BY 1"


def run() -> None:
    for records in (SMALL, LARGE):
        compare(connect(), records)
    in_small_pages(connect())


def first_looks(db: Connection, path: Path) -> tuple[float, float, float, peers.Rows]:
    """Our first query, the bare read on a fresh and on a kept mapping, and the bare read's answer."""
    times = []
    for turn in range(1, 12):
        fresh_ms, kept_ms, answer = peers.bare_read(path)
        # Another spelling of the path gets a mapping of its own.
        first_ms, _ = query(db, NARROW.format(f"read_tensor_trace('{'./' * turn}{path}')"), repeats=1)
        times.append((first_ms, fresh_ms, kept_ms))
    first_ms, fresh_ms, kept_ms = map(statistics.median, zip(*times, strict=True))
    return first_ms, fresh_ms, kept_ms, answer


def in_small_pages(db: Connection) -> None:
    """Linux caches a file that is written in large pieces in large pages, which are cheap to map."""
    path = DATA / "small-pages.bin"
    subprocess.run(["dd", f"if={trace(LARGE)}", f"of={path}", "bs=4096"], check=True, capture_output=True)
    os.sync()
    first_ms, fresh_ms, *_ = first_looks(db, path)
    within(
        "First narrow aggregate, written 4 KiB at a time", first_ms, "bare read, fresh mapping", fresh_ms, 1.3
    )
    path.unlink()


def compare(db: Connection, records: int) -> None:
    path = trace(records)
    ours, copy, size = f"read_tensor_trace('{path}')", f"'{parquet(db, path)}'", f"{records:,} records"

    def target(factor: float) -> float | None:
        return factor if records == LARGE else None

    first_ms, fresh_ms, kept_ms, bare = first_looks(db, path)
    narrow_ms, narrow = query(db, NARROW.format(ours))
    names_ms, names = query(db, NAMES.format(ours))
    same("bare read", narrow, bare)
    within(
        f"First narrow aggregate, {size}",
        first_ms,
        "bare read, fresh mapping",
        fresh_ms,
        target(1.3),
    )
    within("The same again", narrow_ms, "bare read, kept mapping", kept_ms, target(2.5))

    python_ms, python = timed(lambda: peers.python_narrow_and_names(path), repeats=1)
    for work, sql, ms, answer, pandas, plain, factor in [
        (
            "The same again",
            NARROW,
            narrow_ms,
            narrow,
            timed(lambda: peers.pandas_narrow(path), 3),
            python[0],
            5,
        ),
        (
            "`GROUP BY src0_name`, again",
            NAMES,
            names_ms,
            names,
            timed(lambda: peers.pandas_names(path), 3),
            python[1],
            12,
        ),
    ]:
        parquet_ms, from_parquet = query(db, sql.format(copy))
        for peer, theirs in [("pandas", pandas[1]), ("Python", plain), ("Parquet", from_parquet)]:
            same(peer, answer, theirs)
        faster(work, ms, "NumPy with pandas", pandas[0], target(factor))
        faster(work, ms, "plain Python", python_ms)
        within(work, ms, "Parquet", parquet_ms)

    def load(source: str) -> float:
        return timed(lambda: db.execute(f"CREATE OR REPLACE TABLE ops AS FROM {source}").fetchall(), 3)[0]

    if records == SMALL:
        return under("`CREATE TABLE AS`", load(ours), 500, f"Parquet: {load(copy):,.0f} ms")
    within("`CREATE TABLE AS`", load(ours), "Parquet", load(copy), 1.5)
    within("Narrow aggregate, again", narrow_ms, "DuckDB's own table", query(db, NARROW.format("ops"))[0])
    db.execute("SET preserve_insertion_order = false")
    within("`CREATE TABLE AS`, in any order", load(ours), "Parquet", load(copy))
