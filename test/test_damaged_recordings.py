"""Damage to a recording costs the blocks that it touches, is reported, and changes no value."""

import random
import re
from pathlib import Path

import pytest
from duckdb import Error

from bench.recordings import KEPT, MAGIC, PASS, block
from support import recordings
from support.host import one, rows
from support.recordings import STORED

# The opening and a stretch with each other kind of block, so that a hundred readings are quick.
DATA = STORED.read_bytes()
PLACES = [place for _, _, place in recordings.blocks(DATA)]
SOUND = DATA[: PLACES[3].start] + DATA[PLACES[130].start : PLACES[205].stop]
BLOCKS = list(recordings.blocks(SOUND))
FLIPS, ZEROINGS = 150, 30


@pytest.fixture(autouse=True)
def sound(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {kind for kind, _, _ in BLOCKS} == set(range(6))
    Path("a.ttr").write_bytes(SOUND)
    db.execute("CREATE TABLE sound AS FROM read_routing('a.ttr') WHERE layer_id IN (0, 23)")


def check(db, data):
    changed = [at for at, (old, new) in enumerate(zip(SOUND, data, strict=True)) if old != new]
    Path("a.ttr").write_bytes(data)
    db.execute("CREATE OR REPLACE TABLE found AS FROM read_routing('a.ttr') WHERE layer_id IN (0, 23)")
    # A mean weight is lost with a block of its own.
    means = "SELECT token_id, layer_id, mean_weights FROM {} WHERE mean_weights IS NOT NULL"
    for values in ("SELECT * EXCLUDE (mean_weights) FROM {}", means):
        assert rows(db, f"{values.format('found')} EXCEPT ALL {values.format('sound')}") == []
    untouched = [
        value[0]
        for kind, value, place in BLOCKS
        if kind == PASS and not any(place.start <= at < place.stop for at in changed)
    ]
    assert one(db, "SELECT list(DISTINCT pass_id ORDER BY pass_id) FROM found") == untouched
    message = one(
        db, "SELECT message FROM tt.diagnose('a.ttr') WHERE code = 'damaged_blocks' AND severity = 'warning'"
    )
    places = [
        range(int(first), int(last) + 1)
        for first, last in re.findall(r'bytes (\d+) to (\d+) of "a.ttr"', message)
    ]
    assert all(any(at in place for place in places) for at in changed)


def flipped(at, bit):
    return SOUND[:at] + bytes([SOUND[at] ^ 1 << bit]) + SOUND[at + 1 :]


@pytest.mark.parametrize("seed", [1, 2])
def test_flipped_bits(db, seed):
    chance = random.Random(seed)
    for _ in range(FLIPS // 2):
        # Each block is as likely as another, so that the small ones are hit too.
        place = chance.choice(BLOCKS)[2]
        check(db, flipped(chance.randrange(place.start, place.stop), chance.randrange(8)))


def test_flipped_bits_in_the_header_and_in_a_verdict(db):
    verdict = next(place for kind, _, place in BLOCKS if kind == KEPT)
    for at in (0, 9, len(MAGIC), verdict.start, verdict.stop - 1, len(SOUND) - 1, BLOCKS[-1][2].start + 13):
        check(db, flipped(at, 0))


def test_zeroed_sectors(db):
    starts = range(0, len(SOUND), 512)
    for start, size in [
        (0, 512),
        (0, 20_000),
        (starts[-1], 512),
        *((at, 512) for at in random.Random(3).sample(starts, ZEROINGS)),
    ]:
        check(db, (SOUND[:start] + bytes(size) + SOUND[start + size :])[: len(SOUND)])


def test_a_file_that_is_all_damage_spares_its_folder(db):
    Path("b.ttr").write_bytes(bytes(4096))
    assert rows(db, "SELECT run, code FROM tt.diagnose('.', '.') WHERE severity <> 'note'") == [
        ("./b.ttr", "damaged_blocks")
    ]
    assert "RAM is enough:" in one(
        db, "SELECT sentence FROM tt.summary('.') WHERE topic = 'ram' AND run = './a.ttr'"
    )


@pytest.mark.parametrize("more", [1, 23, 24, 40])
def test_a_block_that_is_still_being_written_is_a_note(db, more):
    _, last, place = [own for own in BLOCKS if own[0] == PASS][-1]
    Path("a.ttr").write_bytes(SOUND[: place.start + more])
    assert one(db, "SELECT max(pass_id) FROM tt.token_stats('a.ttr')") == last[0] - 1
    assert (
        one(db, "SELECT severity FROM tt.diagnose('a.ttr') WHERE code IN ('cut_off', 'damaged_blocks')")
        == "note"
    )


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (6, b"\0", "more or fewer ids"),
        (6, b"\xff" * 192, "past its layer's experts"),
        (4, [], "no tokens"),
        (1, 0, "go back"),
        (3, "?", "at byte"),
    ],
)
@pytest.mark.parametrize("macro", ["expert_hotness", "routing"])
def test_a_block_that_is_impossible_despite_its_checksum_is_refused(db, macro, field, value, message):
    _, fields, place = [own for own in BLOCKS if own[0] == PASS and len(own[1][6]) == 192][-1]
    run = int.from_bytes(SOUND[place][4:12], "little")
    Path("a.ttr").write_bytes(
        SOUND[: place.start] + block(PASS, [*fields[:field], value, *fields[field + 1 :]], run)
    )
    with pytest.raises(Error, match=f"a.ttr.*{message}"):
        rows(db, f"FROM tt.{macro}('a.ttr')")


def test_two_runs_in_one_file_are_refused(db):
    Path("a.ttr").write_bytes(SOUND + block(KEPT, 1, run=5))
    with pytest.raises(Error, match=f"at byte {len(SOUND)}: another run starts here"):
        rows(db, "FROM tt.expert_hotness('a.ttr')")
