"""Cache replay against libCacheSim's native loop, on 5,000 tokens of DeepSeek-V3's shape."""

from functools import partial
from pathlib import Path

import libcachesim
import numpy as np

from bench import day, shapes
from bench.harness import DATA, THREADS, connect, faster, query, report, same, timed

POLICIES = {"lru": "LRU", "fifo": "FIFO", "lfu": "LFU", "arc": "ARC", "belady": "Belady"}
SIZES = [2000, 4000, 8000, 12000, 16000, 20000, 26000, 32000]


def miss_ratios(policy: str, log: Path) -> list[float]:
    def at(slots: int) -> float:
        reader = libcachesim.TraceReader(str(log), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
        return float(getattr(libcachesim, policy)(slots, hashpower=16).process_trace(reader)[0])

    return list(map(at, SIZES))


def run() -> None:
    db, path = connect(), day.files(5000)[1]
    keys = shapes.slice_keys(np.load(path))
    log = shapes.write_cache_log(DATA / "keys.oracleGeneral", keys)
    for name, theirs in POLICIES.items():
        peer_ms, missed = timed(partial(miss_ratios, theirs, log), 1)
        for threads in (1, THREADS):
            db.execute(f"SET threads = {threads}")
            ms, hits = query(db, f"SELECT hits FROM tt.cache_simulation('{path}', {SIZES}, '{name}')", 3)
            same(name, hits, [(round((1 - ratio) * len(keys)),) for ratio in missed])
            work = f"`{name}` at {len(SIZES)} sizes, {len(keys):,} keys, threads = {threads}"
            faster(work, ms, "libCacheSim on one", peer_ms, 3 * threads)
    ms, sweep = query(db, f"FROM tt.cache_simulation('{path}')", 1)
    same("sweep", [row[3] for row in sweep], [len(keys)] * 70)
    report("The default sweep of `tt.cache_simulation` on those", f"{ms:,.0f} ms")
