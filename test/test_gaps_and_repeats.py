"""Runs with pieces missing, and files that are there twice."""

import json
import shutil

import duckdb
import pytest

from support import small
from support.captures import filefrag
from support.host import one, rows
from support.records import encode, export

RUN = small.run(small.ROUTING * 2)
# A pass starts every 100 microseconds.
RATE = "SELECT tokens_per_second FROM tt.run_summary(?)"
FAULTS = "SELECT code FROM tt.diagnose(?) WHERE severity <> 'note'"


def write_exports(folder, tokens):
    folder.mkdir()
    for token in tokens:
        (folder / f"token-{token:05}.json").write_text(
            json.dumps(export([op for op in RUN if op.token == token]))
        )


def test_missing_exports(db, here):
    write_exports(here / "some", [0, 1, 2, 5, 6, 8])
    assert (one(db, RATE, "some"), rows(db, FAULTS, "some")) == (10_000, [("missing_ops",)])


@pytest.mark.parametrize("size", [256, 1024])
@pytest.mark.parametrize("gap", [range(64, 96), range(74, 101)])
def test_zeroed_records(db, here, size, gap):
    ops = small.run(small.ROUTING * 2)
    for op in ops:
        op.token, op.phase = 0, "PROMPT"
    data = bytearray(encode(ops, size))
    data[gap.start * size : gap.stop * size] = bytes(len(gap) * size)
    (here / "t.bin").write_bytes(data)
    assert one(db, RATE, "t.bin") == 10_000
    assert ("missing_ops",) in rows(db, FAULTS, "t.bin")


@pytest.mark.parametrize("start", [5, 10**12])
def test_two_runs_in_one_file(db, here, start):
    (here / "t.bin").write_bytes(encode(small.run() + small.run(start=start)))
    assert one(db, RATE, "t.bin") == 10_000
    assert ("joined_runs",) in rows(db, FAULTS, "t.bin")


def test_skipping_a_passs_first_record_merges_nothing(db, here):
    ops = small.run()
    for op in ops:
        op.token, op.phase = 0, "PROMPT"
    data = bytearray(encode(ops, 256))
    data[48 * 256 + 18] = 9
    (here / "t.bin").write_bytes(data)
    assert (
        one(db, "SELECT count(DISTINCT pass_id) FROM read_tensor_trace('t.bin', ignore_errors := true)") == 6
    )


def test_copies_are_refused(db, here):
    write_exports(here / "all", range(3))
    (here / "all/token-00001 (1).json").write_text(
        json.dumps(json.loads((here / "all/token-00001.json").read_text()), indent=1)
    )
    first = min((here / "capture").iterdir())
    shutil.copy(first, f"{first} (1)")
    for name in ("perf.txt", "perf (1).txt"):
        (here / name).write_text(small.PERF_SCRIPT)
    for call in ("read_tensor_trace('all')", "read_blktrace('capture')", "read_perf_stacks('perf*')"):
        with pytest.raises(duckdb.Error, match="would count twice"):
            rows(db, f"FROM {call}")


def test_an_empty_trace_is_neither_sound_nor_in_the_way(db, here):
    (here / "runs/a").mkdir(parents=True)
    shutil.copy("small.bin", "runs/a")
    shutil.copy("empty.bin", "runs")
    assert rows(db, "SELECT run, code FROM tt.diagnose('runs') WHERE severity <> 'note'") == [
        ("runs/empty.bin", "no_records")
    ]
    assert one(db, "SELECT DISTINCT run FROM tt.expert_hotness('runs')") == "runs/a/small.bin"
    assert b"runs/empty.bin" in one(db, "FROM tt.plot_experts('runs')")
    assert rows(
        db, "WITH none AS (FROM tt.ops('runs') LIMIT 0) SELECT run, code FROM tt.diagnose('none')"
    ) == [("none", "no_records")]


def test_a_reordered_map_is_no_fault(db, here):
    db.execute(
        "CREATE TABLE reordered AS FROM tt.execution_order_map('small.bin', 'map.json', alignment := '1 KiB')"
    )
    assert rows(db, "FROM tt.diagnose('small.bin', 'reordered') WHERE severity <> 'note'") == []


LINES = filefrag([(0, 100, 6), (6, 20, 6), (12, 300, 6)]).splitlines(keepends=True)
EVENT = "8,0 1 1 0.000000001 7 D R 100 + 256 [llama]\n"


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        *[
            ("read_file_extents", "".join(LINES[:n] + LINES[n + 1 :]), "save all of the output")
            for n in (1, 2, 3)
        ],
        ("read_file_extents", "Filesystem type is: 9123683e\n" + "".join(LINES), "Btrfs"),
        ("read_blktrace", "8#0 1 1 0.0000#" + EVENT[15:] + EVENT, "line 1: .* isn't an event"),
        ("read_memory_map", small.memory_map_csv()[:-20], "line 11: the file is cut off"),
    ],
    ids=range(6),
)
def test_text_with_a_piece_missing(db, here, reader, text, message):
    (here / "bad").write_text(text)
    with pytest.raises(duckdb.Error, match=message):
        rows(db, f"FROM {reader}('bad')")


def test_records_that_were_cut_out_or_are_there_twice(db, here):
    (here / "t.bin").write_bytes(encode(RUN[:66] + RUN[73:]))
    db.execute("CREATE TABLE twice AS FROM tt.ops('small.bin') UNION ALL FROM tt.ops('small.bin')")
    assert (rows(db, FAULTS, "t.bin"), rows(db, FAULTS, "twice")) == ([("missing_ops",)], [("joined_runs",)])
