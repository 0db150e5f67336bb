"""The public interface of a loaded extension: names, parameters and column types."""

import re

from support.host import connect, rows

with connect() as _connection:
    MACROS = rows(_connection, "SELECT name, signature, columns FROM _tt_help() WHERE name LIKE 'tt.%'")
OF_TRACES = {name: text for name, text, _ in MACROS if "(trace" in text and name != "tt.workspace"}
TABLES = [name for name, _, columns in MACROS if name in OF_TRACES and not columns.startswith("picture")]

# What the functions are given, from the files of `support.small`.
ARGUMENTS = {
    "trace": "'small.bin'",
    "before": "'small.bin'",
    "after": "'other.bin'",
    "map": "'map.json'",
    "budgets": "[3000]",
    "budget_bytes": "8192",
    "blktrace": "'capture'",
    "extents": "'small.filefrag'",
    "events": "'buffer_stats.jsonl'",
    "stacks": "'small.bin'",
}

NEEDED_TOO = {
    "tt.report": ["'map.json'"],
    "tt.summary": ["'map.json'"],
    "tt.predict_speed": ["[3000]", "'1 GB/s'", "10"],
}


def parameters(signature):
    """Each parameter's name, and whether it is required."""
    listed = re.sub(r"\[.*?\]|'.*?'", "", signature[signature.index("(") + 1 : signature.rindex(")")])
    return [(part.split()[0], ":=" not in part) for part in listed.split(",") if part.strip()]


def call(signature, **given):
    """A query that passes the required parameters."""
    arguments = ARGUMENTS | {"path": "'small.bin'"} | {name: repr(value) for name, value in given.items()}
    required = [arguments[name] for name, is_required in parameters(signature) if is_required]
    name = signature.split("(")[0]
    return f"FROM {name}({', '.join(required + NEEDED_TOO.get(name, []))})"


def describe(db, name):
    """A function's parameters, with `?` after optional ones, and its columns or its result's type."""
    ((signature,),) = rows(db, "SELECT signature FROM tt.help() WHERE name = ?", name)
    sql = """SELECT function_type, parameters, parameter_types, return_type FROM duckdb_functions()
        WHERE function_name = ? AND database_name IN ('tt', 'system')"""
    ((kind, names, types, result),) = rows(db, sql, name.removeprefix("tt."))
    if kind == "scalar":
        return {"parameters": types, "columns": [result]}
    documented = parameters(signature)
    if kind == "table":
        assert {name for name, is_required in documented if not is_required} <= set(names)
    else:
        assert [name for name, _ in documented] == names
    return {
        "parameters": [name + ("" if is_required else "?") for name, is_required in documented],
        "columns": [f"{column} {kind}" for column, kind, *_ in rows(db, f"DESCRIBE {call(signature)}")],
    }
