"""Rules that hold for every macro, checked on each one that `tt.help()` lists."""

import re

import pytest

from support.host import ROOT, connect, one, rows

SOURCES = {path.name: re.sub(r"--.*", "", path.read_text()) for path in (ROOT / "sql").glob("*.sql")}
with connect() as connection:
    HELP = rows(connection, "SELECT name, signature, columns FROM _tt_help() WHERE name LIKE 'tt.%'")
OF_TRACES = {
    name: signature for name, signature, _ in HELP if "(trace" in signature and name != "tt.workspace"
}
ARGUMENTS = {
    "map": "'map.json'",
    "budgets": "[3000]",
    "budget_bytes": "8192",
    "blktrace": "'capture'",
    "extents": "'small.filefrag'",
}


TABLES = [name for name, _, columns in HELP if name in OF_TRACES and not columns.startswith("picture")]


def reader_of(name):
    return "read_activation_stats" if name == "tt.layer_health" else "read_tensor_trace"


def call(name, trace):
    required = [word for word in OF_TRACES[name].split("(", 1)[1].split(":=")[0].split(",")]
    required = [word.strip(" )") for word in required[1 : -1 if ":=" in OF_TRACES[name] else None]]
    return f"FROM {name}({', '.join([repr(trace), *(ARGUMENTS[word] for word in required)])})"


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


@pytest.mark.parametrize("name", OF_TRACES)
def test_the_trace_is_scanned_once(db, here, name):
    plan = one(db, f"EXPLAIN (FORMAT json) {call(name, 'small.bin')}")[1]
    assert len(re.findall(f'"Function": "({reader_of(name)}|_tt_folded_ops)"', plan, re.IGNORECASE)) == 1


@pytest.mark.parametrize("name", sorted(set(OF_TRACES) - {"tt.report", "tt.ops"}))
def test_files_tables_and_parquet_give_the_same(db, here, name):
    trace = "recorded.bin" if name == "tt.layer_health" else "small.bin"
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


@pytest.mark.parametrize("name", TABLES)
def test_an_empty_trace_gives_no_rows(db, here, name):
    assert rows(db, call(name, "empty.bin")) == []


@pytest.mark.parametrize(
    ("name", "columns"),
    [(n, c) for n, _, c in HELP if n in OF_TRACES and n != "tt.ops"],
    ids=lambda text: text[:24],
)
def test_the_documented_columns_are_the_real_ones(db, here, name, columns):
    documented = [word for line in columns.splitlines() for word in line.split("\t")[0].split(", ")]
    assert [row[0] for row in rows(db, f"DESCRIBE {call(name, 'small.bin')}")] == documented


@pytest.mark.parametrize("file", SOURCES)
def test_no_cte_can_hide_a_users_table(file):
    ctes = re.findall(r"(\w+) AS (?:MATERIALIZED )?\(\s*(?:SELECT|FROM|WITH)", SOURCES[file])
    assert [name for name in ctes if not name.startswith("_tt_")] == []


def test_no_parameter_can_replace_a_column(db, here):
    readers = ["read_tensor_trace('small.bin')", "read_memory_map('map.json')"]
    columns = {row[0] for reader in readers for row in rows(db, f"DESCRIBE FROM {reader}")}
    for source in SOURCES.values():
        for name, parameters, body in re.findall(r"MACRO ([\w.]+)\((.*?)\) AS(.*?);\n", source, re.DOTALL):
            for parameter in re.findall(r"(?:^|,)\s*(\w+)", parameters):
                assert parameter not in columns, name
                # Once a macro has made such a column, a bare mention after that would be the parameter.
                later = re.split(
                    rf"\bAS {parameter}\b", re.sub(r"'.*?'|tt\.main\.\w+\(.*?\)", "", body), maxsplit=1
                )[1:]
                assert not re.search(rf"(?<![.\w])(?<!AS ){parameter}\b", "".join(later)), (name, parameter)
