"""The footer that makes a shared library a DuckDB extension. LOAD checks it."""

import re
from pathlib import Path

# The stable C API of this version is in every later DuckDB, so one binary serves them all.
ABI = "C_STRUCT"
C_API_VERSION = "v1.2.0"
FIELD_BYTES = 32
SIGNATURE_BYTES = 256


def project_version() -> str:
    found = re.search(
        r'^version = "(.+)"', (Path(__file__).parents[1] / "Cargo.toml").read_text(), re.MULTILINE
    )
    if not found:
        raise SystemExit("Cargo.toml has no version")
    return found[1]


def footer(platform: str) -> bytes:
    fields = ["", "", "", ABI, f"v{project_version()}", C_API_VERSION, platform, "4"]
    metadata = b"".join(field.encode().ljust(FIELD_BYTES, b"\0") for field in fields)
    # On every platform the footer is framed as a WebAssembly custom section.
    frame = b"\0\x93\x04\x10duckdb_signature\x80\x04"
    return frame + metadata + bytes(SIGNATURE_BYTES)
