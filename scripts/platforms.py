"""The platforms that are built for, by DuckDB's names for them."""

import os
import shutil
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str
    rust_target: str
    wheel_tag: str = ""

    @property
    def system(self) -> str:
        return self.name.split("_")[0]

    @property
    def can_record(self) -> bool:
        return self.system != "windows"


OLDEST_GLIBC = "2.28"
OLDEST_MACOS = "11.0"
PLATFORMS = [
    Platform("linux_amd64", "x86_64-unknown-linux-gnu", "manylinux_2_28_x86_64"),
    Platform("linux_arm64", "aarch64-unknown-linux-gnu", "manylinux_2_28_aarch64"),
    Platform("osx_amd64", "x86_64-apple-darwin", "macosx_11_0_x86_64"),
    Platform("osx_arm64", "aarch64-apple-darwin", "macosx_11_0_arm64"),
    # We meet DuckDB through C alone, so a MinGW build loads into an MSVC one.
    Platform("windows_amd64", "x86_64-pc-windows-gnu", "win_amd64"),
    # That of R. No Python is built so.
    Platform("windows_amd64_mingw", "x86_64-pc-windows-gnu"),
]


def named(name: str) -> Platform:
    """This machine's own for an empty name."""
    known = {platform.name: platform for platform in PLATFORMS}
    if name in ("", own().name):
        return own()
    if name not in known:
        raise SystemExit(
            f"{name} is no platform that tensor_trace builds for; pick one of {', '.join(known)}"
        )
    return known[name]


def own() -> Platform:
    """What cargo builds for when it is told nothing."""
    if not shutil.which("rustc"):
        raise SystemExit(
            "building tensor_trace needs Rust; install it from https://rustup.rs, or install a wheel"
        )
    about = subprocess.check_output(["rustc", "-vV"], text=True)
    target = os.environ.get("CARGO_BUILD_TARGET") or about.split("host: ")[1].split()[0]
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(target.split("-")[0])
    systems = {"linux": "linux", "darwin": "osx", "windows": "windows"}
    system = next((name for word, name in systems.items() if word in target), None)
    if not machine or not system:
        raise SystemExit(f"tensor_trace builds for Linux, macOS and Windows on x86-64 and Arm, not {target}")
    name = f"{system}_{machine}" + ("_musl" if target.endswith("musl") else "")
    return Platform(name, target, next((known.wheel_tag for known in PLATFORMS if known.name == name), ""))
