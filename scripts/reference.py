"""Prints docs/reference.md from the declarations in the built extension."""

import re
import sys
from itertools import groupby

import duckdb

INTRODUCTION = """# SQL reference

<!-- Written by `make docs` from the declarations in src/functions and sql. -->

Sizes are bytes, times are `_ns` or `_ms`, shares and rates run from 0 to 1, and ranges are half-open.
Scalar functions give NULL for NULL.

| Macro parameter | Takes |
| --- | --- |
| `trace`, `before`, `after`, `test` | A tensor trace or, where that is enough, [routing or counts](inputs.md), in any of the ways below. |
| `map` and all other inputs | A path that its reader takes, a Parquet file, or the name of a table, view or CTE with the reader's columns. That is how to filter by token or layer, or to pass `ignore_errors`. A file beats a table of the same name, and a table beats a folder; `'"name"'` is always a table. |
| `passes` | A list of `'warmup'`, `'prompt'` and `'decode'`. By default a macro counts a run's decode passes, or its prompt passes if it has none, because only one-token passes log all their experts. Those that list passes or time ops show every kind. |

A size may have a unit, as in `'16 KiB'` or `'8 GB'`. Choices of experts are counted by token, and reads
by pass. A trace doesn't tell a batch's tokens apart, so there a batch counts as one token. Shares and
distances are over what was counted, after any filter. Results come sorted, start with `run` and never mix runs, unless an entry says otherwise.

The macros live in the in-memory catalog `tt`. If your own database has that name they are in
`tt_macros`, and if you have a schema of that name, write `tt.main.expert_hotness(...)`. Names that
start with an underscore are internal and may change."""


def column_table(columns: str) -> str:
    # The four source slots differ in nothing but their number.
    lines = [line.replace("src0", "srcN") for line in columns.splitlines() if not re.match("src[1-3]", line)]
    rows = ["| `{}` | {} |".format(*line.split("\t")) for line in lines]
    return "\n".join(["| Column | Meaning |", "| --- | --- |", *rows]) if rows else ""


def main() -> None:
    db = duckdb.connect(config={"allow_unsigned_extensions": "true"})
    db.execute(f"LOAD '{sys.argv[1]}'")
    entries = db.execute(
        "SELECT topic, name, signature, description, example, columns FROM _tt_help()"
    ).fetchall()
    parts = [INTRODUCTION]
    for topic, own in groupby(entries, lambda entry: entry[0]):
        parts.append(f"## {topic}")
        for _, name, signature, description, example, columns in own:
            parts += [
                f"### {name}",
                f"`{signature}`",
                description,
                column_table(columns),
                f"```sql\n{example};\n```",
            ]
    print("\n\n".join(filter(None, parts)))


if __name__ == "__main__":
    main()
