"""The manual is true: its SQL runs, and the reference is that of the built extension."""

import re
import shutil
import subprocess
import sys

import pytest

from support import logs
from support.captures import Capture, filefrag
from support.host import EXTENSION, ROOT, synthesize
from support.records import decode
from support.small import PERF_SCRIPT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page.name: re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}


@pytest.fixture
def files_of_the_examples(here):
    capture = Capture()
    capture.request(next(decode(synthesize(here, "--records", 8000).read_bytes()))[0] + 50, 90_000, 256)
    capture.write(here)
    (here / "extents.txt").write_text(filefrag([(0, 100, 4_000_000)]))
    for seed, name in enumerate(["code", "story"], 2):
        synthesize(here / "runs" / name, "--records", 5000, "--seed", seed)
    (here / "perf.txt").write_text(PERF_SCRIPT)
    logs.write_all(here)
    shutil.copytree(ROOT / "sample", here / "sample")
    shutil.copytree(ROOT / "sample/chats", here / "chats")
    (here / "build/release").mkdir(parents=True)
    shutil.copy(EXTENSION, here / "build/release")


@pytest.mark.parametrize("page", [page for page, blocks in BLOCKS.items() if blocks])
def test_every_sql_block_runs(db, files_of_the_examples, page):
    for block in BLOCKS[page]:
        # One by one: before 2.0, IMPORT DATABASE looks for its files as it is parsed.
        for statement in block.split(";\n"):
            if statement.strip():
                db.execute(statement).fetchall()


def test_the_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py", EXTENSION], text=True)
    assert written == (ROOT / "docs/reference.md").read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
