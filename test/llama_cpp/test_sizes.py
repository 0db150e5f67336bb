"""Memory needs and advice, against what llama.cpp itself reports."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import llama, tiny_model
from support.host import one, rows
from support.llama import VULKAN, program, run

MODELS = [
    *(f"models/{name}" for name in ("granite-q4", "smollm2", "tiny-gptoss")),
    *(f"architectures/{name}" for name in tiny_model.ARCHITECTURES),
]
MIB = 2**20


def hollow(name):
    """llama.cpp sizes a model without reading its weights, but wants the file to be long enough."""
    path = shutil.copyfile(Path(os.environ["CORPUS"], f"{name}.gguf"), "hollow.gguf")
    os.truncate(path, 1 << 30)
    return path


def fit(model, *flags, **options):
    return run([program("llama-fit-params"), "-m", model, "--fit-print", "on", *flags], **options)


def devices(done):
    """The MiB of weights, context and compute buffers on each."""
    return {name: list(map(int, sizes)) for name, *sizes in map(str.split, done.stdout.decode().splitlines())}


def check_cache(db, done, *arguments):
    caches = re.findall(r"llama_(?:kv_cache|memory_recurrent): size = +([\d.]+) MiB", done.stderr)
    sql = "SELECT size_bytes FROM tt.memory_needs(?, ?, ?, ?) WHERE part = 'kv_cache'"
    assert one(db, sql, *arguments) / MIB == pytest.approx(sum(map(float, caches)), abs=0.01)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("context", "kv_type"), [(1000, "f16"), (50_000, "f32")])
def test_the_kv_cache_is_llamas(db, name, context, kv_type):
    done = fit(hollow(name), "-c", context, "-ctk", kv_type, "-ctv", kv_type, "-v")
    check_cache(db, done, "hollow.gguf", context, kv_type, 1)


@pytest.mark.parametrize("name", ["models/tiny-gptoss", "architectures/qwen35moe"])
def test_a_quantized_cache_that_sequences_share_is_llamas(db, name):
    flags = [
        "-c",
        20_000,
        "-fa",
        "on",
        "-ctk",
        "q8_0",
        "-ctv",
        "q8_0",
        "--kv-unified",
        "-npl",
        4,
        "-fit",
        "off",
        "-v",
    ]
    done = run([program("llama-batched-bench"), "-m", hollow(name), *flags])
    check_cache(db, done, "hollow.gguf", 20_000, "q8_0", 4)


def test_granites_total_is_near_llamas(db):
    theirs = sum(devices(fit(hollow("models/granite-q4"), "-c", 8192))["Host"])
    assert one(db, "SELECT sum(size_bytes) FROM tt.memory_needs('hollow.gguf', 8192)") / MIB == pytest.approx(
        theirs, rel=0.1
    )


@pytest.mark.parametrize("vram", [100, 250, 450, 700, 1000, 1400])
def test_the_advised_flags_fill_the_gpu_and_no_more(db, vram):
    advice = dict(
        rows(db, f"FROM tt.advise(?, ram := '300 MB', vram := '{vram} MiB')", hollow("models/granite-q4"))
    )
    used = sum(devices(fit("hollow.gguf", *advice["flags"].split(), env=VULKAN)).get("Vulkan0", []))
    # A layer takes under 50 MiB, and room is kept for a copy of one's experts.
    assert min(vram, 1264) - 100 <= used <= vram


def test_a_server_starts_with_the_advised_flags(db, weights):
    tiny_model.write("model.gguf", weights, quantize=True)
    flags = dict(rows(db, "FROM tt.advise('model.gguf', ram := '1 MB', context := 512, kv_type := 'q8_0')"))[
        "flags"
    ]
    assert "--no-repack" in flags
    with llama.server(*flags.split()) as server:
        assert server.complete("Hello", 1)["tokens_evaluated"] == 6
