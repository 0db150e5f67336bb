"""Lays the extension out as a repository for `INSTALL tensor_trace FROM '<folder>'`."""

import shutil
import sys
from pathlib import Path

from append_footer import duckdb_platform, rust_target

# DuckDB looks under its exact version, so later patch releases of each series have a place too.
SERIES = ["1.4", "1.5", "2.0"]
PATCH_RELEASES = 13


def main() -> None:
    extension, repository = map(Path, sys.argv[1:])
    shutil.rmtree(repository, ignore_errors=True)
    platform = duckdb_platform(rust_target())
    first, *others = (
        repository / f"v{series}.{patch}" / platform / extension.name
        for series in SERIES
        for patch in range(PATCH_RELEASES)
    )
    first.parent.mkdir(parents=True)
    shutil.copy(extension, first)
    for place in others:
        place.parent.mkdir(parents=True)
        place.hardlink_to(first)


if __name__ == "__main__":
    main()
