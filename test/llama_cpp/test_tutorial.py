"""The tutorial's commands in order, on a real server. test/test_docs.py checks their output to the digit."""

import contextlib
import re
import shlex
import signal
import subprocess
from pathlib import Path

from bench.server import serve
from support import llama, manual


def test_the_tutorial_runs_to_its_end(tmp_path):
    environment = manual.with_command(tmp_path)
    environment["PATH"] += f":{Path(llama.program('llama-server')).parent}"
    printed = ""
    with contextlib.ExitStack() as servers:
        for command, _ in manual.sessions(manual.TUTORIAL):
            if "-- llama-server" in command:
                server = servers.enter_context(serve([*shlex.split(command), "-t", 1], environment))
            elif command.startswith("curl"):
                request = command.replace("http://localhost:8080", f"--noproxy '*' {server.url}")
                subprocess.run(request, shell=True, check=True)
                server.process.send_signal(signal.SIGINT)
                assert server.process.wait(60) == 0
            else:
                printed = subprocess.check_output(command, shell=True, env=environment, text=True)
    speeds = re.search(r"tokens_per_second +([\d.]+) +([\d.]+)", printed).groups()
    assert all(float(speed) > 0 for speed in speeds)
    assert [len(list(tmp_path.glob(f"{name}/*.ttr"))) for name in ("before", "after")] == [1, 1]
