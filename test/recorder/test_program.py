"""The recorder as a program: its files, its messages, and what stops it."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from support import tiny_model
from support.host import ROOT, one, rows

ENDLESS = 100_000


def whole_passes(db, path):
    counts = rows(db, "SELECT operation_count FROM tt.token_stats(?)", path)
    assert len(set(counts)) == 1
    return len(counts)


def test_nothing_is_overwritten_unasked(record):
    Path("run.bin").write_text("precious")
    assert "run.bin exists; pass --force" in record(status=1).stderr
    assert "missing.gguf" in record("--force", m="missing.gguf", status=1).stderr
    assert Path("run.bin").read_text() == "precious"
    model = Path("model.gguf").read_bytes()
    assert "is an input" in record("--force", o="./model.gguf", status=1).stderr
    assert Path("model.gguf").read_bytes() == model


@pytest.mark.parametrize("keep", [0, 100, -1000])
def test_a_cut_model_is_an_error(record, keep):
    Path("model.gguf").write_bytes(Path("model.gguf").read_bytes()[:keep])
    assert "can't load model.gguf" in record(status=1).stderr
    assert not Path("run.bin").exists()


def test_a_prompt_file_is_its_text(record):
    expected = record("--no-trace", o=None, p="é\nb", n=40).stdout
    for saved in ("é\nb", "é\rb", "\ufeffé\r\nb\r\n"):
        Path("prompt.txt").write_bytes(saved.encode())
        assert record("--no-trace", o=None, p=None, f="prompt.txt", n=40).stdout == expected
    for encoding in ("utf-16", "utf-16-le", "latin-1"):
        Path("prompt.txt").write_text("é b", encoding)
        assert "prompt.txt: it isn't UTF-8" in record(p=None, f="prompt.txt", status=1).stderr


@pytest.mark.parametrize("output", ["run.bin", "run.bin.zst"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_readable(db, command, output, stop):
    with subprocess.Popen(command("-q", n=ENDLESS, o=output), stdout=-1, stderr=-1) as running:
        running.stdout.read(5)
        running.send_signal(stop)
        message = running.communicate(timeout=60)[1].decode()
    assert running.returncode == 130
    assert f"interrupted; {output} holds {whole_passes(db, output)} whole passes" in message


@pytest.mark.parametrize(("output", "room"), [("run.bin", 500_001), ("run.bin.zst", 600_000)])
def test_a_full_disk_leaves_a_readable_trace(db, command, output, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = subprocess.run(command(n=4000, o=output), capture_output=True, preexec_fn=limit, timeout=120)
    assert done.returncode == 1
    assert f"can't write {output}" in done.stderr.decode()
    assert f"It holds the first {whole_passes(db, output)} passes" in done.stderr.decode()


def test_a_closed_stdout_keeps_the_trace(db, command):
    with subprocess.Popen(command(n=ENDLESS, o="run.bin.zst"), stdout=-1, stderr=-1) as running:
        running.stdout.read(5)
        running.stdout.close()
        assert b"can't write the text to stdout" in running.stderr.read()
    assert whole_passes(db, "run.bin.zst") >= 5


def test_a_growing_trace_can_be_queried(db, command):
    with subprocess.Popen(command("-q", n=ENDLESS, t=1), stdout=subprocess.PIPE) as running:
        try:
            running.stdout.read(1)
            seen, deadline = [0], time.monotonic() + 60
            while len(set(seen)) < 20 and time.monotonic() < deadline:
                seen.append(one(db, "SELECT max(pass_id) FROM read_tensor_trace('run.bin')"))
        finally:
            running.terminate()
    assert len(set(seen)) == 20
    assert seen == sorted(seen)


def test_each_verbosity_says_what_it_promises(db, record, weights):
    quiet = record("-q")
    assert quiet.stderr == ""
    stages = ["Loaded", "Prompt", "Generated", "Recorded"]
    assert [line.split()[0] for line in record("--force").stderr.splitlines()] == stages
    layers = record("--force", "-v")
    assert len(layers.stderr.splitlines()) == len(stages) + 6 * tiny_model.LAYERS + 1 + 6
    told = [int(line.split()[4]) for line in layers.stderr.splitlines() if line.startswith("pass")]
    assert [(count,) for count in told] == rows(
        db, "SELECT operation_count FROM tt.layer_timeline('run.bin')"
    )
    ops = record("--force", "-vv")
    count = one(db, "SELECT count(*) FROM read_tensor_trace('run.bin')")
    assert len(ops.stderr.splitlines()) == len(layers.stderr.splitlines()) + count
    assert " ".join(f"{x:.4f}" for x in weights["token_embd.weight"][1, :4]) in ops.stderr.splitlines()[2]
    assert quiet.stdout == layers.stdout == ops.stdout
    assert "\x1b" not in ops.stderr


@pytest.mark.parametrize(("setting", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_a_bar_and_colour(command, setting, is_coloured):
    ours, theirs = pty.openpty()
    environment, shown = {"TERM": "xterm", **setting}, b""
    with subprocess.Popen(command(), stdout=subprocess.DEVNULL, stderr=theirs, env=environment):
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert b"Generating [" in shown
    assert (b"\x1b[32m" in shown) == is_coloured


def test_experts_only_on_a_dense_model_says_why_it_is_empty(record):
    tiny_model.write("model.gguf", tiny_model.random_weights(experts=0))
    assert "no op read experts" in record("--experts-only", status=1).stderr


@pytest.mark.parametrize("output", [".", "-", "run.bin.gz", "missing/run.bin"])
def test_an_unusable_output_is_refused_before_loading(record, output):
    (message,) = record("--force", o=output, status=1).stderr.splitlines()
    assert f" {output}" in message


def test_a_hangup_under_nohup_stops_nothing(command):
    with subprocess.Popen(["nohup", *command("-q", n=1000)], stdin=subprocess.DEVNULL, stdout=-1) as running:
        text = running.stdout.read(1)
        running.send_signal(signal.SIGHUP)
        text += running.stdout.read()
    assert (running.returncode, len(text)) == (0, 1001)


def test_verbose_shows_the_prompt_and_each_steps_candidates(record, weights):
    """Without attention or experts to add anything, a token's scores follow from its embedding alone."""
    weights = {
        name: 0 * values if "attn_output" in name or "ffn_down" in name else values
        for name, values in weights.items()
    }
    tiny_model.write("model.gguf", weights)
    done = record("-v", p="Hi", n=1)
    assert 'prompt 1 "<s>", 75 "H", 108 "i"' in done.stderr.splitlines()
    x = weights["token_embd.weight"][108].astype("f8")
    odds = np.exp(weights["output.weight"] @ (x / np.sqrt((x * x).mean()) * weights["output_norm.weight"]))
    (step,) = [line for line in done.stderr.splitlines() if line.startswith("step 1 drew")]
    shown = [(int(token), float(share)) for token, share in re.findall(r'(\d+) ".+?" ([\d.]+)%', step)]
    expected = [3 + done.stdout[0], *np.argsort(-odds)[:5]]
    assert shown == [(token, pytest.approx(100 * odds[token] / odds.sum(), abs=0.02)) for token in expected]


def test_a_context_size_sizes_the_cache_and_must_hold_the_text(db, record):
    record(c=1024)
    sizes = "SELECT DISTINCT src2_size FROM read_tensor_trace('run.bin') WHERE src2_name LIKE 'cache_k_l0%' AND operation_type = 'SET_ROWS'"
    assert one(db, sizes) == 1024 * tiny_model.WIDTH * 2
    assert "raise -c or lower -n" in record("--force", c=11, status=1).stderr


def test_the_released_flags_stay(record):
    released = json.loads((ROOT / "test/released/e6a6ff0.json").read_text())["recorder_flags"]
    assert set(released) <= set(re.findall(r"--[\w-]+", record("--help").stdout.decode()))
