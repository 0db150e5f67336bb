"""Routing and counts from other tools, against NumPy's counts of the same ids."""

import gzip
import json
import struct

import duckdb
import numpy as np
import pytest
import zstandard

from support import logs
from support.host import HAS_HOST_FILE_SYSTEM, one, rows
from support.logs import IDS, PROMPT, counts

BOTH = "passes := ['prompt', 'decode']"


@pytest.fixture(autouse=True)
def files(here):
    logs.write_all(here)


def hot(db, source, options="passes := NULL"):
    found = rows(db, f"SELECT layer_id, expert_id, token_count FROM tt.expert_hotness(?, {options})", source)
    return {(layer, expert): count for layer, expert, count in found}


def listed(db, call):
    return [ids for (ids,) in rows(db, f"SELECT expert_ids FROM {call} ORDER BY token_id, layer_id")]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["u1", "i1", "<i2", ">u2", "<i4", ">i4", "<i8", ">u8"])
def test_any_integer_array(db, kind, order):
    np.save("any.npy", IDS.astype(kind, order=order))
    assert listed(db, "read_routing('any.npy')") == IDS.reshape(-1, 2).tolist()


def test_padding_the_prompt_and_the_first_layer(db):
    padded = np.concatenate([IDS, np.full((21, 3, 1), -1)], axis=2).astype(">i2")
    padded[:8, 2] = -1
    np.save("padded.npy", padded)
    assert hot(db, "padded.npy") == counts(padded)
    sql = """SELECT pass_kind, count(DISTINCT pass_id), count(DISTINCT token_id), min(layer_id), max(position)
        FROM read_routing('padded.npy', prompt_tokens := 9, first_layer := 3) GROUP BY ALL ORDER BY ALL"""
    assert rows(db, sql) == [("decode", 12, 12, 3, 20), ("prompt", 1, 9, 3, 8)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(db, save):
    save("one.npz", tokens=np.arange(21), ids=IDS, prompt_len=PROMPT, logits=logs.LOGITS)
    assert hot(db, "one.npz") == counts(IDS[PROMPT:])
    save("two.npz", a=IDS[:5], b=IDS)
    with pytest.raises(duckdb.Error, match="member := 'name'"):
        hot(db, "two.npz")
    assert len(listed(db, "read_routing('two.npz', member := 'a')")) == 15


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
@pytest.mark.parametrize("name", ["routed.npy", "imatrix.gguf", "vllm-response.json", "choices.csv"])
def test_files_are_told_from_their_content(db, here, name, pack):
    db.execute(
        "COPY (FROM read_routing('routed.npy') SELECT token_id, layer_id, expert_ids) TO 'choices.csv'"
    )
    for copy in ("copy-1", "copy-2"):
        (here / copy).write_bytes(pack((here / name).read_bytes()))
    assert hot(db, "copy-1", BOTH) == counts(IDS)
    sql = f"SELECT run, sum(token_count) FROM tt.expert_hotness('copy-*', {BOTH}) GROUP BY run ORDER BY run"
    assert [(run.removeprefix("./"), total) for run, total in rows(db, sql)] == [
        ("copy-1", 126),
        ("copy-2", 126),
    ]


def test_responses(db, here):
    assert hot(db, "vllm-response.json") == counts(IDS[PROMPT:])
    older = {
        "choices": [{"routed_experts": IDS[PROMPT:].tolist()}],
        "prompt_routed_experts": IDS[:PROMPT].tolist(),
    }
    responses = [logs.vllm(IDS[4:]), logs.vllm(IDS, IDS[:11], generated=13 + 3), older]
    (here / "lines.jsonl").write_text("".join(json.dumps(response) + "\n" for response in responses))
    (here / "list.json").write_text(json.dumps(responses, indent=1))
    sql = """SELECT min(position), count(*) FILTER (pass_kind = 'prompt'), count(*) FILTER (pass_kind = 'decode')
        FROM read_routing(?) WHERE layer_id = 0 GROUP BY sequence_id ORDER BY sequence_id"""
    assert (
        rows(db, sql, "lines.jsonl")
        == rows(db, sql, "list.json")
        == [(4, 5, 12), (0, 9, 12), (9, 0, 2), (0, 9, 12)]
    )


def test_sglang_has_dense_layers_as_zeros(db, here):
    (here / "dense.json").write_text(
        json.dumps(logs.sglang(np.concatenate([np.zeros((21, 2, 2)), IDS], axis=1)))
    )
    logs.write_map(here / "deep.json", [2, 3, 4])
    for option in ("", ", map := 'deep.json'"):
        db.execute(
            f"CREATE OR REPLACE VIEW routed AS FROM read_routing('dense.json', shape := [5, 2]{option})"
        )
        assert hot(db, "routed") == {(layer + 2, id): n for (layer, id), n in counts(IDS[PROMPT:]).items()}


def test_layers_line_up_with_a_map(db, here):
    logs.write_map(here / "spaced.json", [1, 3, 5])
    expected = sorted((2 * layer + 1, id, count) for (layer, id), count in counts(IDS).items())
    for sql in [
        "SELECT layer_id, expert_id, access_count FROM tt.memory_hotness('routed.npy', 'spaced.json') WHERE expert_id >= 0 AND access_count > 0",
        "SELECT layer_id, expert_id, count(*) FROM tt.weight_accesses('routed.npy', 'spaced.json') WHERE expert_id >= 0 GROUP BY ALL",
        "SELECT layer_id, expert_id, token_count FROM tt.expert_importance('routed.npy', 'spaced.json') WHERE token_count > 0",
        "SELECT layer_id, unnest(expert_ids), 1 FROM read_routing('routed.npy', map := 'spaced.json')",
    ]:
        assert rows(db, f"SELECT #1, #2, sum(#3) FROM ({sql}) GROUP BY ALL ORDER BY ALL") == expected


@pytest.mark.parametrize(
    "call",
    [
        "tt.memory_hotness('routed.npy', 'm.json')",
        "tt.ram_budget('routed.npy', 'm.json', 1)",
        "read_routing('routed.npy', map := 'm.json')",
        "tt.expert_importance('routed.npy', 'm.json')",
    ],
)
@pytest.mark.parametrize(
    ("layers", "experts", "code"), [([0, 1, 2, 3], 8, "missing_layers"), ([0, 1, 2], 4, "unmapped_experts")]
)
def test_another_models_map(db, here, call, layers, experts, code):
    logs.write_map(here / "m.json", layers, experts)
    with pytest.raises(duckdb.Error, match="pass the model that ran"):
        rows(db, f"FROM {call}")
    assert rows(db, "SELECT code FROM tt.diagnose('routed.npy', 'm.json')") == [(code,)]


def test_an_imatrix(db):
    assert hot(db, "imatrix.gguf") == counts(IDS)
    sql = "SELECT layer_id, expert_id, token_share, mean_energy, mean_weight FROM tt.expert_importance('imatrix.gguf')"
    assert rows(db, sql) == [
        (*expert, count / 21, 4 * (expert[1] + 1), None) for expert, count in counts(IDS).items()
    ]
    db.execute("CREATE TABLE kept AS FROM read_imatrix('imatrix.gguf')")
    assert hot(db, "kept") == counts(IDS)
    assert rows(db, "SELECT code FROM tt.diagnose('imatrix.gguf')") == [("counts_only",)]


LEGACY = struct.pack("<ii", 1, 13) + b"output.weight" + struct.pack("<iif", 1, 1, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (logs.npy(IDS)[:-8], "should have 1008 bytes, but the file ends after 1000"),
        (logs.npy(IDS) * 2, "more bytes follow"),
        (logs.npy(IDS).replace(b"(21, 3, 2), }    ", b"(21000000, 3, 2)}"), "the file ends after 1008"),
        (
            logs.npy(np.asfortranarray(IDS)).replace(b"(21, 3, 2), }    ", b"(21000000, 3, 2)}"),
            "over the limit",
        ),
        (logs.npy(IDS.astype(object)), "never unpickled"),
        (logs.npy(IDS.astype("f4")), "holds <f4"),
        (logs.npy(IDS[0]), "reshape it"),
        (logs.npy(IDS - 2), "-2 is no expert"),
        (logs.npy(IDS.transpose(2, 1, 0)), "a token chooses an expert once"),
        (json.dumps(logs.sglang(IDS)).encode(), r"shape := \[layers, top_k\]"),
        (json.dumps(logs.vllm(IDS, prompt=3)).encode(), "21 rows don't fit a prompt of 3"),
        (b'{"choices": [{"text": "x", "routed_experts": null}]}', "--enable-return-routed-experts"),
        (LEGACY, "no counts by expert"),
    ],
    ids=range(13),
)
def test_a_bad_file_says_why(db, here, content, message):
    (here / "bad").write_bytes(content)
    with pytest.raises(duckdb.Error, match=f'"bad": .*{message}'):
        hot(db, "bad")


def test_an_imatrix_that_is_cut_short_or_misplaced(db, here):
    (here / "cut.gguf").write_bytes((here / "imatrix.gguf").read_bytes()[:-40])
    for call, message in [
        ("tt.expert_hotness('cut.gguf')", "the file ends before"),
        ("tt.reuse_distances('imatrix.gguf')", "counts, but no tokens and so no order"),
        ("tt.op_stats('routed.npy')", "routing, but no ops"),
        ("tt.memory_hotness('routed.npy', 'imatrix.gguf')", "looks like an imatrix"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            rows(db, f"FROM {call}")


TABLE = "Token_ID,LAYER_ID,Expert_Id,weight\n" + "".join(
    f"{t},{layer},{id},0.5\n" for t, layer, _, id in logs.CHOICES
)
SAVED = {
    "plain": TABLE.encode(),
    "tabs in UTF-16": TABLE.replace(",", "\t").encode("utf-16"),
    "semicolons": TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed line ends": TABLE.replace("5\n1,", "5\r\n  \n1,").replace("Token_ID", "Token Id").encode(),
    "titles and gaps": ("My run, second try\n\n" + TABLE.replace("\n3,0", "\n,,,\n\n3,0")).encode(),
}


@pytest.mark.parametrize("variant", SAVED)
def test_text_as_people_save_it(db, here, variant):
    (here / "saved.txt").write_bytes(SAVED[variant])
    assert hot(db, "saved.txt") == counts(IDS)
    assert rows(db, "SELECT DISTINCT mean_weight FROM tt.expert_importance('saved.txt')") == [(0.5,)]


def test_a_count_that_may_mean_thousands(db, here):
    (here / "counts.csv").write_text("layer_id;expert_id;count\n0;1;1.000\n")
    with pytest.raises(duckdb.Error, match=r'counts.csv": count "1\.000" is ambiguous'):
        hot(db, "counts.csv")


@pytest.mark.parametrize("name", logs.RECIPES)
def test_the_manuals_recipes(db, name):
    db.execute(logs.RECIPES[name])
    assert hot(db, "routed", BOTH) == counts(IDS)
    if name != "hot-list.txt":
        found = rows(db, f"SELECT expert_ids FROM tt.routing('routed', {BOTH})")
        assert [ids for (ids,) in found] == IDS.reshape(-1, 2).tolist()
    if "pass_kind" in logs.RECIPES[name]:
        assert hot(db, "routed") == counts(IDS[PROMPT:])


def test_a_strided_view_that_was_read_flat(db, here):
    flat = (
        np.argsort(-logs.LOGITS)
        .transpose(1, 0, 2)
        .reshape(3, -1)[:, :42]
        .reshape(3, 21, 2)
        .transpose(1, 0, 2)
    )
    np.save("flat.npy", flat)
    (here / "flat.csv").write_text(
        "layer_id,expert_id\n" + "".join(f"{layer},{id}\n" for (_, layer, _), id in np.ndenumerate(flat))
    )
    sql = "SELECT code FROM tt.diagnose(?) WHERE severity <> 'note'"
    assert [rows(db, sql, name) for name in ("flat.npy", "flat.csv", "routed.npy")] == [
        [("misread_ids",)]
    ] * 2 + [[]]


@pytest.mark.skipif(not HAS_HOST_FILE_SYSTEM, reason="needs DuckDB 1.5.6")
@pytest.mark.parametrize("name", ["routed.npy", "imatrix.gguf", "route.csv"])
def test_a_forbidden_file_is_not_looked_at(db, name):
    db.execute("SET enable_external_access = false")
    with pytest.raises(duckdb.Error, match="permission denied"):
        one(db, "FROM tt.reuse_distances(?)", name)


def test_an_imatrix_tells_another_models_map(db, here):
    logs.write_map(here / "m.json", [0, 1, 2])
    (here / "m.json").write_text((here / "m.json").read_text().replace("ffn_up", "ffn_down"))
    with pytest.raises(duckdb.Error, match="its experts have another shape"):
        rows(db, "FROM tt.pin_plan('imatrix.gguf', 'm.json', '1 MB')")
    assert one(db, "SELECT code FROM tt.diagnose('imatrix.gguf', 'm.json') LIMIT 1") == "map_sizes_differ"
