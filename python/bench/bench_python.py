"""Times the Python package on one thread, beside its goals. Arguments choose parts by name."""

import json
import sys
import timeit
from functools import partial
from time import process_time
from typing import Any

import numpy as np
import torch
import transformers

import tokendraw
import tokendraw.transformers
from timing import INPUTS, N_VOCAB, heading, race, real_rows, row, verdict

MOST_OVERHEAD_US = 2
LEAST_SPEED_UP = 30
HISTORY = 4096
USUAL = {"top_k": 50, "top_p": 0.9}
CHAINS: dict[str, dict[str, Any]] = {
    "top_k 50, top_p 0.9": USUAL,
    "top_p 0.9": {"top_p": 0.9},
    "the first, repetition penalty over 4k": {"repetition_penalty": 1.1} | USUAL,
    "the first, no-repeat 3-grams over 4k": {"no_repeat_ngram_size": 3} | USUAL,
}
PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "no_repeat_ngram_size": transformers.NoRepeatNGramLogitsProcessor,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
}


def overhead() -> None:
    """A whole greedy call on 8 logits, which bounds the overhead from above."""
    heading("A call from Python", "Logits", "Sampler.sample, µs", f"Goal, {MOST_OVERHEAD_US} µs")
    values = np.arange(8, dtype=np.float32)
    for name, logits in (("NumPy", values), ("PyTorch", torch.tensor(values))):
        names = {"sample": tokendraw.Sampler(8, temperature=0).sample, "logits": logits}
        timer = timeit.Timer("sample(logits)", timer=process_time, globals=names)
        time = float(np.median(timer.repeat(15, number=10_000))) * 100
        row(name, time, verdict(time < MOST_OVERHEAD_US))


def time_step(settings: dict[str, Any], n_rows: int, history: torch.Tensor) -> list[float]:
    """Both sides meet 16 rows in turn, and every timed call draws at a fresh position."""
    rows = real_rows(max(n_rows, 16))
    batches = rows.split(n_rows)
    input_ids = history.repeat(n_rows, 1)
    processors = transformers.LogitsProcessorList(
        PROCESSORS[name](value) for name, value in settings.items()
    )
    start = tokendraw.Batch(
        tokendraw.Sampler(N_VOCAB, settings, dialect="transformers", prompt=history, seed=seed)
        for seed in range(n_rows)
    )
    ours = torch.softmax(start.draw(batches[0], processed=True).processed, 1)
    distance = (processors(input_ids, batches[0]).softmax(1) - ours).abs().sum(1).max() / 2
    if distance > 1e-3:
        raise SystemExit(f"{settings}: the distributions are {distance} apart")

    sample = start[0].sample if n_rows == 1 else start.sample
    times = race(
        lambda: [sample(logits) for logits in batches],
        lambda: [
            torch.multinomial(processors(input_ids, logits).softmax(1), 1) for logits in batches
        ],
        rounds=3,
    )
    return [time / len(batches) for time in times]


def steps() -> None:
    heading(
        f"A step on {N_VOCAB:,} real logits in a CPU tensor",
        *(
            "Chain",
            "Batch",
            "tokendraw, µs",
            "transformers, µs",
            "Speed-up",
            f"Goal, {LEAST_SPEED_UP}",
        ),
    )
    tokens = json.loads((INPUTS / "history.json").read_text())["prompt"]
    history = torch.tensor(tokens[:HISTORY]) % N_VOCAB
    for name, settings in CHAINS.items():
        for n_rows in (1, 32):
            ours, theirs = time_step(settings, n_rows, history)
            row(name, n_rows, ours, theirs, theirs / ours, verdict(theirs / ours >= LEAST_SPEED_UP))


def generate() -> None:
    name, length = "distilbert/distilgpt2", 32
    heading(
        f"generate with {name}, top_k 50, top_p 0.9",
        "Batch",
        "tokendraw, tokens/s",
        "transformers, tokens/s",
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    options = {"do_sample": True, "max_new_tokens": length, "eos_token_id": None} | USUAL

    def run(prompts: torch.Tensor, installed: bool) -> None:
        (tokendraw.transformers.install if installed else tokendraw.transformers.uninstall)(model)
        output = model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)
        assert output.shape[1] == prompts.shape[1] + length

    for n_rows in (1, 32):
        prompts = torch.tensor([[7454, 2402, 257, 640]] * n_rows)
        times = race(partial(run, prompts, True), partial(run, prompts, False), rounds=3)
        row(n_rows, *(n_rows * length / time * 1e6 for time in times))


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    for part in (overhead, steps, generate):
        if len(sys.argv) == 1 or part.__name__ in sys.argv:
            part()
