"""libCacheSim, as an independent source of hit counts."""

import libcachesim
import numpy as np

POLICIES = {"lru": "LRU", "fifo": "FIFO", "lfu": "LFU", "arc": "ARC", "belady": "Belady"}


def write_log(path, keys):
    """In its binary format, which holds each key's next use for Belady."""
    log = np.zeros(len(keys), [("time", "<u4"), ("key", "<u8"), ("size", "<u4"), ("next", "<i8")])
    log["key"], log["size"], upcoming = keys, 1, {}
    for now in reversed(range(len(keys))):
        log["next"][now] = upcoming.get(keys[now], -1)
        upcoming[keys[now]] = now + 1
    log.tofile(path)
    return path


def open_log(path):
    return libcachesim.TraceReader(str(path), libcachesim.TraceType.ORACLE_GENERAL_TRACE)


def new_cache(name, slots):
    return getattr(libcachesim, POLICIES.get(name, name))(slots, hashpower=14)


def hits(path, name, slots):
    reader = open_log(path)
    miss_ratio, _ = new_cache(name, slots).process_trace(reader)
    return round((1 - miss_ratio) * reader.get_num_of_req())
