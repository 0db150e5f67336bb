"""Other tools' files give the figures that were published with them."""

import pytest

from support.host import one, rows
from support.logs import RECIPES

GENERATED, ALL = [7, 5, 4, 3, 0, 2, 2, 1], [14, 6, 8, 7, 1, 2, 2, 2]
# With the option that a file needs, and what a macro counts of it by default.
FILES = {
    "trace.bin.zst": ("", GENERATED),
    "imatrix.gguf": ("", ALL),
    "counts.csv": ("", ALL),
    "routed.npy": ("prompt_tokens := 9", GENERATED),
    "vllm-response.json": ("", GENERATED),
    "sglang-response.json": ("shape := [3, 2]", GENERATED),
    "layer-expert.csv": ("", ALL),
    "position-layer-ids.csv": ("", GENERATED),
    "cache_dump.csv": ("", GENERATED),
    "steps.json": ("", GENERATED),
    "ids-and-gates.txt": ("", GENERATED),
    "hot-list.txt": ("", ALL),
}


@pytest.mark.parametrize("name", FILES)
def test_the_toy_run(db, monkeypatch, name):
    monkeypatch.chdir("routing/toy")
    option, expected = FILES[name]
    if option or name in RECIPES:
        db.execute(RECIPES.get(name, f"CREATE VIEW routed AS FROM read_routing('{name}', {option})"))
        name = "routed"
    sql = "SELECT list(token_count) FROM tt.expert_importance(?, 'model.gguf') WHERE layer_id = 0"
    assert one(db, sql, name) == expected
    assert rows(db, "FROM tt.diagnose(?, 'model.gguf') WHERE severity <> 'note'", name) == []


def test_the_misread_log(db):
    db.execute(RECIPES["layer-expert.csv"].replace("layer-expert", "routing/toy/layer-expert-misread"))
    assert rows(db, "SELECT code FROM tt.diagnose('routed')") == [("misread_ids",)]


@pytest.mark.parametrize(("name", "expected"), [("qwen", (128, 36_864)), ("gptoss", (64, 4_608))])
def test_the_phone_runs(db, name, expected):
    db.execute(RECIPES["route.csv"].replace("route.csv", f"routing/phone/{name}.route.csv.zst"))
    assert one(db, "SELECT max(token_count), sum(selections) FROM tt.routing_summary('routed')") == expected
    assert rows(db, "FROM tt.diagnose('routed') WHERE severity <> 'note'") == []


@pytest.mark.parametrize(("name", "slots", "hits"), [("qwen", 1460, 29_597), ("gptoss", 237, 2066)])
def test_the_phone_engines_hits(db, name, slots, hits):
    db.execute(RECIPES["route.csv"].replace("route.csv", f"routing/phone/{name}.route.csv.zst"))
    sql = f"SELECT hit_rate, accesses FROM tt.cache_simulation('routed', [{slots}], 'lru', unit := 'expert', hold := true, after_prompt := true)"
    rate, accesses = one(db, sql)
    assert rate == pytest.approx(hits / accesses, abs=0.005)
