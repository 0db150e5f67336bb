"""libCacheSim, as an independent source of hit counts."""

import subprocess
import sys

POLICIES = {"lru": "LRU", "fifo": "FIFO", "lfu": "LFU", "arc": "ARC", "belady": "Belady"}
REPLAY = """
import sys, libcachesim
path, policy, *sizes = sys.argv[1:]
for slots in sizes:
    log = libcachesim.TraceReader(path, libcachesim.TraceType.ORACLE_GENERAL_TRACE)
    miss_ratio, _ = getattr(libcachesim, policy)(int(slots), hashpower=14).process_trace(log)
    print(round((1 - miss_ratio) * log.get_num_of_req()))
"""


def hits(path, name, sizes):
    """In another process: importing it turns the exceptions of DuckDB 1.5 into RuntimeError."""
    command = [sys.executable, "-c", REPLAY, path, POLICIES[name], *map(str, sizes)]
    return [int(line) for line in subprocess.check_output(command).split()]
