"""Becomes the user's program, with our library preloaded.

The program takes over this process, so its signals, output and exit status need no passing on.
"""

import argparse
import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tensor_trace import plans
from tensor_trace.errors import Refusal

IS_MACOS = sys.platform == "darwin"
PRELOAD = "DYLD_INSERT_LIBRARIES" if IS_MACOS else "LD_PRELOAD"
LIBRARY = Path(__file__).with_name(f"libtensor_trace_attach.{'dylib' if IS_MACOS else 'so'}").absolute()


def run(arguments: argparse.Namespace) -> None:
    if sys.platform == "win32":
        raise Refusal("record and run need Linux or macOS; use them in WSL, and read the recording from here")
    import resource

    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        raise Refusal("name the program after --, as in: -- llama-server -m model.gguf")
    if shutil.which(program[0]) is None:
        raise Refusal(f"{program[0]} isn't a program here; give its path, or add its folder to PATH", 127)
    if not LIBRARY.exists():
        raise Refusal(f"{LIBRARY} is missing; install the tensor-trace wheel again")
    if not (arguments.output or arguments.pin or arguments.prefetch):
        raise Refusal("pass --prefetch, --pin or both")
    if (arguments.text or arguments.ops) and not arguments.output:
        raise Refusal("--text and --ops are for a recording; pass -o too")
    ranges = plans.read(arguments.pin) if arguments.pin else None
    prefix = (
        make_folder(arguments.output) / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        if arguments.output
        else None
    )

    notes = Path(tempfile.mkdtemp(prefix="tensor-trace-"))
    if ranges:
        (notes / "plan").write_text("".join(" ".join(map(str, numbers)) + "\n" for numbers in ranges))
        _, most = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    environment = os.environ | {
        PRELOAD: ":".join(filter(None, [os.environ.get(PRELOAD), str(preloadable(notes))])),
        "TENSOR_TRACE_OUTPUT": str(prefix or ""),
        "TENSOR_TRACE_PLAN": str(notes / "plan" if ranges else ""),
        "TENSOR_TRACE_PREFETCH": str(int(arguments.prefetch)),
        "TENSOR_TRACE_TEXT": str(int(arguments.text)),
        "TENSOR_TRACE_OPS": str(int(arguments.ops)),
        "TENSOR_TRACE_NOTES": str(notes),
    }
    afterwards(lambda: conclude(program[0], prefix, notes))
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program[0], program, environment)
    except OSError as error:
        (notes / "stopped").touch()
        raise Refusal(f"can't run {program[0]}: {error.strerror}", 126) from None


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Refusal(f"can't record into {folder}: {error.strerror}; give -o a folder to write in") from None
    return folder.absolute()


def preloadable(scratch: Path) -> Path:
    """The loader splits its list at spaces and colons, and has no way to quote them."""
    if not {" ", ":"} & set(str(LIBRARY)):
        return LIBRARY
    (link := scratch / LIBRARY.name).symlink_to(LIBRARY)
    return link


def afterwards(work: Callable[[], None]) -> None:
    """Does `work` in a process that is no child of the program, once that and its children are gone."""
    ended, alive = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.close(ended)
        os.set_inheritable(alive, True)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            for descriptor in (alive, 0, 1):
                with contextlib.suppress(OSError):
                    os.close(descriptor)
            while os.read(ended, 4096):
                pass
            work()
    finally:
        os._exit(0)


def conclude(program: str, prefix: Path | None, notes: Path) -> None:
    noted = {path.name for path in notes.iterdir()}
    shutil.rmtree(notes)
    if "stopped" in noted:
        return
    if "attached" not in noted:
        message = (
            f"nothing was done, since {program} loaded no model through a shared libggml. If it is "
            "linked statically, use a release of llama.cpp, or build it with -DBUILD_SHARED_LIBS=ON"
        )
    elif prefix is None:
        return
    elif recordings := sorted(prefix.parent.glob(f"{prefix.name}-*")):
        if not sys.stderr.isatty():
            return
        message = "recorded " + ", ".join(str(path) for path in recordings)
    elif any(prefix.parent.glob(f"ops/{prefix.name}-*")):
        message = f"only ops were recorded, since {program} ran no mixture-of-experts model"
    else:
        message = (
            f"nothing was recorded, since {program} ran no pass of a mixture-of-experts model. "
            "If its model is dense, --ops traces that"
        )
    print(f"tensor-trace: {message}", file=sys.stderr, flush=True)
