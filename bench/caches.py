"""Cache replay against libCacheSim's native loop, on the keys of 2,000 tokens."""

from functools import partial
from pathlib import Path

import libcachesim
import numpy as np

from bench.harness import DATA, LARGE, connect, faster, query, same, timed, trace, under

POLICIES = {"lru": "LRU", "fifo": "FIFO", "lfu": "LFU", "arc": "ARC", "belady": "Belady"}
SLOTS = 1000


def write_log(keys: list[int]) -> Path:
    """In libCacheSim's binary format, which holds each key's next use for Belady."""
    upcoming: dict[int, int] = {}
    next_uses = []
    for now in reversed(range(len(keys))):
        next_uses.append(upcoming.get(keys[now], -1))
        upcoming[keys[now]] = now + 1
    log = np.zeros(len(keys), [("time", "<u4"), ("key", "<u8"), ("size", "<u4"), ("next", "<i8")])
    log["key"], log["size"], log["next"] = keys, 1, next_uses[::-1]
    log.tofile(path := DATA / "keys.oracleGeneral")
    return path


def miss_ratio(policy: str, log: Path) -> float:
    reader = libcachesim.TraceReader(str(log), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
    return float(getattr(libcachesim, policy)(SLOTS, hashpower=14).process_trace(reader)[0])


def run() -> None:
    db, path = connect(), trace(LARGE)
    db.execute(f"""
        CREATE VIEW ops AS FROM read_tensor_trace('{path}') WHERE token_id BETWEEN 1 AND 2000;
        CREATE TABLE log AS SELECT list(offset_start ORDER BY entry_id, expert_id) AS keys
        FROM tt.weight_accesses('ops', '{path.with_name("model.gguf")}') WHERE expert_id IS NOT NULL""")
    keys = db.sql("FROM log").fetchall()[0][0]
    log = write_log(keys)
    for name, theirs in POLICIES.items():
        ms, hits = query(db, f"SELECT cache_hits(keys, '{name}', {SLOTS}) FROM log")
        peer_ms, missed = timed(partial(miss_ratio, theirs, log), 3)
        same(name, hits, [(round((1 - missed) * len(keys)),)])
        faster(f"`cache_hits` with `{name}`, {len(keys):,} keys", ms, "libCacheSim", peer_ms, 1)
    ms, sweep = query(db, "FROM tt.cache_simulation('ops')", 3)
    same("sweep", [row[3] for row in sweep], [len(keys)] * 70)
    under("The default sweep of `tt.cache_simulation` on those", ms, 3000)
