"""Runs that are read in many parts and simulated in many pieces, against NumPy and libCacheSim."""

import threading

import duckdb
import numpy as np
import pytest

from bench import shapes
from support import reference_caches
from support.host import one, rows

TOKENS, LAYERS, EXPERTS = 2100, 5, 32
IDS = np.concatenate(list(shapes.routing(TOKENS, LAYERS, EXPERTS)))
# By token, layer and expert.
CHOSEN = (IDS[..., None] == np.arange(EXPERTS)).any(axis=2)
OPENS = np.arange(TOKENS) % shapes.TOKENS_IN_A_TEXT == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    shapes.write_recording(folder / "long.ttr", TOKENS, LAYERS, EXPERTS)
    np.save(folder / "long.npy", IDS)
    # Over the 4 Mi requests of a piece.
    shapes.write_array(folder / "wide.npy", 3200)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("path", "opens"), [("long.ttr", OPENS), ("long.npy", np.arange(TOKENS) == 0)])
def test_counts_streaks_and_distances_carry_over_from_part_to_part(db, path, opens, threads):
    db.execute(f"SET threads = {threads}")
    streaks, longest, distances = np.zeros(CHOSEN.shape[1:], int), 0, []
    for token, chosen in enumerate(CHOSEN):
        if opens[token]:
            last, streaks = np.full(chosen.shape, -1), streaks * 0
        streaks = (streaks + 1) * chosen
        longest = np.maximum(longest, streaks)
        distances += list(token - last[chosen & (last >= 0)])
        last[chosen] = token
    sql = "SELECT token_count, longest_streak FROM tt.expert_stability(?, 0) ORDER BY layer_id, expert_id"
    assert rows(db, sql, path) == list(zip(CHOSEN.sum(axis=0).ravel(), longest.ravel(), strict=True))
    sql = "SELECT distance, reuses FROM tt.reuse_distances(?)"
    assert rows(db, sql, path) == list(zip(*np.unique(distances, return_counts=True), strict=True))
    sql = "SELECT token_count FROM tt.expert_totals(?) ORDER BY expert_id"
    assert rows(db, sql, path) == [(count,) for count in CHOSEN.any(axis=1).sum(axis=0)]
    overlap = (CHOSEN[1:] & CHOSEN[:-1])[~opens[1:]].sum(axis=2).mean(axis=0) / shapes.TOP_K
    assert one(
        db, "SELECT list(previous_overlap ORDER BY layer_id) FROM tt.routing_summary(?)", path
    ) == pytest.approx(overlap)


@pytest.mark.parametrize(
    "call",
    [
        "token_stats({})",
        "diagnose({}, 'long.ttr')",
        "expert_importance({})",
        "cache_simulation({}, scope := 'layer', hold := true)",
        "ram_budget({}, 'long.ttr', ['3 GB', '4 GB'], ['lru', 'belady', 'page_cache'], unit := 'expert')",
        "summary({}, 'long.ttr')",
    ],
)
def test_a_file_gives_what_a_table_of_it_does(db, call):
    db.execute("CREATE TABLE whole AS FROM read_routing('long.ttr') ORDER BY hash(token_id, layer_id)")
    of_file, of_table = (rows(db, f"FROM tt.{call.format(name)}") for name in ("'long.ttr'", "'whole'"))
    assert of_file == of_table
    assert of_file or "diagnose" in call


def test_a_prompt_that_spans_parts_is_one_batch(db, tmp_path):
    """It reads each expert once, and each of the other tokens reads its own."""
    np.savez(path := tmp_path / "prompted.npz", routed=IDS, prompt_tokens=2000)
    sql = "SELECT accesses FROM tt.cache_simulation(?, [9], 'lru', passes := ['prompt', 'decode'], unit := 'expert')"
    assert one(db, sql, path) == CHOSEN[:2000].any(axis=0).sum() + CHOSEN[2000:].sum()


def test_a_simulation_of_several_pieces_is_libcachesims(db, folder):
    keys = shapes.slice_keys(np.load("wide.npy"))
    log = shapes.write_cache_log(folder / "wide.oracleGeneral", keys)
    sql = "SELECT policy, hits FROM tt.cache_simulation('wide.npy', [5000, 20000], ['belady', 'lru']) WHERE slots = 5000"
    assert rows(db, sql) == [(name, *reference_caches.hits(log, name, [5000])) for name in ("belady", "lru")]


def test_a_sweep_of_hours_ends_at_an_interrupt(db):
    interrupter = threading.Timer(0.5, db.interrupt)
    interrupter.start()
    with pytest.raises(duckdb.InterruptException):
        rows(db, "FROM tt.cache_simulation('wide.npy', range(1, 40000))")
    assert one(db, "SELECT accesses FROM tt.cache_simulation('long.npy', [9], 'lru')") == 3 * IDS.size


def test_a_prediction_takes_stretches_from_all_of_a_long_run(db):
    """Its first 1,000 tokens choose alike, and would need no more than one token's experts."""
    db.execute("""CREATE TABLE turning AS
        SELECT * REPLACE (if(token_id < 1100, range(8)::INT[], expert_ids) AS expert_ids) FROM read_routing('long.ttr')""")
    said = dict(
        rows(db, "SELECT topic, sentence FROM tt.summary('turning', 'long.ttr', disk_speed := '1 MB/s')")
    )
    assert "replays 1,000 tokens" in said["basis"]
    assert "That holds them all" in said["ram"]


def test_two_simulations_in_one_prepared_statement(db):
    sizes = ", ".join(
        f"(SELECT hits FROM tt.cache_simulation('long.npy', [{slots}], 'lru'))" for slots in (0, 9999)
    )
    db.execute(f"PREPARE twice AS SELECT {sizes}")
    assert [one(db, "EXECUTE twice") for _ in range(2)] == [(0, 3 * (IDS.size - LAYERS * EXPERTS))] * 2
