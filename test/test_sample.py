"""The stored recording behind `make demo`, against what is known of its model and text."""

from support.host import ROOT, one, rows

TRACE, MAP = ROOT / "sample/granite.bin.zst", ROOT / "sample/granite.memory-map.json"


def test_a_decode_pass_reads_what_the_models_shapes_say(db):
    attention, experts, router, norms = (
        2 * 1024 * (1024 + 512) * 2,
        8 * 3 * 1024 * 512 * 2,
        32 * 1024 * 4,
        2 * 4096,
    )
    # One row of the embedding, the last norm, and the whole embedding again as the output.
    expected = 24 * (attention + experts + router + norms) + 1024 * 2 + 4096 + 49155 * 1024 * 2
    sql = "SELECT sum(bytes_read) FROM tt.weight_accesses(?, ?) GROUP BY pass_id"
    assert rows(db, sql, TRACE, MAP) == [(expected,)] * 63
    assert rows(db, "FROM tt.diagnose(?, ?)", TRACE, MAP) == []


def test_its_trailers_are_read(db):
    sql = """SELECT string_agg(token_text, '' ORDER BY pass_id), bool_and(is_whole) FROM (
        SELECT pass_id, token_text, bool_and(experts_complete) AND count(duration_ns) = count(*) AS is_whole
        FROM read_tensor_trace(?) GROUP BY ALL)"""
    text, is_whole = one(db, sql, TRACE)
    assert text.startswith(" stood in the hallway. He looked out over the horizon")
    assert is_whole
