"""These tests read real files from the folder named by CORPUS, and fail without it."""

import os
from pathlib import Path

import pytest
import zstandard


@pytest.fixture(autouse=True)
def in_corpus(monkeypatch):
    monkeypatch.chdir(Path(os.environ["CORPUS"]))


@pytest.fixture
def unpack(tmp_path):
    def unpack(name):
        with zstandard.open(f"traces/{name}.zst") as packed:
            (tmp_path / name).write_bytes(packed.read())
        return tmp_path / name

    return unpack
