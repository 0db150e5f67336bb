"""A real run's routing, as a plain table, gives the answers of its trace."""

import pytest

from support.host import one, rows

TRACE, MODEL = "traces/granite-code.bin.zst", "models/granite-f16.gguf"
TABLES = {
    # This log was written apart from the trace.
    "shuffled": """SELECT DISTINCT token_id, split_part(weight, '.', 2)::INT AS layer_id, string_split(ids, ',')::INT[] AS expert_ids
        FROM read_csv('traces/granite-code.routing.tsv.zst', delim = '\t') WHERE token_id > 0 ORDER BY hash(token_id, layer_id)""",
    "selections": f"FROM tt.expert_selections('{TRACE}')",
}
CALLS = [
    "expert_hotness(?)",
    "expert_totals(?)",
    "expert_stability(?, min_share := 0.3)",
    "expert_transitions(?)",
    "reuse_distances(?)",
    "routing_summary(?)",
    "cache_simulation(?, slots := [500, 1000])",
    f"memory_hotness(?, '{MODEL}')",
    f"ram_budget(?, '{MODEL}', ['1 GB'])",
    f"pin_plan(?, '{MODEL}', '1 GB')",
]


@pytest.mark.parametrize("table", TABLES)
def test_routing_gives_what_its_trace_does(db, table):
    db.execute(f"CREATE TABLE routed AS {TABLES[table]}")
    for call in CALLS:
        ours, theirs = (
            rows(db, f"SELECT * EXCLUDE (run) FROM tt.{call}", source) for source in ("routed", TRACE)
        )
        assert ours == [pytest.approx(row) for row in theirs] != [], call
    assert one(db, "SELECT count(*), sum(bytes_read) FROM tt.weight_accesses('routed', ?)", MODEL) == (
        73_953,
        99 * 858_992_640,
    )
