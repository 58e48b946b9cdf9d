"""What the Python benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch

INPUTS = Path(__file__).resolve().parents[2] / ".cache" / "logits"
N_VOCAB = 151_936
# Short, so that a real history gains few drawn tokens.
LEAST_ROUND_SECONDS = 0.003


def real_rows(count: int) -> torch.Tensor:
    rows = np.load(INPUTS / "xlm-roberta.npy")[:, :N_VOCAB]
    return torch.tensor(rows[np.arange(count) % len(rows)])


def race(*contenders: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's median processor time a call, in µs, over rounds in which they take turns."""
    times: list[list[float]] = [[] for _ in contenders]
    for call in contenders:
        call()
    for _ in range(rounds):
        for call, taken in zip(contenders, times, strict=True):
            calls, start = 0, time.process_time()
            while (elapsed := time.process_time() - start) < LEAST_ROUND_SECONDS:
                call()
                calls += 1
            taken.append(elapsed / calls * 1e6)
    return [median(taken) for taken in times]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
