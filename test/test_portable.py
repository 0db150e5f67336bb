"""What differs between systems: paths, open files, text in pipes and preloading."""

import csv
import io
import os
import subprocess
import sys

import pytest

from bench.server import COMMAND, ENVIRONMENT
from support.host import ROOT, one, rows


def command(*arguments, status=0):
    # As on Windows, where a pipe has the local code page.
    environment = ENVIRONMENT | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", env=environment
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.mark.parametrize("ending", [["é 1", "trace.bin"], ["é 1"], [], ["*", "*.bin"]], ids=str)
@pytest.mark.parametrize("is_absolute", [False, True])
def test_the_systems_own_separator_names_the_same_run(db, here, ending, is_absolute):
    (trace := here / "my runs" / "é 1" / "trace.bin").parent.mkdir(parents=True)
    trace.write_bytes((here / "small.bin").read_bytes())
    start = here if is_absolute else here.relative_to(here)
    sql = "SELECT run, sum(token_count) FROM tt.expert_hotness(?) GROUP BY run"
    assert one(db, sql, os.path.join(start / "my runs", *ending)) == (
        (start / trace.relative_to(here)).as_posix(),
        one(db, sql, "small.bin")[1],
    )


def test_a_trace_can_be_replaced_and_deleted_right_after_a_query(db, here):
    trace, sql = here / "small.bin", "SELECT count(*) FROM read_tensor_trace('small.bin')"
    assert one(db, sql) == trace.stat().st_size // 1024
    trace.write_bytes(trace.read_bytes()[: 3 * 1024])
    assert rows(db, sql) == [(3,)]
    trace.unlink()


def test_a_pipe_gets_any_text():
    assert list(csv.reader(io.StringIO(command("sql", "SELECT '語' AS token", "--csv")))) == [
        ["token"],
        ["語"],
    ]


def test_a_summary_and_a_report_of_the_sample(here):
    assert "It generated 94 tokens" in command("summary", ROOT / "sample" / "chats")
    command("report", ROOT / "sample" / "chats", "-o", "report.html")
    assert (here / "report.html").read_bytes().lower().startswith(b"<!doctype html>")


def test_record_preloads_the_library_or_says_where_it_can(here):
    look = "import ctypes; ctypes.CDLL(None).ggml_backend_sched_graph_compute_async; print('found')"
    record = ["record", "-o", "chats", "--", sys.executable, "-c"]
    if sys.platform == "win32":
        assert "use them in WSL" in command(*record, look, status=2)
    else:
        # On macOS the library replaces ggml's functions without exporting any.
        assert command(*record, look if sys.platform == "linux" else "print('found')") == "found\n"
