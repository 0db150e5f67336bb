"""Every input format gives the rows that an independent decoder finds."""

import gzip
import json
import os
import random
from itertools import groupby

import pytest
import zstandard

from support import small
from support.host import one, rows, synthesize
from support.records import LOGGED_COLUMNS, OPS, Op, Source, decode, encode, export, trailer

ALL_BUT_RUN = "SELECT * EXCLUDE (run) FROM read_tensor_trace(?)"


def random_ops(count):
    rng = random.Random(7)

    def name():
        text = "".join(rng.choices("abz.-_ (9é語", k=rng.choice([1, 11, 12, 13, 16, 17, 32, 127, 128])))
        return (text.encode() if rng.random() < 0.3 else text.encode("ascii", "replace")) + b"\0junk"

    def source():
        memory = rng.choice(["DISK", "BUFFER"])
        return Source(name(), rng.getrandbits(32), rng.getrandbits(63), memory, rng.getrandbits(64))

    return [
        Op(
            rng.choice(OPS),
            name(),
            [source() for _ in range(rng.randint(0, 4))],
            [rng.randint(-5, 600) for _ in range(rng.choice([0, 0, 1, 16]))],
            rng.choice([None, 0, 32767]),
            rng.getrandbits(63),
            rng.getrandbits(31),
            rng.choice(["PROMPT", "GENERATE"]),
            rng.getrandbits(16),
        )
        for _ in range(count)
    ] + small.run()


@pytest.mark.parametrize("size", [1024, 256])
def test_logged_columns_match_an_independent_decoder(db, tmp_path, size):
    data = bytearray(encode(random_ops(5000), size))
    for record in range(0, len(data), size):
        data[record + 19 : record + 24] = b"\xff" * 5
        if size == 1024:
            data[record + 857 : record + 1024] = random.Random(record).randbytes(167)
    (path := tmp_path / "trace.bin").write_bytes(data)
    assert rows(db, f"SELECT {LOGGED_COLUMNS} FROM read_tensor_trace(?)", path) == list(decode(data, size))


def test_derived_columns_hold_across_blocks_and_threads(db, synthetic):
    logged = list(decode(synthetic.read_bytes()))
    expected = []
    for entry, (timestamp, *_) in enumerate(logged):
        number, place = divmod(entry, 848)
        duration = logged[entry + 1][0] - timestamp if place < 847 else None
        expected.append((entry, number, ["warmup", "prompt", "decode"][min(number, 2)], duration))
    layers = []
    for threads in (1, 8):
        db.execute(f"SET threads = {threads}")
        sql = (
            "SELECT entry_id, pass_id, pass_kind, duration_ns, layer_id FROM read_tensor_trace(?) ORDER BY 1"
        )
        found = rows(db, sql, synthetic)
        assert [row[:4] for row in found] == expected
        layers = [layer for layer, _ in groupby(row[4] for row in found)]
        assert layers == [None, *range(24)] * (len(logged) // 848) + [None]


def test_compressed_and_exported_forms_give_the_same_rows(db, here):
    ops = small.run(small.ROUTING * 70)
    data = encode(ops)
    (here / "plain").write_bytes(data)
    (here / "zstd").write_bytes(
        zstandard.compress(data[:5000]) + zstandard.compress(data[5000:] + bytes(9000))
    )
    (here / "gzip").write_bytes(gzip.compress(data[:5000]) + gzip.compress(data[5000:]))
    for folder in ("traces", "graphs"):
        (here / "experiment" / folder).mkdir(parents=True)
    (here / "experiment/graphs/token-00000.json").write_text('{"nodes": [], "edges": []}')
    for token, own in groupby(ops, lambda op: op.token):
        text = json.dumps(export(list(own))).encode()
        ending, text = (".gz", gzip.compress(text)) if token % 2 else ("", text)
        (here / f"experiment/traces/token-{token}.json{ending}").write_bytes(text)

    expected = rows(db, ALL_BUT_RUN, "plain")
    assert len(expected) == len(ops)
    forms = ["zstd", "gzip", "experiment", "experiment/traces/", "experiment/traces/token-*"]
    for form in forms:
        assert rows(db, ALL_BUT_RUN, form) == expected, form
    mixed = rows(db, "SELECT run, count(*) FROM read_tensor_trace(?) GROUP BY 1 ORDER BY 1", forms)
    assert mixed == [(run, len(ops)) for run in ("experiment/traces", "gzip", "zstd")]
    assert one(db, "SELECT count(*) FROM tt.token_stats('experiment')") == 282
    (here / "map.json").rename(here / "experiment/memory-map.json")
    assert one(db, "SELECT count(*) FROM tt.memory_hotness('experiment', 'experiment')") == 22
    db.execute("CREATE TABLE experiment AS FROM read_tensor_trace('small.bin')")
    assert one(db, "SELECT count(*) FROM tt.token_stats('experiment')") == 6


def test_old_exports_may_lack_ids_and_have_other_op_names(db, here):
    document = export(small.run())
    for entry in document["entries"]:
        del entry["expert_ids"], entry["num_experts"]
        entry["operation_type"] = entry["operation_type"].replace("GET_ROWS", "SOME_OTHER_TABLES_OP")
        entry["timestamp_ns"] = float(entry["timestamp_ns"])
    (here / "token-00000.json").write_text(json.dumps(document), encoding="utf-16")
    sql = "SELECT run, min(operation_type) FILTER (entry_id = 0), max(pass_id), count(expert_ids)"
    found = one(db, f"{sql} FROM read_tensor_trace('token-00000.json') GROUP BY run")
    assert found == (".", "SOME_OTHER_TABLES_OP", 5, 0)


@pytest.mark.parametrize("sparse", [True, False])
def test_empty_records_hide_nothing(db, tmp_path, sparse):
    data, gap = encode(small.run()), 20_000 * 1024
    with (path := tmp_path / "trace.bin").open("wb") as file:
        for piece in (data[:20480], data[20480:]):
            file.seek(gap, os.SEEK_CUR) if sparse else file.write(bytes(gap))
            file.write(piece)
        file.truncate(file.tell() + gap) if sparse else file.write(bytes(gap))
    found = rows(db, "SELECT entry_id, pass_id, duration_ns FROM read_tensor_trace(?)", path)
    entries = [*range(20_000, 20_020), *range(40_020, 40_096)]
    assert found == [(entry, at // 16, 1000 if at % 16 < 15 else None) for at, entry in enumerate(entries)]


def test_a_sparse_tail_isnt_in_the_estimate(db, tmp_path):
    path = synthesize(tmp_path, "--records", 3000, "--sparse-tail")
    assert path.stat().st_size == 2**31
    plan = json.loads(one(db, f"EXPLAIN (FORMAT json) FROM read_tensor_trace('{path}')")[1])
    assert int(plan[0]["extra_info"]["Estimated Cardinality"]) == 4 * 848
    assert one(db, "SELECT count(*) FROM read_tensor_trace(?)", path) == 4 * 848


@pytest.mark.parametrize("first_bytes", [b"{\n", b"\xff\xfe", b"\x1f\x8b"])
def test_a_timestamp_may_look_like_another_format(db, tmp_path, first_bytes):
    (path := tmp_path / "trace.bin").write_bytes(first_bytes + encode(small.run())[2:])
    assert one(db, "SELECT count(*) FROM read_tensor_trace(?)", path) == 96


@pytest.mark.parametrize("name", ["a b.c.bin", 'it\'s "x".bin', "träce 語.bin", "run[1].bin", "noending"])
def test_odd_paths(db, here, monkeypatch, name):
    (here / "small.bin").rename(here / name)
    monkeypatch.setenv("HOME", str(here))
    for path in (name, f"~/{name}"):
        assert one(db, "SELECT count(*) FROM tt.expert_hotness(?)", path) == 7


def test_the_generator_is_seeded(tmp_path):
    first, again, other = (
        synthesize(tmp_path / str(number), "--records", 1, "--seed", seed).read_bytes()
        for number, seed in enumerate([5, 5, 6])
    )
    assert first == again != other


def test_a_trailer_of_this_or_a_later_version_is_read(db, tmp_path):
    ops = [Op("UNKNOWN_255", "x", trailer=trailer(0, 1, 7, name="NEW_OP", version=v)) for v in (0, 1, 2)]
    (path := tmp_path / "trace.bin").write_bytes(encode(ops))
    sql = "SELECT operation_type, duration_ns FROM read_tensor_trace(?)"
    assert rows(db, sql, path) == [("UNKNOWN_255", None), ("NEW_OP", 7), ("NEW_OP", 7)]
