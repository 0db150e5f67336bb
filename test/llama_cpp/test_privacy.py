"""What a recording keeps without --text, as a decoder that follows the manual finds it."""

import stat
from pathlib import Path

import numpy as np
import pytest
from duckdb import Error

from bench.recordings import PASS, PROMPT, WEIGHTS
from bench.server import COMMAND
from support import llama, recordings
from support.host import one, rows
from support.llama import completion, recorded, run
from support.tiny_model import LAYERS, first_routing, tokens_of

SECRET = "The-safe's-number-is-4711,-and-nobody-is-to-know-that."


def only_file(folder):
    (path,) = Path(folder).glob("*.ttr")
    return path.read_bytes()


def test_a_prompt_has_only_counts_and_an_answer_only_sets(weights):
    answer = run(recorded(*completion("--no-display-prompt", "--no-warmup", prompt=SECRET))).stdout[:7]
    data = only_file("chats")
    first, *others = recordings.items(data, PASS)
    assert first[4] == [
        [PROMPT, False, 0, 0, None, None, len(SECRET)],
        [PROMPT, True, 0, len(SECRET), None, None, 1],
    ]
    assert (first[6], {own[7] for own in [first, *others]}, recordings.items(data, WEIGHTS)[1:]) == (
        b"",
        {b""},
        [],
    )
    assert first[10][1][0] == [
        0,
        len(SECRET) + 1,
        np.bincount(np.ravel(first_routing(weights, tokens_of(SECRET)))).tolist(),
    ]
    assert [(len(own[4][0]), list(own[6][:2])) for own in others] == [
        (4, sorted(ids)) for ids in first_routing(weights, tokens_of(answer.decode())[1:])
    ]


def test_a_prompts_order_leaves_no_trace_in_layer_0():
    sums = []
    for folder, prompt in (("forwards", SECRET), ("backwards", SECRET[::-1])):
        run(recorded(*completion("--no-warmup", prompt=prompt, tokens=1), output=folder))
        ((*_, ids, weights, _, _, (_, layers)),) = recordings.items(only_file(folder), PASS)
        sums.append((ids, weights, layers[0]))
    assert sums[0] == sums[1]


def test_a_prompt_that_comes_by_the_token_is_still_summed(db, weights):
    run(recorded(*completion("-b", 1, "--no-warmup", prompt=SECRET[:39], tokens=1), flags=["--ops"]))
    passes = recordings.items(only_file("chats"), PASS)
    assert {own[6] for own in passes} == {b""}
    assert [own[10][0] for own in passes if len(own) > 10] == [16, 16]
    counts = np.bincount(np.ravel(first_routing(weights, tokens_of(SECRET)[:32])))
    assert rows(
        db,
        "SELECT token_count, experts_complete FROM tt.expert_hotness('chats') WHERE layer_id = 0 ORDER BY expert_id",
    ) == [(count, False) for count in counts if count]
    assert one(db, "SELECT count(*) > 0, count(expert_ids) FROM read_tensor_trace('chats/ops')") == (True, 0)


def test_a_prompt_that_grows_by_a_token_is_not_taken_for_an_answer(db):
    """The server computes just the new token, as it does in a step of generating."""
    with llama.server("-np", 1, flags=[]) as server:
        answers = [
            server.complete(tokens_of("Hello2345"[:length]), n)
            for length, n in [(5, 9), (6, 9), (7, 1), (8, 1), (9, 1)]
        ]
    assert [answer["timings"]["prompt_n"] for answer in answers] == [6, 1, 1, 1, 1]
    assert one(db, "SELECT prompt_tokens, generated_tokens FROM tt.run_summary('chats')") == (10, 16)


def test_all_that_sizing_needs_is_as_with_text(db):
    command = completion(prompt=SECRET * 2, tokens=130)
    run(recorded(*command, output="private", flags=["--ops"]))
    run(recorded(*command, output="whole", flags=["--text"]))
    both = "passes := ['prompt', 'decode']"
    for call in [
        f"expert_hotness($1, {both})",
        f"memory_hotness($1, 'model.gguf', {both})",
        "reuse_distances($1)",
        "cache_simulation($1, [24], ['belady'], unit := 'expert', after_prompt := true)",
    ]:
        sql = f"SELECT * EXCLUDE (run) FROM tt.{call}"
        assert rows(db, sql, "private") == rows(db, sql, "whole") != []
    for kind in ("prompt", "decode"):
        # In a prompt the last layer routes one token, whose own weights those would be.
        means = "SELECT list(mean_weight) FROM tt.expert_importance(?, passes := [?]) WHERE layer_id < ?"
        found = [one(db, means, name, kind, LAYERS - (kind == "prompt")) for name in ("private", "whole")]
        np.testing.assert_allclose(*found, rtol=2e-3)
    assert one(db, "SELECT count(*) > 0, count(rank) FROM tt.expert_selections('private')") == (True, 0)
    ops = "SELECT bool_and(expert_ids = list_sort(expert_ids)), bool_or(is_ranked) FROM read_tensor_trace('private/ops')"
    assert one(db, ops) == (True, False)
    assert one(db, "SELECT count(*) > 0, count(rank) FROM tt.expert_selections('private/ops')") == (True, 0)
    with pytest.raises(Error, match="--text"):
        db.execute(f"FROM tt.routing('private', {both})")


def test_no_argument_or_variable_is_stored():
    with llama.server("--api-key", "key-in-an-argument", flags=[], env={"HF_TOKEN": "key-in-a-variable"}):
        pass
    assert b"key-in" not in only_file("chats")


def test_what_the_command_writes_is_its_owners_alone():
    run(recorded(*completion(), flags=["--ops"]), umask=0)
    Path("old.html").touch(0o644)
    for words in [
        ["report", "chats", "-o", "old.html", "--detail", 5],
        ["workspace", "chats", "-o", "all.duckdb"],
        ["plot", "timeline", "chats/ops", "-o", "timeline.svg"],
        ["sql", "COPY (FROM read_routing('chats')) TO 'rows.parquet'"],
    ]:
        run([*COMMAND, *words], umask=0)
    written = [path for path in Path().rglob("*") if path.suffix != ".gguf"]
    assert len(written) == 8
    for path in written:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
