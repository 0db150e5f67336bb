import subprocess

import pytest

from support import tiny_model
from support.host import RECORDER


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """Those of model.gguf, in a new working folder."""
    monkeypatch.chdir(tmp_path)
    tiny_model.write("model.gguf", weights := tiny_model.random_weights())
    return weights


@pytest.fixture
def command(weights):
    """The command line: `options` over the defaults, where None leaves one out, and then `flags`."""

    def of(*flags, **options):
        options = {"m": "model.gguf", "p": "Hello", "n": 6, "o": "run.bin", "t": 2, **options}
        pairs = [(f"-{key}", str(value)) for key, value in options.items() if value is not None]
        return [RECORDER, "--ignore-eos", *(word for pair in pairs for word in pair), *flags]

    return of


@pytest.fixture
def record(command):
    def run(*flags, status=0, **options):
        done = subprocess.run(command(*flags, **options), capture_output=True, timeout=120)
        done.stderr = done.stderr.decode()
        assert done.returncode == status, done.stderr
        return done

    return run
