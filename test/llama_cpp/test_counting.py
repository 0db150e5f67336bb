"""Which tokens count as generated, against llama.cpp's own figures."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import llama, tiny_model
from support.host import one, rows
from support.llama import completion, program, recorded, run
from support.tiny_model import first_routing, tokens_of

PROMPTS = [tokens_of(f"{'ab' * number}, and {number}") for number in (1, 2, 3, 4, 5, 6, 6, 6)]
LENGTHS = [60, 25, 41, 2, 33, 50, 50, 17]
BY_A_MODEL = ["-md", "draft.gguf", "--spec-type", "draft-simple", "--spec-draft-p-min", 0]
BY_NGRAMS = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 1, "--spec-ngram-simple-size-m", 6]
MAIN = "chats/*-model.ttr"


@pytest.mark.parametrize(
    ("at_once", "flags"),
    [
        (1, []),
        (8, []),
        (1, BY_A_MODEL),
        (1, BY_NGRAMS),
        (8, BY_NGRAMS),
        (8, [*BY_A_MODEL, "--kv-unified", "-ub", 16]),
    ],
)
def test_generated_tokens_are_the_servers(db, weights, at_once, flags):
    # Nearly the same model, so that some of its drafts are right.
    tiny_model.write(
        "draft.gguf", weights | {"blk.1.ffn_norm.weight": 0.5 * weights["blk.1.ffn_norm.weight"]}
    )
    with llama.server("-np", at_once, *flags, flags=[]) as server, ThreadPoolExecutor(at_once) as clients:
        answers = list(clients.map(lambda *own: server.complete(*own, cache_prompt=False), PROMPTS, LENGTHS))
    assert [answer["timings"]["predicted_n"] for answer in answers] == LENGTHS
    # An answer's last token gets no pass.
    texts = f"""SELECT list(expert_ids ORDER BY position) FROM read_routing('{MAIN}')
        WHERE layer_id = 0 AND pass_kind = 'decode' GROUP BY sequence_id"""
    assert sorted(ids for (ids,) in rows(db, texts)) == sorted(
        [sorted(ids) for ids in first_routing(weights, answer["tokens"][:-1])] for answer in answers
    )
    drafts, accepted = (
        sum(answer["timings"].get(name, 0) for answer in answers) for name in ("draft_n", "draft_n_accepted")
    )
    assert 0 < accepted < drafts or not flags
    assert one(db, f"SELECT generated_tokens, drafts, accepted_share FROM tt.run_summary('{MAIN}')") == (
        sum(LENGTHS) - len(LENGTHS),
        *((drafts, pytest.approx(accepted / drafts)) if flags else (None, None)),
    )
    speed = one(db, f"SELECT sentence FROM tt.summary('{MAIN}') WHERE topic = 'speed'")
    assert ("total over requests" in speed, "were accepted" in speed) == (at_once > 1, bool(flags))


def test_tokens_that_a_recurrent_model_runs_again_count_once(db):
    """It can't take a draft back, so the server goes back to a checkpoint."""
    tiny_model.fill(Path(os.environ["CORPUS"], "architectures/qwen35moe.gguf"), "bare.gguf")
    tiny_model.add_vocabulary("bare.gguf", "model.gguf")
    with llama.server("-np", 1, *BY_NGRAMS, flags=[]) as server:
        assert server.complete([5, 6, 7] * 4, 120)["timings"]["draft_n"] > 0
    kinds = "SELECT count(*) FILTER (pass_kind = 'decode'), bool_or(pass_kind = 'rejected' AND NOT is_draft)"
    assert one(
        db, f"{kinds} FROM (SELECT DISTINCT token_id, pass_kind, is_draft FROM read_routing('chats'))"
    ) == (
        119,
        True,
    )


@pytest.mark.parametrize("build", ["LLAMA", "OLD_LLAMA"])
def test_a_prompt_that_is_fed_by_the_token_is_a_prompt(db, build):
    run(recorded(*completion("-b", 1, "--no-warmup", build=build)))
    assert one(db, "SELECT prompt_tokens, generated_tokens FROM tt.run_summary('chats')") == (12, 7)


@pytest.mark.parametrize("batches", [["-ub", 13], ["-b", 65], ["-b", 1]])
def test_a_perplexity_run_generates_nothing(db, batches):
    """The 65th token of 128 is the first output, and ends a pass."""
    Path("text.txt").write_text(" ".join(map(str, range(120))))
    flags = ["-f", "text.txt", "-c", 128, "--chunks", 2, "-t", 1, "--no-warmup", "-b", 128, *batches]
    run(recorded(program("llama-perplexity"), "-m", "model.gguf", *flags))
    assert one(db, "SELECT prompt_tokens, generated_tokens FROM tt.run_summary('chats')") == (256, None)
