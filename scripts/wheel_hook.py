"""Builds the extension and the preloaded library into the wheel."""

import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildExtension(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run(["make", "release", "attach", f"PYTHON={sys.executable}"], cwd=self.root, check=True)
        library = f"libtensor_trace_attach.{'dylib' if sys.platform == 'darwin' else 'so'}"
        for name in ("tensor_trace.duckdb_extension", library):
            build_data["force_include"][f"build/release/{name}"] = f"tensor_trace/{name}"
        # The binaries are tied to a platform, but to no version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
