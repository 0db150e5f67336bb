"""Pin plans as files."""

import argparse
import os
from pathlib import Path

from tensor_trace import connect
from tensor_trace.errors import Refusal

WRITE = """WITH pooled AS (FROM tt.pool({data}))
    SELECT shard, offset_start, offset_end, size_bytes, shard_end, plan_expert_share
    FROM tt.pin_plan('pooled', {model}, {ram}, dense_first := true)"""
READ = "FROM tt.read_plan({plan})"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def query(sql: str) -> list[tuple[int, ...]]:
    import duckdb

    try:
        with connect() as db:
            return db.execute(sql).fetchall()
    except duckdb.Error as error:
        raise Refusal(str(error).splitlines()[0].removeprefix("Invalid Input Error: ")) from None


def path_of(path: Path) -> str:
    """With a folder, so that it isn't taken for a table's name."""
    return literal(os.path.join(".", path))


def write(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    if output.exists() and output.suffix != ".csv":
        raise Refusal(f"{output} exists and is no .csv; name another output")
    plan = WRITE.format(
        data=path_of(arguments.data), model=path_of(arguments.model), ram=literal(arguments.ram)
    )
    ((ranges, size, share),) = query(f"""CREATE TABLE plan AS {plan};
        SELECT CASE WHEN count(*) = 0 THEN error('nothing fits; give --ram a size with a unit, such as 6GB') END FROM plan;
        COPY (SELECT * EXCLUDE (plan_expert_share) FROM plan) TO {path_of(output)} (FORMAT csv);
        SELECT count(*), sum(size_bytes), coalesce(max(plan_expert_share), 0) FROM plan""")
    print(
        f"{output} locks {size / 1e6:,.1f} MB in {ranges:,} ranges, which serve {share:.0%} of the data's reads of experts"
    )


def read(path: Path) -> list[tuple[int, ...]]:
    if not path.is_file():
        raise Refusal(f"{path} is no file; tensor-trace plan writes one")
    if not (ranges := query(READ.format(plan=path_of(path)))):
        raise Refusal(f"{path} has no ranges; tensor-trace plan writes a plan")
    return ranges
