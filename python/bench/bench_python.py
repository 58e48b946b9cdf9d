"""Times the Python package beside transformers and its goals."""

import timeit
from functools import partial
from time import process_time
from typing import Any

import numpy as np
import torch
import transformers

import tokendraw
import tokendraw.transformers
from steps import Step
from timing import N_VOCAB, at_least, at_most, heading, main, race, row

RIVALS = ("tokendraw", "transformers", "Times faster")
USUAL = {"top_k": 50, "top_p": 0.9}
PENALISED = USUAL | {"repetition_penalty": 1.1}
CHAINS: dict[str, dict[str, Any]] = {
    "usual": USUAL,
    "top_p": {"top_p": 0.9},
    "penalty": PENALISED,
    "no-repeat": USUAL | {"no_repeat_ngram_size": 3},
}


def compare(name: str, times: list[float], goal: float) -> None:
    ours, theirs = times
    row(name, ours, theirs, at_least(theirs / ours, goal))


def overhead() -> None:
    """A whole greedy call on 8 logits, which bounds the overhead from above."""
    heading("A call from Python (`overhead`)", "Logits", "Sampler.sample", "Batch.sample")

    def time_call(sample: object, logits: object) -> str:
        names = {"sample": sample, "logits": logits}
        timer = timeit.Timer("sample(logits)", timer=process_time, globals=names)
        return at_most(float(np.median(timer.repeat(15, number=10_000))) * 100, 2)

    values = np.arange(8, dtype=np.float32)[None]
    for name, logits in (("NumPy", values), ("PyTorch", torch.tensor(values))):
        sampler = tokendraw.Sampler(8, temperature=0)
        row(
            name,
            *(time_call(each.sample, logits) for each in (sampler, tokendraw.Batch([sampler]))),
        )


def steps() -> None:
    heading("A step on CPU tensors, at 152k (`steps`)", "Case", *RIVALS)
    for name, settings in CHAINS.items():
        for n_rows in (1, 32):
            compare(f"{name}/batch-{n_rows}", Step(settings, n_rows).time(), 30)


def gpu() -> None:
    if not torch.cuda.is_available():
        return
    heading(f"A step on {torch.cuda.get_device_name()}, at 152k (`gpu`)", "Case", *RIVALS)
    for name, settings in CHAINS.items():
        for n_rows in (1, 32):
            compare(f"{name}/batch-{n_rows}", Step(settings, n_rows, device="cuda").time(), 1)
    heading("The host's time for an eager call (`gpu`)", "Case", "µs")
    # The row is short, so that the GPU keeps up and no call waits for room in its queue.
    batch = tokendraw.Batch([tokendraw.Sampler(64, temperature=0, capacity=1 << 22)])
    logits = torch.randn(1, 64, device="cuda")
    row("Batch.sample", at_most(race(lambda: batch.sample(logits))[0], 12))


def wide() -> None:
    heading("Steps from Python on other inputs (`wide`)", "Case", *RIVALS)
    plain: dict[str, dict[str, Any]] = {
        "usual": USUAL,
        "greedy": {"do_sample": False},
        "temperature": {"temperature": 0.8},
    }
    for name, settings in plain.items():
        for n_vocab, n_rows in ((256, 1), (256, 2), (256, 512), (32_000, 512), (2_000_000, 1)):
            step = Step(settings, n_rows, n_vocab, history=16)
            compare(f"{name}/{n_vocab}/batch-{n_rows}", step.time(), 1)
    biases = {token: 0.5 for token in range(0, 150_000, 15)}
    for name, settings, history in (
        ("top_k-50000", {"top_k": 50_000}, 16),
        ("min_p", {"min_p": 0.05}, 16),
        ("typical_p", {"typical_p": 0.9}, 16),
        ("biases-10000", USUAL | {"logit_bias": biases}, 16),
        ("penalty/history-1M", PENALISED, 1 << 20),
        ("no-repeat/history-128k", CHAINS["no-repeat"], 1 << 17),
    ):
        compare(name, Step(settings, history=history).time(), 1)


def requests() -> None:
    heading("A new sampler in Python, and its first token (`requests`)", "Case", *RIVALS)
    for n_vocab, history in ((256, 16), (N_VOCAB, 4096), (N_VOCAB, 1 << 20)):
        step = Step(PENALISED, n_vocab=n_vocab, history=history)
        made, cloned, theirs = time_request(step)
        compare(f"make/{n_vocab}/history-{history}", [made, theirs], 1)
        compare(f"clone/{n_vocab}/history-{history}", [cloned, theirs], 1)


def time_request(step: Step) -> list[float]:
    first = step.sampler()
    return step.race(
        lambda logits: step.sampler().sample(logits),
        lambda logits: first.clone().sample(logits),
        lambda logits: step.theirs(step.processors(), logits),
    )


def generate() -> None:
    length = 16
    heading("`generate` on distilgpt2, in tokens per second (`generate`)", "Case", *RIVALS)
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def run(prompts: torch.Tensor, settings: dict[str, Any], installed: bool) -> None:
        (tokendraw.transformers.install if installed else tokendraw.transformers.uninstall)(model)
        options = {"do_sample": True, "max_new_tokens": length, "eos_token_id": None} | settings
        output = model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)
        assert output.shape[1] == prompts.shape[1] + length

    for n_rows in (1, 32):
        call = partial(run, torch.tensor([[7454, 2402, 257, 640]] * n_rows), USUAL)
        ours, theirs = race(partial(call, True), partial(call, False), rounds=3)
        rates = (n_rows * length / time * 1e6 for time in (ours, theirs))
        row(f"usual/batch-{n_rows}", *rates, theirs / ours)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    main("Python", overhead, steps, gpu, wide, requests, generate)
