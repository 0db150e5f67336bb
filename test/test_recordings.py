"""Recordings of version 2: the stored one, against a decoder that follows the manual, and invented ones."""

import gzip
import os
import shutil
from pathlib import Path

import pytest
from duckdb import Error

from bench.recordings import DECODE, DRAFT, KEPT, PASS, PROMPT, SETUP, block, opening, routers
from bench.shapes import BLOCK_BYTES, BLOCK_VALUES, HIDDEN, WIDTH, shard, tensors
from support import recordings
from support.host import ROOT, one, rows
from support.recordings import STORED

NOON = 1_798_545_600 * 10**6  # 2026-12-29T12:00Z
HOUR = 3600 * 10**6
LAYOUT = [shard(tensors(1, 8))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chats").mkdir()


def test_the_stored_file_is_read_whole(db):
    columns = "pass_id, token_id, layer_id, pass_kind, sequence_id, position, expert_ids, epoch_us(time_utc)"
    found = rows(db, f"SELECT {columns} FROM read_routing(?) WHERE pass_kind <> 'warmup'", STORED)
    assert found == [row for row in recordings.rows(STORED.read_bytes()) if row[3] != "warmup"]
    counts = "SELECT layer_id, expert_id, token_count FROM tt.expert_hotness(?, ['prompt']) ORDER BY ALL"
    assert rows(db, counts, STORED) == recordings.prompt_counts(STORED.read_bytes())
    assert rows(db, "FROM tt.diagnose($1, $1)", STORED) == []


def test_the_stored_file_has_its_servers_figures(db):
    """From that server's responses and flags. Each of its 8 answers' last tokens had no pass."""
    counts = "SELECT generated_tokens, drafts, round(drafts * accepted_share) FROM tt.run_summary(?)"
    assert one(db, counts, STORED) == (382 - 8, 503, 12)
    facts = "SELECT version, has_text, context, threads, key_type FROM read_recording_info(?)"
    assert one(db, facts, STORED) == (2, False, 2048, 2, "f16")
    # A token's weights add up to 1.
    sums = "SELECT sum(mean_weight * token_share) FROM tt.expert_importance(?) GROUP BY layer_id"
    assert rows(db, sums, STORED) == [(pytest.approx(1, abs=1e-3),)] * 24


@pytest.mark.parametrize(
    "call",
    [
        "token_stats({})",
        "run_summary({})",
        "expert_importance({})",
        "expert_importance({}, passes := ['prompt'])",
        "memory_hotness({}, $1, passes := ['prompt', 'decode'])",
        "cache_simulation({}, [300], 'lru', after_prompt := true)",
    ],
)
def test_a_table_of_it_gives_the_same(db, call):
    db.execute(
        "CREATE TABLE shuffled AS FROM read_routing(?) ORDER BY hash(token_id, layer_id)", [str(STORED)]
    )
    of_file, of_table = (
        rows(db, f"FROM tt.{call.format(name)} WHERE $1 <> ''", STORED)
        for name in (f"'{STORED}'", "'shuffled'")
    )
    assert of_file == of_table != []


def test_a_filter_that_parts_a_sum_from_its_tokens_shows(db):
    db.execute("CREATE TABLE later AS FROM read_routing(?) WHERE position > 3", [str(STORED)])
    assert (
        one(
            db,
            "SELECT bool_or(experts_complete) FROM tt.expert_hotness('later', ['prompt']) WHERE layer_id = 0",
        )
        is False
    )


@pytest.mark.parametrize(
    "call",
    [
        "routing",
        "expert_selections",
        "expert_pairs",
        "expert_transitions",
        "expert_stability",
        "reuse_distances",
    ],
)
def test_what_needs_a_prompts_tokens_names_the_cure(db, call):
    with pytest.raises(Error, match=r"keeps only sums of its prompts.*--text"):
        rows(db, f"FROM tt.{call}(?, passes := ['prompt'])", STORED)
    assert rows(db, f"FROM tt.{call}(?) LIMIT 1", STORED)


def a_pass(number, first_token, tokens, ids, run=1, hour=0, ms=100):
    """Of a model with one layer, which chooses one of 8. Tokens are a kind, a sequence and a position."""
    cost = [number * ms * 10**6, 90 * 10**6, 0, 1000]
    tokens = [[kind, True, sequence, position] for kind, sequence, position in tokens]
    time = NOON + hour * HOUR + number
    return block(
        PASS,
        [number, first_token, time, cost, tokens, routers(3, 1, 8, 1), bytes(ids), b"", False, False],
        run,
    )


def a_file(numbers, run=1, hour=0, layout=LAYOUT):
    passes = (a_pass(n, n, [(DECODE, 0, n)], [n % 2], run, hour) for n in numbers)
    return opening(layout, numbers[0], [NOON + hour * HOUR, NOON + 12 * HOUR], run) + b"".join(passes)


def test_a_rejected_draft_is_a_cost_and_no_token(db):
    Path("chats/a.ttr").write_bytes(
        opening(LAYOUT)
        + a_pass(0, 0, [(DECODE, 0, 0), (DRAFT, 0, 1), (DRAFT, 0, 2), (DRAFT, 0, 3)], [1, 2, 5, 1])
        + block(KEPT, 1)
        + a_pass(1, 4, [(DECODE, 0, 2), (DRAFT, 0, 3)], [1, 2])
        + a_pass(2, 6, [(DECODE, 0, 3)], [3])
    )
    hot = "SELECT expert_id, token_count, token_share, access_count FROM tt.expert_hotness('chats')"
    assert rows(db, hot) == [(1, 2, 0.5, 6), (2, 1, 0.25, 6), (3, 1, 0.25, 3)]
    reads = "SELECT expert_id, access_count FROM tt.memory_hotness('chats', 'chats') WHERE tensor_name LIKE '%up_exps%' AND access_count > 0 ORDER BY 1"
    assert rows(db, reads) == [(1, 2), (2, 2), (3, 1), (5, 1)]
    assert (
        one(db, "SELECT count(*) FROM tt.weight_accesses('chats', 'chats') WHERE expert_id IS NOT NULL")
        == 3 * 6
    )
    assert one(db, "SELECT accesses FROM tt.cache_simulation('chats', [8], 'lru', unit := 'expert')") == 6
    figures = "generated_tokens, tokens_per_second, disk_bytes_per_token, drafts, accepted_share"
    assert one(db, f"SELECT {figures} FROM tt.run_summary('chats')") == (4, 15, 750, 4, 0.25)
    assert rows(db, "SELECT expert_id FROM tt.expert_hotness('chats', ['rejected']) ORDER BY 1") == [
        (1,),
        (2,),
        (5,),
    ]


@pytest.mark.parametrize("share_passes", [True, False])
def test_a_speed_over_parallel_requests_is_a_total(db, share_passes):
    together = [a_pass(n, 2 * n, [(DECODE, 0, n), (DECODE, 1, n)], [0, 1]) for n in range(9)]
    in_turn = [a_pass(n, n, [(DECODE, n % 2, n // 2)], [0], ms=50) for n in range(18)]
    Path("chats/a.ttr").write_bytes(opening(LAYOUT) + b"".join(together if share_passes else in_turn))
    speed = one(db, "SELECT sentence FROM tt.summary('chats') WHERE topic = 'speed'")
    assert speed.startswith("It generated 18 tokens at 20.0 a second")
    assert speed.endswith(
        "That is the total over requests that ran at once, and one of them got 10.0 a second."
    )


def passes_by_run(db, path="chats"):
    return rows(
        db,
        "SELECT run, list(pass_id ORDER BY pass_id) FROM tt.token_stats(?) GROUP BY run ORDER BY run",
        path,
    )


def test_the_files_of_one_start_are_one_run_whatever_their_names(db):
    Path("chats/a.ttr").write_bytes(a_file([4, 5]))
    Path("chats/b.ttr.1").write_bytes(a_file([2, 3]))
    Path("chats/c.ttr-20261229.gz").write_bytes(gzip.compress(a_file([0, 1]) + a_file([2, 3])))
    Path("chats/d.ttr").write_bytes(a_file([0, 1], run=2))
    Path("chats/e.ttr").touch()
    # As when a file is emptied between the writer's look at it and its write.
    Path("chats/f.ttr").write_bytes(a_pass(6, 6, [(DECODE, 0, 6)], [0]))
    expected = [("chats/c.ttr-20261229.gz", list(range(7))), ("chats/d.ttr", [0, 1])]
    assert passes_by_run(db) == passes_by_run(db, "chats/*") == expected
    assert rows(db, "FROM tt.diagnose('chats', 'chats')") == []
    assert passes_by_run(db, "chats#pool") == [("pool", [*range(7), 8, 9])]
    assert one(
        db, "SELECT count(DISTINCT sequence_id), count(DISTINCT token_id) FROM read_routing('chats#pool')"
    ) == (2, 9)


def test_a_missing_file_is_a_finding_unless_it_is_the_first(db):
    Path("chats/b.ttr").write_bytes(a_file([2, 3]))
    assert rows(db, "FROM tt.diagnose('chats')") == []
    Path("chats/d.ttr").write_bytes(a_file([7, 8]))
    code, message = one(db, "SELECT code, message FROM tt.diagnose('chats')")
    assert (code, 'lacks 3 of its passes, first in or just before "chats/d.ttr"' in message) == (
        "missing_passes",
        True,
    )
    assert one(db, "SELECT bool_or(experts_complete) FROM tt.expert_hotness('chats')") is False


def test_files_that_were_joined_in_the_wrong_order_are_a_finding(db):
    Path("chats/a.ttr").write_bytes(a_file([2, 3]) + a_file([0, 1]))
    assert one(db, "SELECT severity, code FROM tt.diagnose('chats')") == ("warning", "passes_out_of_order")


def test_a_file_of_version_1_from_before_a_stretch_is_passed_over(db):
    Path("chats/a.ttr").write_bytes(a_file([0]))
    old = shutil.copy(ROOT / "sample/chats/granite.ttr", "chats")
    os.utime(old, (NOON / 1e6 - 7200,) * 2)
    assert passes_by_run(db, "chats#since=2026-12-29 11:00 UTC") == [("chats/a.ttr", [0])]


def test_numbers_may_outgrow_an_integer(db):
    late = a_pass(5 * 2**30 + 7, 9 * 2**30 + 3, [(DECODE, 0, 0)], [0], ms=0)
    Path("chats/a.ttr").write_bytes(opening(LAYOUT) + late)
    assert one(db, "SELECT pass_id, token_id FROM read_routing('chats')") == (7, 3)


@pytest.mark.parametrize(
    ("stretch", "expected"),
    [
        ("since=2026-12-29T13:00Z", [("chats/b.ttr", [2, 3, 4])]),
        ("until=2026-12-29 14:00+01:00", [("chats/a.ttr", [0, 1]), ("chats/other.ttr", [0])]),
        ("since=2026-12-29T12:00:00.000001Z&until=2026-12-29T15:00Z", [("chats/a.ttr", [1, 2, 3])]),
        ("since=2026-12-27&until=2026-12-31&pool", [("pool", [0, 1, 2, 3, 4, 6])]),
    ],
)
def test_since_and_until_choose_a_stretch(db, stretch, expected):
    early = opening(LAYOUT, 0, [NOON, NOON + HOUR]) + b"".join(
        a_pass(n, n, [(DECODE, 0, n)], [0]) for n in (0, 1)
    )
    Path("chats/a.ttr").write_bytes(early)
    Path("chats/b.ttr").write_bytes(a_file([2, 3], hour=2))
    Path("chats/c.ttr").write_bytes(a_file([4], hour=4))
    Path("chats/other.ttr").write_bytes(a_file([0], run=2))
    assert passes_by_run(db, f"chats#{stretch}") == expected
    assert rows(db, "FROM tt.diagnose(?, 'chats')", f"chats#{stretch}") == []


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("chats#since=yesterday", "is no time"),
        ("chats#since=2031-01-01", "nothing was recorded in that stretch"),
        ("chats#since=2026-12-30&until=2026-12-29", "since must come before until"),
        ("chats#since=2026-12-01&till=2027-01-01", "isn't known"),
        ("chats#pool", "its model isn't that of"),
        (f"{STORED.parents[1]}/chats#since=2020-01-01", "version 1 has no wall clock"),
        (f"{STORED.parents[1]}/granite.bin.zst#since=2020-01-01", "recordings"),
    ],
)
def test_a_wrong_stretch_is_named(db, path, message):
    Path("chats/a.ttr").write_bytes(a_file([0]))
    Path("chats/b.ttr").write_bytes(a_file([0], run=2, layout=[shard(tensors(2, 8))]))
    with pytest.raises(Error, match=message):
        rows(db, "FROM tt.expert_hotness(?)", path)


def with_setup(fields):
    return (
        opening(LAYOUT)
        + block(SETUP, fields)
        + b"".join(a_pass(n, n, [(DECODE, 0, n)], [n % 2]) for n in range(50))
    )


def test_the_read_ahead_is_the_recorded_one_unless_it_is_given(db):
    Path("chats/a.ttr").write_bytes(with_setup([*[None] * 11, 64 << 20, []]))
    reads = """SELECT sum(disk_bytes_per_token) FROM tt.predict_speed('chats', 'chats', NULL, '1 GB/s', 10, read_ahead := ?)
        WHERE setup = 'stock'"""
    assert one(db, reads, None) == one(db, reads, "64MiB") > one(db, reads, "128KiB")


def test_repacked_weights_are_not_taken_to_stay_on_disk(db):
    buffers = [["CPU_REPACK", ["blk.3.ffn_up_exps.weight"], []], ["CPU_Mapped", ["output.weight"], []]]
    Path("chats/a.ttr").write_bytes(with_setup([2048, *[None] * 11, buffers]))
    size = WIDTH * HIDDEN * 8 // BLOCK_VALUES * BLOCK_BYTES
    assert one(db, "SELECT repacked_bytes FROM read_recording_info('chats')") == size
    advice = one(db, "SELECT sentence FROM tt.summary('chats') WHERE topic = 'next'")
    assert advice.startswith(f"llama.cpp repacked {size / 1e6:.0f} MB") and "add --no-repack" in advice


def test_prompts_alone_have_a_summary_but_no_prediction(db):
    tokens = [[PROMPT, True, 0, 0, None, None, 5]]
    fields = [
        0,
        0,
        NOON,
        [0, 1, 0, 0],
        tokens,
        routers(3, 1, 8, 1),
        b"",
        b"",
        False,
        False,
        [5, [[3, 5, [4, 0, 1]]]],
    ]
    Path("chats/a.ttr").write_bytes(opening(LAYOUT) + block(PASS, fields))
    assert rows(db, "SELECT expert_id, token_share FROM tt.expert_hotness('chats')") == [(0, 0.8), (2, 0.2)]
    assert "only with --text" in one(db, "SELECT sentence FROM tt.summary('chats') WHERE topic = 'ram'")
    db.execute(one(db, "FROM tt.workspace('chats', save_as := 'all.duckdb')"))
    assert one(db, "FROM tt.report('chats')")
    with pytest.raises(Error, match="--text"):
        rows(db, "FROM tt.predict_speed('chats', 'chats', ['2 GB'], '1 GB/s', 10)")
