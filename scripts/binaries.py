"""Compiles the extension and the preloaded library, for this machine or for DUCKDB_PLATFORM."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platforms
from footer import footer
from platforms import Platform

ROOT = Path(__file__).resolve().parents[1]
EXTENSION = "tensor_trace.duckdb_extension"


@dataclass(frozen=True)
class Build:
    platform: Platform
    profile: str = "release"
    # Whether it must run on older systems than this one.
    is_portable: bool = False

    def extension(self, *folders: Path) -> None:
        content = self.compile("tensor_trace").read_bytes() + footer(self.platform.name)
        for folder in folders:
            replace(folder / EXTENSION, content)

    def library(self, *folders: Path) -> None:
        if self.platform.can_record:
            compiled = self.compile("tensor-trace-attach")
            for folder in folders:
                replace(folder / compiled.name, compiled.read_bytes())

    def compile(self, package: str) -> Path:
        options = ["--locked", "--profile", self.profile, "--message-format", "json-render-diagnostics"]
        if self.platform.system == "osx" and sys.platform != "darwin":
            options += ["--", "-L", f"framework={ROOT / 'scripts/frameworks'}"]
        messages = map(json.loads, self.cargo("rustc", "--lib", "-p", package, *options).splitlines())
        *_, last = (message for message in messages if message["reason"] == "compiler-artifact")
        return next(path for path in map(Path, last["filenames"]) if path.suffix in (".so", ".dylib", ".dll"))

    def cargo(self, action: str, *arguments: str) -> str:
        own, target = platforms.own(), self.platform.rust_target
        environment = {"MACOSX_DEPLOYMENT_TARGET": platforms.OLDEST_MACOS, **os.environ}
        is_linux = self.platform.system == "linux"
        if self.platform == own and not (is_linux and self.is_portable):
            command = ["cargo", action]
        elif self.platform.system == own.system and not is_linux:
            command = ["cargo", action, "--target", target]
        else:
            # Zig links for other systems, and against an older glibc than this one's.
            glibc = f".{platforms.OLDEST_GLIBC}" if target.endswith("linux-gnu") else ""
            command = [zigbuild(), action, "--target", target + glibc]
            environment["CARGO_ZIGBUILD_PYTHON_PATH"] = sys.executable
        done = subprocess.run([*command, *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE)
        if done.returncode:
            raise SystemExit(f"cargo failed for {self.platform.name}")
        return done.stdout.decode()


def zigbuild() -> str:
    found = shutil.which("cargo-zigbuild", path=Path(sys.executable).parent) or shutil.which("cargo-zigbuild")
    if not found:
        raise SystemExit(
            "building for another system needs Zig; run `pip install cargo-zigbuild`, or use `make dist`"
        )
    return found


def replace(path: Path, content: bytes) -> None:
    """Writing in place would crash any process that has the old file loaded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", choices=["extension", "library"])
    parser.add_argument("folders", type=Path, nargs="+", help="where to put it")
    parser.add_argument("--profile", default="release")
    arguments = parser.parse_args()
    build = Build(platforms.named(os.environ.get("DUCKDB_PLATFORM", "")), arguments.profile)
    (build.extension if arguments.binary == "extension" else build.library)(*arguments.folders)


if __name__ == "__main__":
    main()
