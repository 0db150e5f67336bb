"""Writes what users install, for each platform that is named: the binaries, a wheel and a repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platforms
from binaries import EXTENSION, ROOT, Build
from platforms import Platform

DIST = ROOT / "build/dist"
# DuckDB looks under its exact version, so later patch releases of each series have a place too.
SERIES = ["1.4", "1.5", "2.0"]
PATCH_RELEASES = 13


def add_to_repository(platform: Platform, extension: Path) -> None:
    """For `INSTALL tensor_trace FROM '<folder>'`."""
    for series in SERIES:
        for patch in range(PATCH_RELEASES):
            place = DIST / "repository" / f"v{series}.{patch}" / platform.name / extension.name
            place.parent.mkdir(parents=True)
            place.hardlink_to(extension)


def write_wheel(platform: Platform, binaries: Path) -> None:
    environment = os.environ | {
        "TENSOR_TRACE_BINARIES": str(binaries),
        "TENSOR_TRACE_TAG": platform.wheel_tag,
    }
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(DIST)]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def main() -> None:
    chosen = dict.fromkeys(map(platforms.named, sys.argv[1:] or [os.environ.get("DUCKDB_PLATFORM", "")]))
    shutil.rmtree(DIST, ignore_errors=True)
    for platform in chosen:
        build, binaries = Build(platform, is_portable=True), DIST / platform.name
        build.extension(binaries)
        build.library(binaries)
        add_to_repository(platform, binaries / EXTENSION)
        if not platform.name.endswith("mingw"):
            write_wheel(platform, binaries)


if __name__ == "__main__":
    main()
