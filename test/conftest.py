import pytest

from support import captures, host, small


@pytest.fixture
def db():
    with host.connect() as connection:
        yield connection


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder with the files of `support.small`."""
    small.write_all(tmp_path)
    captures.write_small(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """A synthetic trace of several blocks, with its map beside it."""
    return host.synthesize(tmp_path_factory.mktemp("synthetic"), "--records", 12_000)
