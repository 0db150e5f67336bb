"""Damaged, foreign and oversized files get an error that says what to do."""

import gzip
import json
import os
import random
import struct

import duckdb
import pytest
import zstandard

from support import small
from support.captures import filefrag
from support.host import one, rows, run_apart
from support.records import encode, export

GOOD = encode(small.run())
ENTRIES = "SELECT list(entry_id ORDER BY entry_id) FROM read_tensor_trace('bad', ignore_errors := true)"


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("record", [0, 40, 95])
@pytest.mark.parametrize(
    ("at", "field"), [(17, "phase"), (18, "num_sources"), (294, "memory"), (856, "num_experts")]
)
def test_a_damaged_record(db, here, pack, record, at, field):
    data = bytearray(GOOD)
    data[record * 1024 + at] = 200
    (here / "bad").write_bytes(pack(data))
    message = f'"bad": record {record} at byte offset {record * 1024} .*{field} is 200.*ignore_errors'
    with pytest.raises(duckdb.Error, match=message):
        rows(db, "SELECT count(*) FROM read_tensor_trace('bad')")
    assert one(db, ENTRIES) == [entry for entry in range(96) if entry != record]


@pytest.mark.parametrize("pack", [bytes, zstandard.compress], ids=["plain", "zstd"])
def test_a_cut_off_record(db, here, pack):
    (here / "bad").write_bytes(pack(GOOD[:-100]))
    with pytest.raises(duckdb.Error, match=r"record 95 at byte offset 97280 is cut off.*ignore_errors"):
        rows(db, "FROM read_tensor_trace('bad')")
    assert one(db, ENTRIES) == list(range(95))


def test_a_cut_off_archive(db, here):
    (here / "bad").write_bytes(gzip.compress(GOOD[:51200]) + gzip.compress(GOOD[51200:])[:12])
    with pytest.raises(duckdb.Error, match=r"record 50 at byte offset 51200 can't be read.*ignore_errors"):
        rows(db, "FROM read_tensor_trace('bad')")
    assert one(db, ENTRIES) == list(range(50))


def test_a_damaged_export_entry(db, here):
    document = export(small.run())
    document["entries"][3]["sources"][1]["size_bytes"] = -1
    (here / "bad").write_text(json.dumps(document))
    with pytest.raises(duckdb.Error, match=r"entries\[3\].sources\[1\].size_bytes: -1 .*ignore_errors"):
        rows(db, "FROM read_tensor_trace('bad')")
    assert one(db, ENTRIES) == [entry for entry in range(96) if entry != 3]


@pytest.mark.parametrize("kept", [0, 20, 5000])
def test_a_cut_off_export(db, here, kept):
    text = json.dumps(export(small.run()))
    (here / "bad").mkdir()
    (here / "bad/token-00000.json").write_text(text)
    (here / "bad/token-00001.json").write_text(text[:kept])
    with pytest.raises(duckdb.Error, match=r"token-00001.json.*EOF.*ignore_errors"):
        rows(db, "FROM read_tensor_trace('bad')")
    assert one(db, ENTRIES) == list(range(96))


def test_a_trace_that_starts_in_mid_record_is_refused(db, here, synthetic):
    data = synthetic.read_bytes()[:70_000]
    for skipped in [*range(4, 1024, 12), 256, 512, 768]:
        (here / "bad").write_bytes(data[skipped : skipped + 65536])
        with pytest.raises(duckdb.Error, match="not a tensor trace"):
            rows(db, "FROM read_tensor_trace('bad')")


def early(size):
    header = struct.Struct("<QIHHBB")
    return b"".join(header.pack(5000 + n, 0, 0, 1, 1, 0).ljust(size, b"\0") for n in range(64))


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        ("read_tensor_trace", b"GGUF\3" + bytes(2000), "a GGUF model; use read_memory_map"),
        (
            "read_tensor_trace",
            json.dumps(small.memory_map()).encode(),
            "memory map in JSON; use read_memory_map",
        ),
        ("read_tensor_trace", b'{"token_id": 0, "nodes": []}', "graph .* traces/ folder"),
        ("read_tensor_trace", b'{"entries": [{"tensor_name": "x"}]}', "early export"),
        ("read_tensor_trace", early(128), "128-byte records"),
        ("read_tensor_trace", early(64), "64- or 128-byte records"),
        ("read_tensor_trace", random.Random(1).randbytes(8192), "not a tensor trace: record 0"),
        ("read_tensor_trace", b"hello\n" * 1024, "some other text"),
        ("read_memory_map", GOOD, "a tensor trace; use read_tensor_trace"),
        ("read_memory_map", b"", "an empty file"),
        ("read_gguf_metadata", small.memory_map_csv().encode(), "memory map in CSV"),
        ("read_buffer_events", GOOD, "a tensor trace"),
    ],
    ids=range(12),
)
def test_the_wrong_kind_of_file(db, here, reader, content, message):
    (here / "bad").write_bytes(content)
    with pytest.raises(duckdb.Error, match=f'"bad": .*{message}'):
        rows(db, f"FROM {reader}('bad')")


@pytest.mark.parametrize(
    "content", [b"", bytes(1 << 20), gzip.compress(b""), b'{"entries": []}'], ids=range(4)
)
def test_a_trace_without_records_is_no_rows(db, here, content):
    (here / "none").write_bytes(content)
    assert rows(db, "FROM read_tensor_trace('none')") == []


def test_a_pipe_is_refused_without_waiting(db, here):
    os.mkfifo("pipe")
    with pytest.raises(duckdb.Error, match="not a regular file"):
        rows(db, "FROM read_tensor_trace('pipe')")


def bomb(start, filler):
    return zstandard.compress(start) + zstandard.compress(filler * (2**24 // len(filler))) * 200


def test_limits_hold_under_a_memory_cap(here):
    one_key = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"
    stack = {"name": "a_exps.weight", "offset_start": 0, "size_bytes": 2**31, "shape": [1, 1, 2**31]}
    cases = {
        "tensors.map": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
        "string.map": one_key + struct.pack("<IQ", 8, 2**40),
        "array.map": one_key + struct.pack("<IIQ", 9, 0, 2**40),
        "nesting.map": one_key + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 100_000,
        "slices.map": json.dumps({"tensors": [stack]}).encode(),
        "long.map": bomb(b'{"tensors": [', b" "),
        "long.trace": bomb(b'{"entries": [', b" "),
        "many.trace": b'{"entries": [' + b"0," * 2_000_000 + b"0]}",
    }
    for name, content in cases.items():
        (here / name).write_bytes(content)
    (here / "deep").write_bytes(b'{"entries": ' + b"[" * 1_000_000)
    (here / "zeros").write_bytes(bomb(GOOD, b"\0"))
    result = run_apart(
        """
        import resource
        db = connect()
        db.execute("SET threads = 1")
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        for name in sys.argv[1:]:
            try:
                print(one(db, f"SELECT count(*) FROM read_{'memory_map' if '.map' in name else 'tensor_trace'}(?)", name))
            except duckdb.Error as error:
                print(str(error).splitlines()[0])
        """,
        *cases,
        "deep",
        "zeros",
    )
    *refusals, deep, zeros = result.stdout.splitlines()
    assert len(refusals) == len(cases), result.stderr
    assert all("the limit of" in message for message in refusals), refusals
    assert "EOF while parsing" in deep
    assert zeros == "96"


def test_a_thousand_files_with_few_descriptors(here):
    (here / "runs").mkdir()
    for number in range(1000):
        (here / f"runs/{number}.bin").write_bytes(GOOD[:32768] if number % 2 else gzip.compress(GOOD[:32768]))
    result = run_apart("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        print(one(connect(), "SELECT count(DISTINCT run), count(*) FROM tt.token_stats('runs/*.bin')"))
    """)
    assert result.stdout == "(1000, 2000)\n", result.stderr


EVENT = b"8,0 1 1 0.000000001 7 D R 100 + 256 [llama]\n"
EXTENTS = filefrag([(0, 100, 6), (6, 20, 6)]).encode()


@pytest.mark.parametrize(
    ("reader", "damage", "message"),
    [
        ("read_blktrace", lambda binary: binary[:100], "event at byte offset 96 is cut off"),
        ("read_blktrace", lambda binary: binary[:48] + bytes(48), "byte offset 48 lacks blktrace's magic"),
        ("read_blktrace", lambda binary: b"\x08" + binary[1:], "format version 8"),
        ("read_blktrace", lambda _: EVENT + EVENT[:-10], "line 2: .* isn't an event"),
        ("read_blktrace", lambda _: EVENT.replace(b",", b";") + EVENT, "line 1: .* isn't an event"),
        ("read_blktrace", lambda _: b"hello\n", "line 1: .* isn't an event"),
        ("read_tensor_trace", lambda binary: binary, "use read_blktrace"),
        ("read_file_extents", lambda _: EXTENTS.replace(b"105", b"1a5"), "line 2: .* isn't an extent"),
        ("read_file_extents", lambda _: EXTENTS.split(b"\n   1:")[0], "stops before its last"),
        ("read_file_extents", lambda _: EXTENTS + b"\0", "not a GGUF or the output of filefrag -v"),
        ("read_file_extents", lambda _: b"model.gguf: 5 extents found\n", "filefrag -v"),
    ],
    ids=range(11),
)
def test_bad_disk_input(db, here, reader, damage, message):
    (here / "bad").write_bytes(damage((here / "capture/nvme0n1.blktrace.0").read_bytes()))
    with pytest.raises(duckdb.Error, match=f'"bad": .*{message}'):
        rows(db, f"FROM {reader}('bad')")
