"""The examples in the manual's pages."""

import re
import shlex

from bench.server import COMMAND, ENVIRONMENT
from support.host import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def sessions(page):
    """Each command of the page's `console` blocks, with the output that is shown for it."""
    steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]
    # A command goes on after a backslash, or inside double quotes.
    return [
        re.fullmatch(r'((?:[^"\n]|"[^"]*"|(?<=\\)\n)*)\n(.*)', step, re.DOTALL).groups() for step in steps
    ]


def with_command(folder):
    """An environment in which a shell finds `tensor-trace`."""
    (folder / "bin").mkdir()
    (script := folder / "bin/tensor-trace").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    script.chmod(0o755)
    return ENVIRONMENT | {"PATH": f"{script.parent}:{ENVIRONMENT['PATH']}", "COLUMNS": "80"}
