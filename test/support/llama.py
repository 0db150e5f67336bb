"""Stock llama.cpp programs, run through the `tensor-trace` command."""

import ctypes
import os
import subprocess
from pathlib import Path

from bench.server import COMMAND, ENVIRONMENT, serve
from support import tiny_model

# llama.cpp passes a software device over unless it is named.
VULKAN = {"GGML_VK_VISIBLE_DEVICES": "0"}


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
    env = ENVIRONMENT | (env or {})
    env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {os.environ['DRAIN_LOG']}"
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
        env=env,
        **options,
    )
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, done.stderr[-3000:]
    return done


def completion(*flags, model="model.gguf", prompt="Hello,there", tokens=8, context=256, build="LLAMA"):
    name = "llama-completion" if build == "LLAMA" else "llama-cli"
    options = ["-m", model, "-p", prompt, "-n", tokens, "-t", 1, "-c", context, "--temp", 0, "--ignore-eos"]
    return [program(name, build), *options, "-no-cnv", *flags]


def our_messages(done):
    return [line.split("tensor-trace: ")[1] for line in done.stderr.splitlines() if "tensor-trace: " in line]


def compile_c(source, output, *flags):
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", output, *flags], check=True)
    return Path(output).absolute()


def server(*arguments, build="LLAMA", flags=("--text",), env=None):
    command = [program("llama-server", build), "-m", "model.gguf", "-t", 1, "-c", 1024, *arguments]
    return serve(recorded(*command, flags=flags), env)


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
