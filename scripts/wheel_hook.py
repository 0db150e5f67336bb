"""Puts the binaries into the wheel: those of `make dist`, or else new ones for this machine."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddBinaries(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for binary in Path(os.environ.get("TENSOR_TRACE_BINARIES") or self.compile()).iterdir():
            build_data["force_include"][str(binary)] = f"tensor_trace/{binary.name}"
        # The binaries are tied to a platform, but to no version of Python.
        own = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{os.environ.get('TENSOR_TRACE_TAG') or own}")

    def compile(self) -> Path:
        folder = Path(self.root, "build/wheel")
        for binary in ("extension", "library"):
            if subprocess.call([sys.executable, "scripts/binaries.py", binary, folder], cwd=self.root):
                raise SystemExit(f"the {binary} didn't build")
        return folder
