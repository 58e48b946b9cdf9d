"""What the Python benchmarks share."""

import argparse
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch

N_VOCAB = 151_936
# Short, so that a real history gains few drawn tokens.
LEAST_ROUND_SECONDS = 0.003

_inputs = Path(__file__).resolve().parents[2] / ".cache" / "logits"
_printed: list[str] = []


def real_rows(count: int, n_vocab: int = N_VOCAB) -> torch.Tensor:
    """A vocabulary above the model's is padded with copies of the row, lowered by 20."""
    rows = np.load(_inputs / "xlm-roberta.npy")
    copies, ids = np.divmod(np.arange(n_vocab), rows.shape[1])
    rows = rows[:count, ids] - np.float32(20) * (copies > 0)
    return torch.tensor(rows[np.arange(count) % len(rows)]).contiguous()


def real_history(length: int, n_vocab: int = N_VOCAB) -> torch.Tensor:
    tokens = json.loads((_inputs / "history.json").read_text())["prompt"]
    return torch.tensor(np.resize(tokens, length)) % n_vocab


def race(
    *contenders: Callable[[], object],
    rounds: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Each one's median time a call, in µs, over rounds in which they take turns."""
    times: list[list[float]] = [[] for _ in contenders]
    for call in contenders:
        call()
    for _ in range(rounds):
        for call, taken in zip(contenders, times, strict=True):
            calls, start = 0, clock()
            while (elapsed := clock() - start) < LEAST_ROUND_SECONDS or calls == 0:
                call()
                calls += 1
            taken.append(elapsed / calls * 1e6)
    return [median(taken) for taken in times]


def heading(title: str, *columns: str) -> None:
    _print(f"\n### {title}\n")
    row(*columns)
    _print("|---" * len(columns) + "|")


def row(*cells: str | float) -> None:
    _print(f"| {' | '.join(_number(c) if isinstance(c, float) else str(c) for c in cells)} |")


def at_least(value: float, goal: float) -> str:
    return f"{_number(value)} (>={goal}){'' if value >= goal else ' MISS'}"


def at_most(value: float, goal: float) -> str:
    return f"{_number(value)} (<={goal}){'' if value <= goal else ' MISS'}"


def main(section: str, *parts: Callable[[], None]) -> None:
    """Runs the parts that the command line names, or all, on one thread."""
    global _inputs
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser()
    parser.add_argument("--inputs", type=Path, default=_inputs, help="the saved logits' folder")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", choices=names, default=names)
    choice.add_argument("--write", type=Path, help="update benchmarks.md in this folder")
    arguments = parser.parse_args()
    _inputs = arguments.inputs

    torch.set_num_threads(1)
    for part in parts:
        if part.__name__ in arguments.only:
            part()
    if arguments.write:
        page = arguments.write / "benchmarks.md"
        opening, closing = f"<!-- {section} -->", f"<!-- end of {section} -->"
        before, rest = page.read_text().split(opening)
        _, after = rest.split(closing)
        page.write_text("\n".join([before + opening, *_printed, "", closing + after]))


def _number(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def _print(line: str) -> None:
    print(line, flush=True)
    # Goals belong to the output, and not to the page.
    _printed.append(re.sub(r" \([<>]=[\d.]+\)( MISS)?", "", line))
