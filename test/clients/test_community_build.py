"""The steps of extension-ci-tools' workflow, by which DuckDB builds a community extension."""

import os
import subprocess

import duckdb
import pytest

from support.host import ROOT

PLATFORM = duckdb.sql("PRAGMA platform").fetchall()[0][0]
UPLOADED = ROOT / "build/release/extension/tensor_trace/tensor_trace.duckdb_extension"


def make(target, in_container, platform=PLATFORM):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTEST"))
    }
    environment |= {
        "DUCKDB_PLATFORM": platform,
        "DUCKDB_GIT_VERSION": "v2.0.1",
        "EXTENSION_NAME": "tensor_trace",
        "LINUX_CI_IN_DOCKER": str(int(in_container)),
    }
    return subprocess.run(["make", target], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_the_steps_leave_an_extension_to_upload():
    UPLOADED.unlink(missing_ok=True)
    for target, in_container in [
        ("set_duckdb_repository", False),
        ("set_duckdb_version", False),
        ("set_duckdb_tag", False),
        ("configure_ci", False),
        ("configure_ci", True),
        ("release", True),
        ("test_release", True),
        ("test_release", False),
    ]:
        done = make(target, in_container)
        assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    with duckdb.connect(config={"allow_unsigned_extensions": "true"}) as db:
        assert db.execute(f"LOAD '{UPLOADED}'; FROM tt.help()").fetchall()


@pytest.mark.parametrize("platform", ["wasm_eh", "linux_amd64_musl"])
def test_an_excluded_platform_is_refused_and_not_built_as_this_one(platform):
    assert platform in (ROOT / "description.yml").read_text()
    assert f"{platform} is no platform" in make("release", True, platform).stderr
