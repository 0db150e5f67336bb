"""A trace may grow, restart or vanish while it is queried."""

import mmap
import os
import signal
import subprocess
import sys
import time

import duckdb
import pytest
import zstandard

from support import small
from support.host import one, rows, run_apart
from support.records import encode

SUMMARY = "SELECT count(*), max(pass_id), min(timestamp_ns) FROM read_tensor_trace('live.bin')"


@pytest.mark.parametrize("tail", ["sparse", "zeros"])
def test_each_query_sees_more_of_a_live_trace(db, here, tail):
    data = encode(small.run())
    (here / "live.bin").touch()
    db.execute(f"PREPARE again AS {SUMMARY}")
    with open("live.bin", "r+b") as file:
        file.truncate(2**31) if tail == "sparse" else file.write(bytes(2**24))
        file.flush()
        with mmap.mmap(file.fileno(), 0) as live:
            assert one(db, SUMMARY) == (0, None, None)
            # The cuts fall after a timestamp, in a name, in the last source, and before the expert ids.
            cuts = [(0, 8), (1, 0), (16, 0), (16, 30), (17, 0), (19, 610), (21, 700), (22, 0), (96, 0)]
            for records, part in cuts:
                live[: records * 1024 + part] = data[: records * 1024 + part]
                expected = (records, (records - 1) // 16, 1_000_000) if records else (0, None, None)
                assert one(db, SUMMARY) == one(db, "EXECUTE again") == expected, (records, part)


@pytest.mark.parametrize("tail", [0, 2**26])
def test_a_query_doesnt_see_what_comes_after_its_start(db, here, tail):
    data = encode(small.run(small.ROUTING * 400))
    (here / "live.bin").write_bytes(data + bytes(tail))
    db.execute("SET threads = 1; SET streaming_buffer_size = '1KB'")
    result = db.execute("SELECT entry_id FROM read_tensor_trace('live.bin')")
    first = result.fetchone()
    with open("live.bin", "r+b") as file:
        file.seek(len(data))
        file.write(data)
    assert len([first, *result.fetchall()]) == len(data) // 1024
    assert one(db, SUMMARY)[0] == 2 * len(data) // 1024


def test_a_new_run_is_never_answered_from_the_old_one(db, here):
    (here / "live.bin").write_bytes(encode(small.run()))
    with open("live.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as live:
        # After this, writes through the mapping change neither the size nor any time.
        live[:] = live[:]
        assert one(db, "SELECT count(*) FROM tt.token_stats('live.bin', passes := 'decode')") == 4
        live[:] = encode(small.run(start=7_000_000)[32:] + small.run(start=8_000_000)[32:64])
        assert one(db, "SELECT count(*) FROM tt.token_stats('live.bin', passes := 'decode')") == 6


def test_a_compressed_file_with_its_old_time_is_read_again(db, here):
    for start, ops in [(1_000_000, 96), (2_000_000, 64)]:
        (here / "live.bin").write_bytes(zstandard.compress(encode(small.run(start=start)[:ops])))
        os.utime("live.bin", (1, 1))
        assert one(db, SUMMARY) == (ops, ops // 16 - 1, start)


@pytest.mark.parametrize("change", ["truncate", "rewrite", "shorten"])
def test_a_change_in_mid_query_fails_that_query_alone(db, here, change):
    routing = small.ROUTING * 400
    (here / "live.bin").write_bytes(encode(small.run(routing)))
    db.execute("SET threads = 1; SET streaming_buffer_size = '1KB'")
    result = db.execute("SELECT dst_name FROM read_tensor_trace('live.bin')")
    result.fetchone()
    if change == "rewrite":
        (here / "live.bin").write_bytes(encode(small.run(routing, start=5)))
    else:
        os.truncate("live.bin", 0 if change == "truncate" else 25_631 * 1024)
    with pytest.raises(duckdb.Error, match="truncated or rewritten during the query"):
        result.fetchall()
    assert one(db, SUMMARY)[0] == {"truncate": 0, "rewrite": 25_632, "shorten": 25_631}[change]


WRITER = """
import mmap, sys, time
runs = [open(name, "rb").read() for name in sys.argv[1:]]
for turn in range(100_000):
    with open("live.bin", "w+b") as file:
        file.truncate(2**28)
        with mmap.mmap(file.fileno(), 0) as live:
            run = runs[turn % 2]
            for at in range(0, len(run), 1024):
                live[at : at + 1024] = run[at : at + 1024]
    time.sleep(0.01 * (turn % 5))
"""


def test_the_process_survives_a_concurrent_writer(here):
    for name, start in [("a", 10**6), ("b", 10**12)]:
        (here / name).write_bytes(encode(small.run(small.ROUTING * 400, start=start)))
    (here / "live.bin").touch()
    writer = subprocess.Popen([sys.executable, "-c", WRITER, "a", "b"])
    try:
        result = run_apart("""
            import faulthandler
            db, answers, errors = connect(), 0, 0
            while answers < 30 or errors < 10:
                # This takes the signal from the extension every time.
                faulthandler.disable()
                faulthandler.enable()
                try:
                    count, end, spread = one(db, '''
                        SELECT count(md5(src0_name)), max(entry_id + 0 * pass_id) + 1, max(timestamp_ns) - min(timestamp_ns)
                        FROM read_tensor_trace('live.bin')''')
                    assert count == (end or 0) and (spread or 0) < 10**9, (count, end, spread)
                    answers += 1
                except duckdb.Error as error:
                    assert "truncated or rewritten" in str(error), error
                    errors += 1
        """)
    finally:
        writer.kill()
        writer.wait()
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("before", ["pass", "faulthandler.enable()"])
def test_other_peoples_bus_errors_still_reach_them(here, before):
    result = run_apart(f"""
        import faulthandler, mmap
        {before}
        rows(connect(), "FROM read_tensor_trace('small.bin')")
        file = open("other.bin", "r+b")
        theirs = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        theirs[9000]
    """)
    assert result.returncode == -signal.SIGBUS
    assert ("Bus error" in result.stderr) == (before != "pass")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_deleted_trace_is_let_go(db, here):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(here / "small.bin") in maps.read()

    rows(db, "SELECT count(*) FROM read_tensor_trace('small.bin')")
    rows(db, "SELECT 1")
    assert is_mapped()
    os.remove("small.bin")
    for _ in range(300):
        if not is_mapped():
            return
        time.sleep(0.1)
    pytest.fail("the deleted file is still mapped")


def test_a_trace_that_is_appended_in_any_pieces(db, here):
    data = encode(small.run())
    with open("live.bin", "wb", buffering=0) as live:
        for end in range(4000, len(data), 9001):
            live.write(data[live.tell() : end])
            assert one(db, SUMMARY)[0] == end // 1024


def test_a_host_keeps_its_own_bus_errors(here):
    result = run_apart("""
        import signal
        seen = []
        signal.signal(signal.SIGBUS, lambda *_: seen.append(1))
        rows(connect(), "FROM read_tensor_trace('small.bin')")
        for _ in range(20_000):
            signal.raise_signal(signal.SIGBUS)
        print(len(seen))
    """)
    assert (result.returncode, result.stdout) == (0, "20000\n")
