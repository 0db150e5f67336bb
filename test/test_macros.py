"""Rules that hold for every macro, checked on each one that `tt.help()` lists."""

import re

import pytest

from support import interface
from support.host import one, rows
from support.interface import MACROS as HELP
from support.interface import OF_TRACES, TABLES

OF_MANY_MACROS = {"tt.summary", "tt.report"}
NEED_A_RECORDING = ("tt.layer_health", "tt.expert_tokens")


def reader_of(name):
    return "read_activation_stats" if name == "tt.layer_health" else "read_tensor_trace"


def call(name, trace):
    if name in NEED_A_RECORDING and trace in ("small.bin", "killed.bin"):
        trace = "recorded.bin"
    return interface.call(OF_TRACES[name], trace=trace)


def test_help_lists_everything_public(db):
    listed = {name for (name,) in rows(db, "SELECT name FROM tt.help()")}
    sql = "SELECT 'tt.' || function_name FROM duckdb_functions() WHERE database_name = 'tt'"
    macros = {name for (name,) in rows(db, sql) if not name.startswith("tt._")}
    assert macros | {"read_tensor_trace", "read_memory_map", "tensor_layer"} <= listed
    assert (
        one(
            db, "SELECT count(*) FROM tt.help() WHERE description = '' OR example NOT LIKE '%' || name || '%'"
        )
        == 0
    )


@pytest.mark.parametrize("name", sorted(set(OF_TRACES) - OF_MANY_MACROS))
def test_the_trace_is_scanned_once(db, here, name):
    plan = one(db, f"EXPLAIN (FORMAT json) {call(name, 'small.bin')}")[1]
    scans = re.findall(
        f'"Function": "({reader_of(name)}|_tt_folded_ops|_tt_scan_[a-z]+)"', plan, re.IGNORECASE
    )
    # A narrow scan for its times and one for its routing are quicker than a shared copy.
    assert len(scans) == (2 if name == "tt.run_summary" else 1)


def test_a_parquet_files_form_is_that_of_its_top_columns_and_folders(db, here, tmp_path):
    table = "SELECT 1 AS Layer_ID, {token_id: 5, inner_: {operation_type: 'x'}} AS notes, 3 AS expert_id, 7 AS count"
    db.execute(f"COPY ({table}) TO '{tmp_path}/counts.parquet'")
    db.execute(f"COPY ({table}) TO '{tmp_path}/parts' (FORMAT parquet, PARTITION_BY Layer_ID)")
    for path in ("counts.parquet", "parts/*/*.parquet"):
        hot = f"SELECT layer_id, expert_id, token_count FROM tt.expert_hotness('{tmp_path}/{path}')"
        assert rows(db, hot) == [(1, 3, 7)]


@pytest.mark.parametrize("name", sorted(set(OF_TRACES) - {"tt.report", "tt.ops", "tt.pool"}))
def test_files_tables_and_parquet_give_the_same(db, here, name):
    trace = "recorded.bin" if name in NEED_A_RECORDING else "small.bin"
    db.execute(f"CREATE TABLE shuffled AS FROM {reader_of(name)}('{trace}') ORDER BY hash(entry_id)")
    db.execute("COPY shuffled TO 'ops.parquet'")
    expected = rows(db, call(name, trace))
    assert expected
    assert rows(db, call(name, "shuffled")) == rows(db, call(name, "ops.parquet")) == expected


@pytest.mark.parametrize("name", OF_TRACES)
def test_the_users_default_order_changes_nothing(db, here, name):
    expected = rows(db, call(name, "killed.bin"))
    db.execute("SET default_order = 'DESC'")
    assert rows(db, call(name, "killed.bin")) == expected


@pytest.mark.parametrize("name", sorted(set(TABLES) - {"tt.diagnose", "tt.summary", "tt.layer_health"}))
def test_an_empty_trace_gives_no_rows(db, here, name):
    assert rows(db, call(name, "empty.bin")) == []


@pytest.mark.parametrize(
    ("name", "columns"),
    [(n, c) for n, _, c in HELP if n in OF_TRACES and n not in ("tt.ops", "tt.pool")],
    ids=lambda text: text[:24],
)
def test_the_documented_columns_are_the_real_ones(db, here, name, columns):
    documented = [word for line in columns.splitlines() for word in line.split("\t")[0].split(", ")]
    assert [f"{row[0]} {row[1]}" for row in rows(db, f"DESCRIBE {call(name, 'small.bin')}")] == documented
