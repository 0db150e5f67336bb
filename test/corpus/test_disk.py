"""A capture made up for a real trace and real extents lands where it was aimed."""

import csv
import random
from collections import Counter

import pytest

from support.captures import Capture, blkparse
from support.host import one, rows
from support.records import decode

PARTITION_START = 1_050_624
# The first logical block, first physical block and length of each extent in disk/.
EXTENTS = [
    (0, 34816, 63488),
    (63488, 100352, 30720),
    (94208, 139264, 24576),
    (118784, 165888, 63488),
    (182272, 231424, 18375),
]


def map_rows():
    with open("models/granite-q4.tensors.csv") as file:
        for row in csv.DictReader(file):
            start, size = int(row["abs_offset"]), int(row["n_bytes"])
            if "_exps" in row["name"]:
                yield from ((f"{row['name']}[{e}]", e, start + e * size // 32, size // 32) for e in range(32))
            else:
                yield row["name"], None, start, size


@pytest.mark.parametrize("form", ["binary", "text"])
def test_every_request_lands_on_its_tensor_expert_and_op(db, tmp_path, unpack, form):
    trace, tensors, rng = unpack("granite-q4-repacked.bin"), list(map_rows()), random.Random(5)
    starts = [row[0] for row in decode(trace.read_bytes())]
    capture, expected, requests = Capture(), Counter(), 0
    entries = [entry for entry in range(0, len(starts) - 1, 11) if starts[entry + 1] - starts[entry] > 200]
    for turn, entry in enumerate(entries):
        # Every fifth read of the file lies across a border of extents, and so is two requests.
        first = EXTENTS[1 + turn % 4][0] - 9 if turn % 5 == 0 else rng.randrange(200_500)
        for logical, physical, length in EXTENTS:
            low, high = max(first, logical), min(first + 128, logical + length)
            if low < high:
                sector = PARTITION_START + (physical + low - logical) * 8
                capture.request(starts[entry] + 10 + 10 * (low > first), sector, (high - low) * 8)
                requests += 1
        for name, expert, start, size in tensors:
            overlap = min(start + size, (first + 128) * 4096) - max(start, first * 4096)
            if overlap > 0:
                expected[entry, name, expert] += overlap
    path = capture.write(tmp_path)
    shift = min(capture.events)[0] if form == "text" else 0
    arguments = trace, blkparse(tmp_path) if form == "text" else path, shift
    call = f"""(?, 'models/granite-q4.gguf', ?, 'disk/granite-q4.filefrag.txt',
        partition_start := {PARTITION_START}, clock_shift_ns := ?)"""
    sql = f"SELECT entry_id, tensor_name, expert_id, sum(bytes_read) FROM tt.disk_reads{call} WHERE tensor_name IS NOT NULL GROUP BY ALL"
    assert len(expected) > 2000
    assert {row[:3]: row[3] for row in rows(db, sql, *arguments)} == expected
    totals = one(db, f"SELECT requests, model_bytes FROM tt.disk_summary{call}", *arguments)
    assert totals == (requests, len(entries) * 128 * 4096)


def test_alphabetical_order_puts_layer_2_far_from_layer_1(db):
    files = "exports/gpt-oss-20b", "exports/gpt-oss-20b/memory-map.json"
    sql = "SELECT seek_bytes FROM tt.layer_seeks(?, ?) WHERE part = 'experts' AND layer_id = 2"
    assert one(db, sql, *files) > 4e9
    db.execute("CREATE TABLE ordered AS FROM tt.execution_order_map(?, ?)", files)
    assert 0 <= one(db, sql, files[0], "ordered") < 1e9


def test_a_dense_model_in_execution_order_is_read_straight_through(db):
    trace = "traces/smollm2-256.bin.zst"
    db.execute("CREATE TABLE ordered AS FROM tt.execution_order_map(?, 'models/smollm2.gguf')", [trace])
    counts = dict(rows(db, "SELECT jump, access_count FROM tt.seek_summary(?, 'ordered')", trace))
    # The one jump back is to the embeddings, which are the output's weights too.
    assert counts == {"contiguous": 7 * 271, "short": 0, "long": 0, "backward": 7}
