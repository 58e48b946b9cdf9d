"""tokendraw.score, forward and backward, beside the usual way of writing top-p in PyTorch."""

import functools
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

import torch

import tokendraw
from timing import N_VOCAB, at_least, at_most, heading, main, race, real_rows, row

SHAPE = (4, 32)
TOP_P = 0.95
Way = Callable[[torch.Tensor, torch.Tensor, float], torch.Tensor]


def by_sorting(logits: torch.Tensor, tokens: torch.Tensor, temperature: float) -> torch.Tensor:
    """It finds the cut without a gradient, and gives no entropy or rank, which all favours it."""
    scaled = logits.float() / temperature
    with torch.no_grad():
        ordered, order = scaled.sort(-1)
        cut = ordered.softmax(-1).cumsum(-1) <= 1 - TOP_P
        del ordered
        removed = cut.scatter(-1, order, cut)
        del order
    logprobs = scaled.masked_fill(removed, -torch.inf).log_softmax(-1)
    return logprobs.gather(-1, tokens[..., None])[..., 0]


def by_tokendraw(logits: torch.Tensor, tokens: torch.Tensor, temperature: float) -> torch.Tensor:
    return tokendraw.score(
        logits, tokens, top_p=TOP_P, temperature=temperature, dialect="vllm"
    ).logprobs


def train(way: Way, logits: torch.Tensor, tokens: torch.Tensor, temperature: float) -> torch.Tensor:
    return torch.autograd.grad(way(logits, tokens, temperature).sum(), logits)[0]


def peak_megabytes(
    way: Way, logits: torch.Tensor, tokens: torch.Tensor, temperature: float
) -> float:
    """Resident memory beyond the logits, the gradient's included. It runs in a fresh process."""

    def resident(field: str) -> float:
        return (
            int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
        )

    torch.set_num_threads(1)
    logits = logits.clone().requires_grad_()
    train(way, logits[:1, :1].detach().requires_grad_(), tokens[:1, :1], temperature)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    train(way, logits, tokens, temperature)
    return resident("VmHWM") - before


def top_p() -> None:
    heading(
        f"Scoring {SHAPE} real rows of {N_VOCAB:,} with top-p {TOP_P}, forward and backward",
        "Logits",
        "Temperature",
        "Median kept",
        "Sorting, ms",
        "tokendraw, ms",
        "Speed-up",
        "Sorting, MB",
        "tokendraw, MB",
        "Share",
    )
    rows = real_rows(SHAPE[0] * SHAPE[1])
    for dtype, temperature in ((torch.float32, 1.0), (torch.bfloat16, 0.8), (torch.float32, 2.0)):
        sampler = tokendraw.Sampler(
            N_VOCAB, top_p=TOP_P, temperature=temperature, dialect="vllm", seed=1
        )
        draws = [sampler.draw(each, kept=1, accept=True) for each in rows.to(dtype)]
        tokens = torch.tensor([draw.token for draw in draws]).reshape(SHAPE)
        logits = rows.to(dtype).reshape(*SHAPE, -1).detach()
        case = (logits.clone().requires_grad_(), tokens, temperature)
        ways = (by_sorting, by_tokendraw)
        # Where logits tie at the cut, the two keep different ones.
        expected, actual = (way(*case) for way in ways)
        assert (expected - actual).abs().median() < 1e-3
        del expected
        slow, quick = (
            time / 1000
            for time in race(*(functools.partial(train, way, *case) for way in ways), rounds=3)
        )
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            large, small = (
                pool.apply(peak_megabytes, (way, logits, tokens, temperature)) for way in ways
            )
        kept = sorted(draw.n_kept or 0 for draw in draws)[len(draws) // 2]
        row(
            str(dtype).removeprefix("torch."),
            temperature,
            f"{kept:,}",
            slow,
            quick,
            at_least(slow / quick, 10),
            large,
            small,
            at_most(small / large, 0.33),
        )


if __name__ == "__main__":
    main("Score", top_p)
