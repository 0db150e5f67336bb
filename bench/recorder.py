"""What recording costs, on the GGUF files that MODELS names."""

import os
import re
import statistics
import subprocess
from pathlib import Path

from bench.harness import DATA, THREADS, report, same

ROUNDS = 7
# Each way to record, with the most that it should slow generation.
WAYS = {
    "Experts only": (["--experts-only"], 0.05),
    "All ops": ([], 0.25),
    "With statistics": (["--stats"], None),
}


def generate(model: str, *flags: str) -> tuple[float, bytes]:
    """Milliseconds a token, and the text."""
    command = ["build/tensor-trace-record", "-m", model, "-p", "def fibonacci(n):", "--ignore-eos"]
    done = subprocess.run([*command, f"-t{THREADS}", *flags], capture_output=True, check=True)
    ((tokens, seconds),) = re.findall(rb"Generated (\d+) tokens in ([\d.]+) s", done.stderr)
    return 1e3 * float(seconds) / int(tokens), done.stdout


def run() -> None:
    models = os.environ.get("MODELS", "").split()
    if not models:
        report("Recording", "not measured: name some GGUF files in MODELS")
    DATA.mkdir(parents=True, exist_ok=True)
    for model in models:
        plain: list[float] = []
        recorded: dict[str, list[float]] = {way: [] for way in WAYS}
        # In turns, so that a slow minute falls on all of them alike.
        for _ in range(ROUNDS):
            ms, text = generate(model, "--no-trace")
            plain.append(ms)
            for way, (flags, _) in WAYS.items():
                (trace := DATA / "recording.bin").unlink(missing_ok=True)
                ms, recorded_text = generate(model, f"-o{trace}", *flags)
                same(way, recorded_text, text)
                recorded[way].append(ms)
        for way, (_, limit) in WAYS.items():
            ms, plain_ms = statistics.median(recorded[way]), statistics.median(plain)
            report(
                f"{way}, {Path(model).stem}",
                f"{ms:.1f} ms a token ({ms / plain_ms - 1:+.0%})",
                f"no trace: {plain_ms:.1f} ms",
                f"under {limit:.0%} slower" if limit else "",
                ms / plain_ms - 1 < limit if limit else None,
            )
