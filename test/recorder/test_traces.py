"""What a recording holds, against the `gguf` package, NumPy and a decoder of the older layout."""

import time
from pathlib import Path

import gguf
import numpy as np
import pytest

from support import tiny_model
from support.host import one, rows
from support.records import LOGGED_COLUMNS, decode
from support.tiny_model import LAYERS, first_routing, tokens_of

OPS = "read_tensor_trace('run.bin')"
FIRST_ROUTING = f"""SELECT expert_ids, experts_complete FROM {OPS}
    WHERE src0_name = 'blk.0.ffn_up_exps.weight' ORDER BY entry_id"""


def logged_weights(db):
    slots = [
        f"SELECT COLUMNS('src{n}_(name|offset|ptr)') FROM {OPS} WHERE src{n}_memory = 'DISK'"
        for n in range(4)
    ]
    return rows(db, " UNION ".join(slots))


def offsets(*shards):
    return {(t.name, t.data_offset) for shard in shards for t in gguf.GGUFReader(shard).tensors}


def test_a_reader_of_the_older_layout_finds_the_same_ops(db, record):
    record("--stats", p="H")
    older = list(decode(Path("run.bin").read_bytes()))
    assert [row[:-2] for row in rows(db, f"SELECT {LOGGED_COLUMNS} FROM {OPS}")] == [
        row[:-2] for row in older
    ]
    # In today's ggml, GLU is 100.
    assert {row[4] for row in older if row[6].startswith("ffn_moe_swiglu")} == {"GLU"}


@pytest.mark.parametrize("flags", [[], ["--experts-only"]])
def test_passes_phases_and_tokens(db, record, flags):
    text = record(*flags, p="Hello", b=4, n=30).stdout[:-1]
    passes = rows(
        db,
        f"SELECT DISTINCT pass_id, pass_kind, phase, token_id, pass_tokens, token_text FROM {OPS} ORDER BY 1",
    )
    assert passes[:2] == [(0, "prompt", "PROMPT", 0, 4, None), (1, "prompt", "PROMPT", 0, 2, None)]
    assert len(text) == 30
    assert passes[2:] == [
        (token + 1, "decode", "GENERATE", token, 1, chr(byte) if 0 < byte < 128 else f"<0x{byte:02X}>")
        for token, byte in enumerate(text[:-1], 1)
    ]


def test_a_short_first_batch_is_no_warmup(db, record):
    record(p="Hi", b=2, n=0)
    assert rows(db, "SELECT pass_kind, pass_tokens FROM tt.token_stats('run.bin')") == [
        ("prompt", 2),
        ("prompt", 1),
    ]


@pytest.mark.parametrize(("experts", "chosen"), [(8, 2), (512, 8), (512, 22)])
def test_every_expert_is_logged(db, record, experts, chosen):
    tiny_model.write("model.gguf", weights := tiny_model.random_weights(experts), chosen)
    text = record(p="abcdefghij").stdout[:-2]
    batches = [tokens_of("abcdefghij"), *([3 + byte] for byte in text)]
    expected = []
    for routing in (first_routing(weights, batch, chosen) for batch in batches):
        first = routing[0][:16]
        expected.append((first + sorted(set(np.ravel(routing)) - set(first)), True))
    assert rows(db, FIRST_ROUTING) == expected
    assert rows(db, "SELECT code FROM tt.diagnose('run.bin', 'model.gguf')") == [("prompt_left_out",)]
    sql = """SELECT sum(bytes_read) FROM tt.weight_accesses('run.bin', 'model.gguf', passes := ['prompt'])
        WHERE tensor_name LIKE 'blk.0.ffn_up_exps%'"""
    assert one(db, sql) == len(expected[0][0]) * weights["blk.0.ffn_up_exps.weight"][0].nbytes


@pytest.mark.parametrize(("flags", "is_repacked"), [([], True), (["--no-repack"], False)])
def test_weights_have_their_file_offsets(db, record, weights, flags, is_repacked):
    tiny_model.write("model.gguf", weights, quantize=True)
    record(*flags)
    logged = logged_weights(db)
    assert {(name, offset) for name, offset, _ in logged} == offsets("model.gguf")
    assert (len({address - offset for _, offset, address in logged}) > 1) == is_repacked
    assert rows(db, "SELECT code FROM tt.diagnose('run.bin', 'model.gguf')") == [("prompt_left_out",)]


def test_a_split_model_has_offsets_within_each_shard(db, record, weights):
    tiny_model.write("split.gguf", weights, split_max_tensors=12)
    shards = sorted(Path().glob("split-*"))
    record(m=shards[0])
    assert {(name, offset) for name, offset, _ in logged_weights(db)} == offsets(*shards)
    assert rows(db, "SELECT code FROM tt.diagnose('run.bin', ?)", shards[2]) == [("prompt_left_out",)]


def test_a_view_of_a_weight_has_an_offset(db, record, weights):
    tiny_model.write("model.gguf", {**weights, "blk.1.ffn_up_exps.scale": np.ones(8, "f4")})
    record()
    offset = dict(offsets("model.gguf"))["blk.1.ffn_up_exps.scale"]
    assert ("blk.1.ffn_up_exps.scale (reshaped)", offset) in [row[:2] for row in logged_weights(db)]


@pytest.mark.parametrize("flags", [[], ["--experts-only"]])
def test_every_op_is_timed_on_the_monotonic_clock(db, record, flags):
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    record(*flags)
    after = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    edges = np.ravel(rows(db, f"SELECT timestamp_ns, timestamp_ns + duration_ns FROM {OPS}")).tolist()
    assert [before, *edges, after] == sorted([before, *edges, after])
    # A duration that only ran to the next op's start would leave no gap.
    assert all(end < start for end, start in zip(edges[1::2], edges[2::2], strict=False))


def test_experts_only_is_the_expert_ops_of_the_whole_run(db, record):
    record(o="all.bin")
    record("--experts-only", o="run.bin.zst")
    sql = "SELECT pass_id, layer_id, operation_type, src0_name, expert_ids FROM read_tensor_trace(?)"
    expert_ops = rows(db, f"{sql} WHERE operation_type = 'MUL_MAT_ID'", "all.bin")
    assert rows(db, sql, "run.bin.zst") == expert_ops
    assert len(expert_ops) == 6 * LAYERS * 3
    assert Path("run.bin.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")


def test_recording_leaves_the_text_as_it_is(record):
    plain = record("--no-trace", o=None, n=200).stdout
    for flags in ([], ["--experts-only"], ["--stats"]):
        assert record("--force", *flags, n=200).stdout == plain
    assert record("--force", s=1, n=200).stdout != plain


def test_batches_of_one_give_each_prompt_tokens_routing(db, record, weights):
    record("--experts-only", p="abc", b=1, n=0)
    sql = f"SELECT token_text, expert_ids FROM {OPS} WHERE src0_name = 'blk.0.ffn_up_exps.weight'"
    assert rows(db, sql) == list(zip(["<s>", *"abc"], first_routing(weights, tokens_of("abc")), strict=True))


@pytest.mark.parametrize("options", [{"o": None}, {}])
def test_a_recording_has_each_token_of_a_batch(db, record, weights, options):
    text = record("--routing", "run.ttr", p="abcdefghij", b=8, **options).stdout[:-2]
    tokens = tokens_of("abcdefghij") + [3 + byte for byte in text]
    sql = "SELECT position, vocab_id, pass_kind, expert_ids FROM read_routing('run.ttr') WHERE layer_id = 0"
    kinds = ["prompt"] * 11 + ["decode"] * 5
    assert rows(db, sql) == list(zip(range(16), tokens, kinds, first_routing(weights, tokens), strict=True))
    assert one(db, "SELECT max(abs(list_sum(weights) - 1)) FROM read_routing('run.ttr')") < 0.001
    last = f"SELECT list(position) FROM read_routing('run.ttr') WHERE layer_id = {LAYERS - 1}"
    assert one(db, last) == [7, *range(10, 16)]
