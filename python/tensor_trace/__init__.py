"""DuckDB connections with the tensor_trace extension loaded. All analysis is SQL: see `tt.help()`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

# Recording needs no DuckDB, and starts sooner without it.
if TYPE_CHECKING:
    import duckdb

__all__ = ["connect", "extension_path", "load"]


def extension_path() -> Path:
    """The binary, which any other DuckDB client on this machine can `LOAD` too."""
    return Path(__file__).with_name("tensor_trace.duckdb_extension")


def connect(
    database: str | os.PathLike[str] = ":memory:",
    read_only: bool = False,
    config: Mapping[str, str | bool | int | float] | None = None,
) -> duckdb.DuckDBPyConnection:
    """Like `duckdb.connect`, with unsigned extensions allowed and this one loaded."""
    import duckdb

    settings = {name: str(value) for name, value in (config or {}).items()}
    return load(
        duckdb.connect(os.fspath(database), read_only, {**settings, "allow_unsigned_extensions": "true"})
    )


def load(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Loads the extension into a connection that allows unsigned extensions, and returns it."""
    import duckdb

    if connection.execute("SELECT current_setting('allow_unsigned_extensions')").fetchall() != [(True,)]:
        raise duckdb.InvalidInputException(
            "this connection refuses unsigned extensions, and that can't be changed once it is open; use "
            "tensor_trace.connect(), or duckdb.connect(config={'allow_unsigned_extensions': 'true'})"
        )
    path = str(extension_path()).replace("'", "''")
    connection.execute(f"LOAD '{path}'").fetchall()
    return connection
