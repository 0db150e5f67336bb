"""Inputs off the fast path: a cold cache, zstd, JSON exports and a model's header."""

import os
import subprocess
from pathlib import Path

import gguf
import numpy as np

from bench.harness import (
    DATA,
    LARGE,
    SMALL,
    connect,
    query,
    query_apart,
    read_through,
    report,
    same,
    timed,
    trace,
    under,
    within,
)
from bench.scans import NARROW

EXPORT = """
    COPY (
        SELECT {token} AS token_id, list(struct_pack(
            timestamp_ns, token_id, layer_id := logged_layer_id, thread_id, phase, operation_type, dst_name,
            sources := [{sources}][:num_sources], expert_ids, num_experts
        ) ORDER BY entry_id) AS entries
        FROM ops WHERE token_id = {token}
    ) TO '{folder}/token-{token:05}.json'
"""
SOURCE = """struct_pack(name := src{0}_name, tensor_ptr := hex(src{0}_ptr), size_bytes := src{0}_size,
    memory_source := src{0}_memory, disk_offset := src{0}_offset)"""


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_header(path: Path) -> None:
    """A real header is mostly its vocabulary, and this one's is about as large as gpt-oss's."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token{number}" for number in range(200_000)])
    writer.add_token_merges([f"a{number} b" for number in range(450_000)])
    for number in range(500):
        writer.add_tensor(f"blk.{number}.attn_norm.weight", np.zeros(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run() -> None:
    if hasattr(os, "posix_fadvise"):
        # A file of its own, since a mapping that this process keeps would hold its pages.
        cold = trace(LARGE, seed=11)
        evict(cold)
        cat_ms, _ = timed(lambda: read_through(cold), repeats=1)
        evict(cold)
        ms, _ = query_apart(NARROW.format(f"read_tensor_trace('{cold}')"))
        within(f"Narrow aggregate from a cold cache, {LARGE:,} records", ms, "`cat`", cat_ms)
    else:
        report("Narrow aggregate from a cold cache", "not measured: this system can't evict a file")

    db, path = connect(), trace(SMALL)
    _, expected = query(db, NARROW.format(f"read_tensor_trace('{path}')"))
    subprocess.run(["zstd", "-qkf", path], check=True)
    zstd_ms, _ = timed(
        lambda: subprocess.run(["zstd", "-dc", f"{path}.zst"], stdout=subprocess.DEVNULL, check=True)
    )
    ms, answer = query(db, NARROW.format(f"read_tensor_trace('{path}.zst')"))
    same("zstd", answer, expected)
    within(f"Narrow aggregate on zstd, {SMALL:,} records", ms, "`zstd -d`", zstd_ms)

    (folder := DATA / "export").mkdir(exist_ok=True)
    db.execute(f"CREATE TABLE ops AS FROM read_tensor_trace('{path}')")
    for token, *_ in expected:
        db.execute(EXPORT.format(token=token, folder=folder, sources=", ".join(map(SOURCE.format, range(4)))))
    entries = f"(SELECT unnest(entries, max_depth := 2) FROM read_json('{folder}/*.json'))"
    json_ms, theirs = query(db, NARROW.format(entries), 3)
    ms, answer = query(db, NARROW.format(f"read_tensor_trace('{folder}')"), 3)
    same("JSON", answer, expected)
    same("read_json", answer, theirs)
    within(f"Narrow aggregate on JSON exports, {SMALL:,} records", ms, "`read_json`", json_ms)

    header = DATA / "vocabulary.gguf"
    write_header(header)
    gguf_ms, reader = timed(lambda: gguf.GGUFReader(header), repeats=1)
    ms, tensors = query(db, f"SELECT tensor_name, offset_start FROM read_memory_map('{header}')")
    same("GGUF", tensors, [(tensor.name, tensor.data_offset) for tensor in reader.tensors])
    under(f"A GGUF header of {header.stat().st_size / 1e6:.0f} MB", ms, 50, f"`gguf`: {gguf_ms:,.0f} ms")
