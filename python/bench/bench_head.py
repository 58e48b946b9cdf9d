"""Times what the head gives users: tokens a second in each engine, and a step from Python."""

import functools
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

import timing
import tokendraw
from llama_server import Server, running
from tokendraw.transformers import install

ROOT = Path(__file__).parents[2]
COMMAND = Path(tokendraw.__file__).absolute().parents[2] / "bin/tokendraw"
GOALS = {"distilbert/distilgpt2": 1.4, "HuggingFaceTB/SmolLM2-135M-Instruct": 1.15}
USUAL = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1}
PROMPT = "The lighthouse keeper climbed the stairs, and"
TOKENS = 64
ROUNDS = 5


def gguf(name: str) -> Path:
    return ROOT / ".cache/models" / f"{name.replace('/', '--')}.gguf"


def compare(engine: str, name: str, threads: int, *rates: Callable[[], float]) -> None:
    """The two take turns, after a round that warms them up."""
    rounds = [[rate() for rate in rates] for _ in range(ROUNDS + 1)][1:]
    without, with_head = (statistics.median(each) for each in zip(*rounds, strict=True))
    ratio = timing.at_least(with_head / without, GOALS[name])
    timing.row(engine, name.split("/")[1], str(threads), without, with_head, ratio)


def generate_rate(name: str, threads: int, flag: str) -> float:
    options = f"--no-chat -n {TOKENS} -t {threads} -s 1 --ignore-eos {flag}".split()
    command = [str(COMMAND), "generate", "-m", str(gguf(name)), "-p", PROMPT, *options]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"([\d.]+) tokens per second", said)[0])


def server_rate(server: Server) -> float:
    reply = server.complete(PROMPT, n_predict=TOKENS, ignore_eos=True, seed=1)
    return float(reply["timings"]["predicted_per_second"])


def transformers_rate(
    model: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase, head: bool
) -> float:
    install(model, tokenizer, USUAL, head=head)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    start = time.perf_counter()
    model.generate(ids, max_new_tokens=TOKENS // 2, min_new_tokens=TOKENS // 2, do_sample=True)
    return TOKENS // 2 / (time.perf_counter() - start)


def in_transformers(name: str, dtype: torch.dtype, label: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # One model serves both, so that only the head differs between them.
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    rates = [functools.partial(transformers_rate, model, tokenizer, head) for head in (False, True)]
    for threads in (1, 2):
        torch.set_num_threads(threads)
        compare(label, name, threads, *rates)


def engines() -> None:
    columns = ("Engine", "Model", "Threads", "Without", "With the head", "Ratio")
    timing.heading("Tokens a second with a certain screen, in f16 unless stated", *columns)
    for name in GOALS:
        for threads in (1, 2):
            flags = ("--no-head", "--head")
            compare(
                "generate",
                name,
                threads,
                *(functools.partial(generate_rate, name, threads, flag) for flag in flags),
            )
            stock = ["llama-server", "-m", str(gguf(name)), "-t", str(threads), "-c", "512"]
            with (
                running(stock) as theirs,
                running([COMMAND, "exec", "--head", "--", *stock]) as ours,
            ):
                compare(
                    "llama-server",
                    name,
                    threads,
                    *(functools.partial(server_rate, each) for each in (theirs, ours)),
                )
        in_transformers(name, torch.float16, "transformers")
        in_transformers(name, torch.float32, "transformers, f32")


def mean_cold(step: Callable[[torch.Tensor], object], states: torch.Tensor) -> float:
    other = np.ones(96 << 17)
    total = 0.0
    for state in states:
        other.sum()
        start = time.perf_counter()
        step(state)
        total += time.perf_counter() - start
    return 1e6 * total / len(states)


def step_beside_pytorch(folder: Path) -> None:
    weight, calibration, states = (
        torch.from_numpy(np.load(folder / f"{name}.npy"))
        for name in ("weight", "calibration", "states")
    )
    bias = np.load(folder / "bias.npy")
    head = tokendraw.Head(weight, bias if len(bias) > 1 else None, calibration, cache=folder)
    sampler = tokendraw.Sampler(head.n_vocab, USUAL)
    states = states[::7]
    dense = min(
        mean_cold(
            functools.partial(torch.nn.functional.linear, weight=weight.to(dtype)), states.to(dtype)
        )
        for dtype in (torch.float16, torch.bfloat16)
    )
    ours = mean_cold(lambda state: sampler.sample(head(state)), states)
    timing.row(folder.name, dense, ours, timing.at_least(dense / ours, 3))


def steps() -> None:
    title = (
        "A certain step from Python, beside PyTorch's quicker 16-bit product (µs, cold, one thread)"
    )
    timing.heading(title, "Head", "PyTorch", "tokendraw", "Times faster")
    torch.set_num_threads(1)
    for folder in sorted((ROOT / ".cache/heads").iterdir()):
        step_beside_pytorch(folder)


if __name__ == "__main__":
    timing.main("Head", engines, steps)
