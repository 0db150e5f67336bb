"""The extension as a guest in the user's database."""

import mmap
import shutil

import duckdb
import fsspec
import numpy as np
import pytest

from support.host import EXTENSION, HAS_HOST_FILE_SYSTEM, connect, one, rows, run_apart
from support.models import write_gguf

HOTNESS = "SELECT count(*) FROM tt.expert_hotness('small.bin')"


def test_macros_are_there_on_every_connection(db, here):
    db.execute(f"LOAD '{EXTENSION}'")
    assert one(db.cursor(), HOTNESS) == 7


def test_a_read_only_database_works_and_nothing_is_written(here):
    with connect("mine.duckdb") as db:
        db.execute("CREATE SCHEMA tt; CREATE TABLE kept AS SELECT 1")
        assert one(db, HOTNESS.replace("tt.", "tt.main.")) == 7
    before = (here / "mine.duckdb").read_bytes()
    with connect("mine.duckdb", read_only=True) as db:
        assert one(db, HOTNESS.replace("tt.", "tt.main.")) == 7
    assert (here / "mine.duckdb").read_bytes() == before
    with duckdb.connect("mine.duckdb") as db:
        assert rows(db, "FROM duckdb_functions() WHERE database_name = 'mine'") == []


def test_closing_releases_the_database_file(here):
    with connect("mine.duckdb") as db:
        assert one(db, HOTNESS) == 7
        assert "lock" in run_apart("connect('mine.duckdb')").stderr
    assert run_apart("connect('mine.duckdb')").returncode == 0


def test_a_database_called_tt_keeps_its_name(here):
    with connect("tt.duckdb") as db:
        assert one(db, HOTNESS.replace("tt.", "tt_macros.")) == 7
        assert rows(db, "FROM duckdb_functions() WHERE database_name = 'tt'") == []


def test_prepared_parameters(db, here):
    sql = "SELECT count(*) FROM tt.heatmap_bins(?, ?, bin_bytes := ?, passes := ?)"
    assert one(db, sql, ["small.bin", "other.bin"], "map.json", 2000, ["prompt"]) == 6


READS = [
    "read_tensor_trace('{}/small.bin')",
    "read_tensor_trace('{}/sm*.bin')",
    "read_tensor_trace('{}')",
    "read_memory_map('{}/map.json')",
    "read_buffer_events('{}/buffer_stats.jsonl')",
    "read_blktrace('{}/capture')",
    "read_file_extents('{}/small.filefrag')",
    "tt.expert_hotness('{}/small.bin')",
]
needs_host_file_system = pytest.mark.skipif(not HAS_HOST_FILE_SYSTEM, reason="needs DuckDB 1.5.6")


@needs_host_file_system
@pytest.mark.parametrize("read", READS)
def test_readers_obey_allowed_directories(db, here, tmp_path_factory, read):
    allowed = shutil.copytree(here, tmp_path_factory.mktemp("allowed") / "runs")
    assert rows(db, f"FROM {read.format(here)}")
    db.execute(f"SET allowed_directories = ['{allowed}']; SET enable_external_access = false")
    assert rows(db, f"FROM {read.format(allowed)}")
    for folder in (here, f"{allowed}/../../{here.name}", here / "missing"):
        with pytest.raises(duckdb.Error, match="permission denied"):
            rows(db, f"FROM {read.format(folder)}")


@needs_host_file_system
def test_sibling_shards_need_permission_too(db, tmp_path):
    write_gguf(tmp_path / "m.gguf", split_max_tensors=20)
    first = tmp_path / "m-00001-of-00002.gguf"
    db.execute(f"SET allowed_paths = ['{first}']; SET enable_external_access = false")
    assert rows(db, "FROM read_gguf_metadata(?)", first)
    with pytest.raises(duckdb.Error, match=r"m-00002-of-00002\.gguf.*permission denied"):
        rows(db, "FROM read_memory_map(?)", first)


def test_urls_go_through_the_hosts_file_system(db, here):
    memory = fsspec.filesystem("memory")
    for name in ("small.bin", "map.json"):
        memory.pipe(f"/{name}", (here / name).read_bytes())
    db.register_filesystem(memory)
    sql = "SELECT sum(bytes_read) FROM tt.memory_hotness('memory://small.bin', 'memory://map.json')"
    if HAS_HOST_FILE_SYSTEM:
        assert one(db, sql) == 4 * 2540
    else:
        with pytest.raises(duckdb.Error, match=r"a URL needs DuckDB 1\.5\.6"):
            rows(db, sql)


@needs_host_file_system
def test_the_hosts_home_and_search_path(db, here, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    db.execute(f"SET home_directory = '{here}'; SET file_search_path = '/nowhere,{here}'")
    for path in ("~/small.bin", "small.bin", "sm*.bin"):
        ours = one(db, "SELECT count(*) FROM read_tensor_trace(?)", path)
        assert 1024 * ours == one(db, "SELECT size FROM read_blob(?)", path)
    assert one(db, "SELECT sum(bytes_read) FROM tt.memory_hotness('small.bin', '~/map.json')") == 4 * 2540


def test_integer_division_changes_no_share(here):
    with duckdb.connect(config={"allow_unsigned_extensions": "true"}) as db:
        db.execute(f"SET GLOBAL integer_division = true; LOAD '{EXTENSION}'")
        assert one(db, "SELECT min(token_share) FROM tt.expert_hotness('small.bin')") == 0.25
        assert one(db, "SELECT 1 / 2") == 0


def test_a_dataframe_is_a_table(db, here):
    routed = {"token_id": np.array([0, 0, 1]), "layer_id": np.zeros(3, int), "expert_id": np.array([4, 5, 4])}
    db.register("routed", routed)
    assert rows(db, "SELECT expert_id, token_count FROM tt.expert_hotness('routed')") == [(4, 2), (5, 1)]


def test_a_plan_is_in_this_machines_pages(db, here):
    assert (
        one(db, "SELECT size_bytes FROM tt.pin_plan('small.bin', 'map.json', ?)", 2 * mmap.PAGESIZE - 1)
        == mmap.PAGESIZE
    )
