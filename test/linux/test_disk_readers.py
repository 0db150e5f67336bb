"""The disk readers against blkparse and filefrag themselves."""

import os
import struct
import subprocess

import duckdb
import pytest

from support.captures import NVME, Capture, blkparse
from support.host import rows

EVENTS = """SELECT * REPLACE (timestamp_ns - min(timestamp_ns) OVER () AS timestamp_ns)
    FROM read_blktrace(?) ORDER BY timestamp_ns"""


@pytest.mark.parametrize("order", "<>")
def test_binary_and_text_give_the_same_rows(db, tmp_path, order):
    capture = Capture()
    capture.add(5 * 10**12, "A", 4096, 8, payload=struct.pack(">IIQ", NVME | 1, NVME, 2048))
    others = [
        *[(action, 4096, 8, "RA") for action in "QGSMFIBDRC"],
        *[(action, 0, 0, "") for action in ("P", "Q", "D", "C")],
        *[("D", 2**40, 1024, flags) for flags in ("WS", "FW", "D", "RSM", "RP")],
        ("C", 77, 8, "R", b"", NVME, 65531),
        ("X", 4096, 16, "R", struct.pack(">Q", 4104)),
        ("U", 0, 0, "", struct.pack(">Q", 3)),
        ("UT", 0, 0, "", struct.pack(">Q", 1)),
    ]
    for number, event in enumerate(others, 1):
        capture.add(5 * 10**12 + number * 123_456_789, *event)
    capture.message(5 * 10**12 + 5, b"bfq12 add_request 1")
    binary = rows(db, EVENTS, capture.write(tmp_path, order))
    assert len(binary) == 1 + len(others)
    assert binary[1] == (123_456_789, 259, 0, 0, 2, 700, "Q", "RA", 4096, 4096, None)
    text = blkparse(tmp_path, "-d", "merged")
    assert all(part in text.read_text() for part in ("Total (nvme0n1)", " m ", "<-"))
    assert rows(db, EVENTS, text) == binary
    assert rows(db, EVENTS, tmp_path / "merged") == binary
    (tmp_path / "saved").write_bytes(
        ("2026 capture\n" + text.read_text()).replace("\n", "\r\n").encode("utf-16")
    )
    assert rows(db, EVENTS, tmp_path / "saved") == binary


def test_a_files_own_extents_are_those_of_filefrag(db, tmp_path):
    with (model := tmp_path / "model.gguf").open("wb") as file:
        for _ in range(3):
            file.write(b"GGUF\3" + bytes(8187))
            file.seek(2**20, os.SEEK_CUR)
        file.flush()
        os.fsync(file.fileno())
    saved = subprocess.run(["filefrag", "-v", model], capture_output=True)
    sql = "SELECT * EXCLUDE (flags) FROM read_file_extents(?)"
    if saved.returncode != 0:
        with pytest.raises(duckdb.Error, match="its file system gives no extents"):
            rows(db, sql, model)
    else:
        (tmp_path / "saved").write_bytes(saved.stdout)
        assert len(rows(db, sql, model)) == 3
        assert rows(db, sql, model) == rows(db, sql, tmp_path / "saved")
