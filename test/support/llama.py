"""Stock llama.cpp programs, run through the `tensor-trace` command."""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from support import tiny_model
from support.host import ROOT

COMMAND = [sys.executable, "-m", "tensor_trace"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "build/package")}
# A proxy of the user's has no business with loopback.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ascii_weights(experts=8):
    """A server fails a request whose answer isn't UTF-8, so only ASCII gets a high score."""
    weights = tiny_model.random_weights(experts)
    weights["output.weight"][len(tiny_model.SPECIAL) + 128 :] = 0
    return weights


def program(name, build="LLAMA"):
    return str(Path(os.environ[build], "bin", name))


def recorded(*command, flags=(), output="chats"):
    return [*COMMAND, "record", "-o", output, *flags, "--", *map(str, command)]


def run(command, status=0, env=None, **options):
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
        env=ENVIRONMENT | (env or {}),
        **options,
    )
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, done.stderr[-3000:]
    return done


def completion(*flags, model="model.gguf", prompt="Hello,there", tokens=8, build="LLAMA"):
    name = "llama-completion" if build == "LLAMA" else "llama-cli"
    options = ["-m", model, "-p", prompt, "-n", tokens, "-t", 1, "-c", 256, "--temp", 0, "--ignore-eos"]
    return [program(name, build), *options, "-no-cnv", *flags]


def our_messages(done):
    return [line.split("tensor-trace: ")[1] for line in done.stderr.splitlines() if "tensor-trace: " in line]


def compile_c(source, output, *flags):
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", output, *flags], check=True)
    return Path(output).absolute()


class Server:
    def __init__(self, process, port):
        self.process, self.url = process, f"http://127.0.0.1:{port}"

    def complete(self, prompt, tokens):
        """The generated tokens, or a list of those for a list of prompts, which then run at once."""
        body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True, "return_tokens": True}
        with HTTP.open(f"{self.url}/completion", json.dumps(body).encode(), timeout=120) as response:
            answer = json.loads(response.read().decode(errors="replace"))
        if isinstance(answer, dict):
            return answer["tokens"]
        return [one["tokens"] for one in sorted(answer, key=lambda one: one["index"])]


@contextlib.contextmanager
def server(*arguments, flags=("--text",), build="LLAMA", env=None, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    own = ["-m", "model.gguf", "-t", 1, "-c", 1024, "--host", "127.0.0.1", "--port", port]
    command = recorded(program("llama-server", build), *own, *arguments, flags=flags)
    environment = ENVIRONMENT | (env or {})
    with open("server.log", "wb") as log, subprocess.Popen(command, stderr=log, env=environment, **options) as process:
        try:
            running, deadline = Server(process, port), time.monotonic() + 120
            while not is_ready(running):
                assert process.poll() is None and time.monotonic() < deadline, Path("server.log").read_text()
                time.sleep(0.05)
            yield running
        finally:
            process.kill()


def is_ready(running):
    with contextlib.suppress(OSError), HTTP.open(f"{running.url}/health", timeout=5):
        return True
    return False


def page_out(pid, path):
    """Drops a file from memory, though a program of ours has it mapped."""
    process_madvise, pageout, libc = 440, 21, ctypes.CDLL(None, use_errno=True)
    with open(path, "rb") as file, open(os.pidfd_open(pid)) as process:
        os.fsync(file.fileno())
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.endswith(str(Path(path).absolute())):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                ranges = (ctypes.c_size_t * 2)(start, end - start)
                done = libc.syscall(process_madvise, process.fileno(), ranges, ctypes.c_size_t(1), pageout, 0)
                assert done > 0, os.strerror(ctypes.get_errno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
