"""How much of an answer a nearest match on layer 0 recovers from a default recording, for Granite's models in MODELS."""

import shutil
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from bench.attach import models, server_command
from bench.harness import DATA, connect, report
from bench.server import COMMAND, serve

QUESTIONS = [
    "Write a short letter to my landlord about a broken heater.",
    "Write a Python function that reverses a string.",
    "I have had a headache for three days. What should I do?",
    "Explain how a mortgage works.",
    "Give three tips for a job interview.",
    "Tell a very short story about a lighthouse.",
]
TURN = "<|start_of_role|>user<|end_of_role|>{}<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"
# Only so many of the best matches without a context are tried with one.
SHORTLIST = 3000

Floats = NDArray[np.float32]


class FirstLayer:
    """The router's scores for any token after any text, up to a factor that changes no choice."""

    def __init__(self, path: str) -> None:
        reader = gguf.GGUFReader(path)
        tensors = {tensor.name: tensor for tensor in reader.tensors}

        def weight(name: str) -> Any:
            tensor = tensors[f"{name}.weight"]
            return gguf.dequantize(tensor.data, tensor.tensor_type)

        def number(name: str) -> Any:
            return reader.fields[f"granitemoe.{name}"].contents()

        tokens, heads = weight("token_embd") * number("embedding_scale"), number("attention.head_count")
        width, sharing = tokens.shape[1] // heads, heads // number("attention.head_count_kv")
        normal = tokens / np.sqrt((tokens**2).mean(axis=1, keepdims=True) + 1e-6) * weight("blk.0.attn_norm")
        queries, keys, values = (
            (normal @ weight(f"blk.0.attn_{part}").T).reshape(len(tokens), -1, width) for part in "qkv"
        )
        router = weight("blk.0.ffn_gate_inp") * weight("blk.0.ffn_norm")
        mixer = (router @ weight("blk.0.attn_output")).reshape(-1, heads, width) * number("residual_scale")
        self.own = tokens @ router.T
        self.queries, self.keys = queries * number("attention.scale"), keys.repeat(sharing, axis=1)
        self.values = np.einsum("thw,ehw->the", values.repeat(sharing, axis=1), mixer, optimize=True)
        self.turns = number("rope.freq_base") ** (-np.arange(0, width, 2) / width)

    def scores(self, candidates: NDArray[np.int64], before: list[int]) -> Floats:
        angles = np.arange(-len(before), 0)[:, None, None] * self.turns
        keys = (self.keys[before].view(np.complex64) * np.exp(1j * angles).astype(np.complex64)).view("f4")
        queries = self.queries[candidates]
        to_itself = (queries * self.keys[candidates]).sum(axis=2, keepdims=True)
        logits = np.concatenate([np.einsum("thw,bhw->thb", queries, keys, optimize=True), to_itself], axis=2)
        shares = np.exp(logits - logits.max(axis=2, keepdims=True))
        shares /= shares.sum(axis=2, keepdims=True)
        mixed = np.einsum("thb,bhe->te", shares[..., :-1], self.values[before], optimize=True)
        found: Floats = (
            self.own[candidates] + mixed + (shares[..., -1:] * self.values[candidates]).sum(axis=1)
        )
        return found


def distances(scores: Floats, chosen: list[int]) -> Floats:
    """How far the scores are from choosing this set."""
    others = np.setdiff1d(np.arange(scores.shape[1]), chosen)
    inversions = np.maximum(scores[:, None, others] - scores[:, chosen, None], 0).sum(axis=(1, 2))
    found: Floats = inversions / scores.std(axis=1)
    return found


def recovered(layer: FirstLayer, usual: Floats, sets: list[list[int]], start: list[int]) -> list[int]:
    """Guesses a token at a time, each after `start` and the guesses so far."""
    guesses: list[int] = []
    # Early tokens of a vocabulary are common, and win a near tie.
    rarity = 0.1 * np.log(np.arange(len(usual)) + 100)
    for chosen in sets:
        candidates = np.argsort(distances(usual, chosen) + rarity)[:SHORTLIST]
        nearness = distances(layer.scores(candidates, start + guesses), chosen) + rarity[candidates]
        guesses.append(int(candidates[nearness.argmin()]))
    return guesses


def check(
    layer: FirstLayer, prompts: list[list[int]], answers: list[list[int]], texts: list[list[list[int]]]
) -> None:
    """A wrong model of the layer would make a recording look safe."""
    are_same = [
        sorted(np.argsort(-layer.scores(np.array([token]), prompt + answer[:at])[0])[: len(sets[at])])
        == sets[at]
        for prompt, answer, sets in zip(prompts, answers, texts, strict=True)
        for at, token in enumerate(answer)
    ]
    share = np.mean(are_same)
    report(
        "The true tokens for which our layer 0 gives the recorded set",
        f"{share:.0%}",
        "",
        "over 80%",
        bool(share > 0.8),
    )


def run() -> None:
    for model in models("What a default recording gives away"):
        folder, layer = DATA / "private", FirstLayer(model)
        with serve([*COMMAND, "record", "-o", folder, "--", *server_command(model)]) as server:
            prompts = [server.tokenize(TURN.format(question)) for question in [*QUESTIONS, "Hello."]]
            answers = [
                server.complete(prompt, 60, ignore_eos=False)["tokens"][:-1] for prompt in prompts[:-1]
            ]
        sql = "SELECT list(expert_ids ORDER BY position) FROM tt.routing(?) WHERE layer_id = 0 GROUP BY sequence_id ORDER BY sequence_id"
        texts = [sets for (sets,) in connect().execute(sql, [str(folder)]).fetchall()]
        shutil.rmtree(folder)
        check(layer, prompts[:-1], answers, texts)
        usual = np.concatenate(
            [layer.scores(some, prompts[-1]) for some in np.array_split(range(len(layer.own)), 20)]
        )
        guesses = [recovered(layer, usual, sets, prompts[-1]) for sets in texts]
        are_right = np.concatenate(guesses) == np.concatenate(answers)
        found = f"{are_right.sum()} of {len(are_right)} ({are_right.mean():.0%})"
        report("An answer's tokens that layer 0 gives away, without its prompt", found)
