"""Real traces and maps give the figures that were published with them."""

import csv
import json
from pathlib import Path

import duckdb
import pytest

from support.host import one, rows
from support.records import LOGGED_COLUMNS, decode

PASSES = {
    "granite-code": (88_173, 1, [9], 99),
    "granite-story": (87_300, 0, [4], 99),
    "granite-experts-only": (7_200, 0, 1, 99),
    "granite-killed": (7_168, 1, 1, 7),
    "granite-q4-repacked": (15_309, 1, 1, 19),
    "tiny-gptoss": (17_808, 1, 1, 19),
    "smollm2-256": (5_193, 1, 1, 7),
    "smollm2-chunked": (4_636, 0, [16, 16, 16, 2], 3),
    "smollm2-split": (2_885, 1, 1, 3),
}


@pytest.mark.parametrize("name", PASSES)
def test_passes(db, unpack, name):
    records, warmups, prompts, decodes = PASSES[name]
    for path in (unpack(f"{name}.bin"), f"traces/{name}.bin.zst"):
        found = rows(db, "SELECT pass_kind, pass_tokens, operation_count FROM tt.token_stats(?)", path)
        assert sum(count for *_, count in found) == records
        kinds = (
            ["warmup"] * warmups + ["prompt"] * (1 if prompts == 1 else len(prompts)) + ["decode"] * decodes
        )
        assert [kind for kind, *_ in found] == kinds
        assert prompts in (1, [tokens for kind, tokens, _ in found if kind == "prompt"])


@pytest.mark.parametrize("name", [*PASSES, "smollm2-weight-views"])
def test_logged_columns(db, unpack, name):
    path = unpack(f"{name}.bin")
    expected = list(decode(path.read_bytes(), 256 if "256" in name else 1024))
    assert rows(db, f"SELECT {LOGGED_COLUMNS} FROM read_tensor_trace(?)", path) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("granite-code", (19_008, 695, 31, 67)),
        ("granite-experts-only", (19_008, 695, 31, 67)),
        ("granite-story", (19_008, 751, 31, 61)),
        ("tiny-gptoss", (1_824, 662, 9, 5)),
    ],
)
def test_experts(db, name, expected):
    path = f"traces/{name}.bin.zst"
    hotness = rows(db, "SELECT expert_id, token_count FROM tt.expert_hotness(?)", path)
    assert (len(rows(db, "FROM tt.expert_selections(?)", path)), len(hotness), *hotness[0]) == expected


def test_selections_equal_the_routing_that_was_logged_apart(db, unpack):
    with unpack("granite-code.routing.tsv").open() as file:
        lines = [line for line in csv.DictReader(file, delimiter="\t") if line["token_id"] != "0"]
    expected = {
        (int(line["token_id"]), int(line["weight"].split(".")[1]), rank, int(expert))
        for line in lines
        for rank, expert in enumerate(line["ids"].split(","), 1)
    }
    sql = (
        "SELECT token_id, layer_id, rank, expert_id FROM tt.expert_selections('traces/granite-code.bin.zst')"
    )
    assert rows(db, sql) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "model", "accesses", "passes", "bytes_a_pass"),
    [
        ("granite-code", "granite-f16.gguf", 73_953, 99, 858_992_640),
        ("granite-story", "granite-f16.memory-map.json", 73_953, 99, 858_992_640),
        ("tiny-gptoss", "tiny-gptoss.gguf", 12_369, 19, 8_414_592),
        ("tiny-gptoss", "tiny-gptoss.memory-map.json", 12_369, 19, 8_414_592),
        ("smollm2-256", "smollm2.gguf", 273 * 7, 7, 269_101_440),
        ("smollm2-chunked", "smollm2.memory-map.json", 273 * 3, 3, 269_101_440),
        ("smollm2-split", "smollm2-00002-of-00003.gguf", 273 * 3, 3, 269_101_440),
    ],
)
def test_bytes(db, name, model, accesses, passes, bytes_a_pass):
    files, total = (f"traces/{name}.bin.zst", f"models/{model}"), passes * bytes_a_pass
    assert one(db, "SELECT count(*), sum(bytes_read) FROM tt.weight_accesses(?, ?)", *files) == (
        accesses,
        total,
    )
    assert one(db, "SELECT sum(access_count), sum(bytes_read) FROM tt.memory_hotness(?, ?)", *files) == (
        accesses,
        total,
    )
    assert one(db, "SELECT sum(bytes_read) FROM tt.heatmap_bins(?, ?)", *files) == pytest.approx(total)


def test_views_of_weights_read_their_own_size(db):
    sql = "SELECT list(bytes_read) FROM tt.weight_accesses('traces/smollm2-weight-views.bin.zst', 'models/smollm2.gguf')"
    assert sorted(one(db, sql)) == [10_384, 11_520] + [663_552] * 6


@pytest.mark.parametrize(
    "model",
    [
        "granite-f16",
        "granite-q4",
        "smollm2",
        "tiny-gptoss",
        *(f"smollm2-0000{n}-of-00003" for n in (1, 2, 3)),
    ],
)
def test_gguf_headers(db, model):
    with open(f"models/{model}.tensors.csv") as file:
        expected = sorted(tuple(row) for row in list(csv.reader(file))[1:])
    sql = """SELECT tensor_name, offset_start::TEXT, size_bytes::TEXT, ggml_type, array_to_string(shape, 'x')
        FROM read_memory_map(?, split_experts := false) WHERE shard = ?"""
    shard = int(model[12]) - 1 if "-of-" in model else 0
    assert sorted(rows(db, sql, f"models/{model}.gguf", shard)) == expected


@pytest.mark.parametrize(
    ("name", "ops", "prompt"),
    [("gpt-oss-20b", 1696, 2), ("tinyllama-f16", 850, 3), ("tinyllama-q4-256", 582, None)],
)
def test_exports(db, name, ops, prompt):
    entries = json.loads(Path(f"exports/{name}/traces/token-00000.json").read_text())["entries"]
    sql = "SELECT timestamp_ns, operation_type, dst_name, src0_name FROM read_tensor_trace(?)"
    expected = [
        (e["timestamp_ns"], e["operation_type"], e["dst_name"], e["sources"][0]["name"]) for e in entries
    ]
    assert rows(db, sql, f"exports/{name}") == expected
    assert len(expected) == ops
    passes = rows(db, "SELECT pass_kind, pass_tokens FROM tt.token_stats(?)", f"exports/{name}")
    assert passes == [("warmup", 2), ("prompt", prompt or passes[1][1])]


def test_the_gpt_oss_map_and_buffers(db):
    sql = "SELECT count(*), max(offset_end) FROM read_memory_map('exports/gpt-oss-20b')"
    assert one(db, sql) == (2691, 13_792_639_168)
    peak = "SELECT max(allocated_bytes) FROM tt.buffer_usage(?)"
    assert one(db, peak, "exports/gpt-oss-20b/buffer-timeline.json") == 3_240_099_840
    assert one(db, peak, "traces/tiny-gptoss.buffer_stats.jsonl") == 3_145_728 + 2_359_296


NO_DECODE = {"no_decode_passes", "incomplete_expert_ids"}
WRONG_MAP = {"map_overlaps", "map_offsets_differ", "map_sizes_differ", "missing_weights"}


@pytest.mark.parametrize(
    ("trace", "model", "codes"),
    [
        ("granite-code", "models/granite-f16.gguf", set()),
        ("granite-experts-only", "models/granite-f16.memory-map.json", set()),
        ("tiny-gptoss", "models/tiny-gptoss.gguf", set()),
        ("smollm2-chunked", "models/smollm2.gguf", set()),
        ("smollm2-split", "models/smollm2-00001-of-00003.gguf", set()),
        ("granite-killed", "models/granite-f16.gguf", {"truncated_pass"}),
        ("granite-q4-repacked", "models/granite-q4.gguf", {"missing_weights"}),
        ("smollm2-256", "models/smollm2.gguf", {"truncated_names"}),
        ("granite-q4-repacked", "broken/granite-q4.gguf-dump.csv", WRONG_MAP),
        ("exports/gpt-oss-20b", "exports/gpt-oss-20b", NO_DECODE),
        ("exports/tinyllama-f16", "exports/tinyllama-f16", {"no_decode_passes"}),
        (
            "exports/gpt-oss-20b",
            "broken/gpt-oss-20b.memory-map.json",
            NO_DECODE | {"map_overlaps", "map_sizes_differ"},
        ),
        (
            "exports/tinyllama-q4-256",
            "broken/tinyllama-q4.memory-map.json",
            WRONG_MAP | {"no_decode_passes", "truncated_names", "unmapped_sources"},
        ),
    ],
)
def test_diagnose(db, trace, model, codes):
    trace = trace if "/" in trace else f"traces/{trace}.bin.zst"
    sql = "SELECT code, message FROM tt.diagnose(?, map := ?) WHERE severity <> 'note'"
    found = dict(rows(db, sql, trace, model))
    assert set(found) == codes
    if codes == {"missing_weights"}:
        assert (
            found["missing_weights"].startswith("144 weights") and "--no-repack" in found["missing_weights"]
        )


def test_another_models_map_is_an_error(db):
    with pytest.raises(duckdb.Error, match="hardly any"):
        rows(db, "FROM tt.heatmap_bins('traces/granite-code.bin.zst', 'models/smollm2.gguf')")
