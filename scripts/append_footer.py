"""Turns the compiled library into a DuckDB extension by appending the footer that LOAD checks."""

import argparse
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The stable C API of this version is in every later DuckDB, so one binary serves them all.
ABI = "C_STRUCT"
C_API_VERSION = "v1.2.0"
FIELD_BYTES = 32
SIGNATURE_BYTES = 256


def project_version() -> str:
    found = re.search(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)
    if not found:
        raise SystemExit("Cargo.toml has no version")
    return found[1]


def rust_target() -> str:
    about = subprocess.check_output(["rustc", "-vV"], text=True)
    return os.environ.get("CARGO_BUILD_TARGET") or about.split("host: ")[1].split()[0]


def duckdb_platform(target: str) -> str:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(target.split("-")[0])
    system = "osx" if "darwin" in target else "linux" if "linux" in target else None
    if not machine or not system:
        raise SystemExit(f"tensor_trace builds for Linux and macOS on x86-64 and Arm, not {target}")
    return f"{system}_{machine}" + ("_musl" if target.endswith("musl") else "")


def footer(platform: str) -> bytes:
    fields = ["", "", "", ABI, f"v{project_version()}", C_API_VERSION, platform, "4"]
    metadata = b"".join(field.encode().ljust(FIELD_BYTES, b"\0") for field in fields)
    # On every platform the footer is framed as a WebAssembly custom section.
    frame = b"\0\x93\x04\x10duckdb_signature\x80\x04"
    return frame + metadata + bytes(SIGNATURE_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cargo_output", type=Path, help="such as target/release")
    parser.add_argument("extension", type=Path)
    arguments = parser.parse_args()

    platform = duckdb_platform(rust_target())
    suffix = "dylib" if platform.startswith("osx") else "so"
    library = arguments.cargo_output / f"libtensor_trace.{suffix}"
    arguments.extension.parent.mkdir(parents=True, exist_ok=True)
    # Writing in place would crash any process that has the old file loaded.
    partial = arguments.extension.with_suffix(".partial")
    partial.write_bytes(library.read_bytes() + footer(platform))
    partial.replace(arguments.extension)


if __name__ == "__main__":
    main()
