"""`--keep`, which deletes the oldest of the files that recording has made."""

import contextlib
import math
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from tensor_trace import amounts
from tensor_trace.errors import Refusal

# As the library names them: the day, the time, the process, a number and the model.
STEM = r"\d{8}-\d{6}-\d+-\d+-[A-Za-z0-9.-]*"
LEAST_BYTES = 10_000


@dataclass(frozen=True)
class Limits:
    seconds: float = math.inf
    size: float = math.inf


def limits(given: list[str]) -> Limits:
    ages = [age for text in given if (age := amounts.seconds(text)) is not None]
    sizes = [
        amounts.size(text, "--keep", ", or an age such as 7d, 12h or 30min")
        for text in given
        if amounts.seconds(text) is None
    ]
    found = Limits(min(ages, default=math.inf), min(sizes, default=math.inf))
    if found.seconds < 1 or found.size < LEAST_BYTES:
        raise Refusal("--keep would keep nothing; give it more, or leave it out to keep everything")
    return found


def own_files(folder: Path) -> list[tuple[os.stat_result, str]]:
    """The newest first."""
    found = []
    for place, ending in ((folder, "ttr"), (folder / "ops", "bin")):
        with contextlib.suppress(OSError), os.scandir(place) as entries:
            for entry in entries:
                if re.fullmatch(rf"{STEM}\.{ending}", entry.name) and entry.is_file(follow_symlinks=False):
                    found.append((entry.stat(), entry.path))
    return sorted(found, key=lambda file: (file[0].st_mtime_ns, file[1]), reverse=True)


def prune(folder: Path, kept: Limits) -> None:
    total = 0
    for place, (state, path) in enumerate(own_files(folder)):
        total += state.st_size
        if time.time() - state.st_mtime > kept.seconds or (total > kept.size and place > 0):
            with contextlib.suppress(OSError):
                os.unlink(path)
