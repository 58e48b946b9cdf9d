"""A sampling step of vLLM's own classes, as they are and with tokendraw."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from timing import N_VOCAB, at_least, heading, main, race, real_history, real_rows, row
from vllm_runner import DEVICE, Runner, make_config

# isort: split
from triton.runtime.jit import KernelInterface
from vllm import SamplingParams
from vllm.v1.worker.gpu.sample import sampler, states

from tokendraw import _core
from tokendraw._slots import Slots

PROMPT, DRAFTS = 512, 3
# So few that a tensor operation costs little but its dispatch.
FEW_TOKENS = 64
USUAL: dict[str, Any] = {"top_k": 50, "top_p": 0.9, "temperature": 0.8, "seed": 1}
CASES: dict[str, dict[str, Any]] = {
    "usual": USUAL,
    "with-penalties": USUAL | {"repetition_penalty": 1.1, "frequency_penalty": 0.2},
    "with-top-5": USUAL | {"logprobs": 5},
    "verify-3-drafts": USUAL,
    "greedy": {"temperature": 0},
    "temperature": {"temperature": 0.8, "seed": 1},
}
Step = Callable[[], object]


def step_of(make: Any, case: str, n_requests: int, n_vocab: int) -> Step:
    """Up to the copies that vLLM starts of the step's outputs."""
    n_drafts = DRAFTS if case.startswith("verify") else 0
    runner = make(config(), n_vocab, n_requests, n_drafts=n_drafts, length=2 * PROMPT)
    names, prompt = list(map(str, range(n_requests))), real_history(PROMPT, n_vocab).tolist()
    logits = real_rows(n_requests * (n_drafts + 1), n_vocab).to(DEVICE, torch.bfloat16)
    for name in names:
        runner.add(name, SamplingParams(max_tokens=100_000, **CASES[case]), prompt)
        runner.tokens[name].append(0)
    best = logits.argmax(1).view(n_requests, -1)[:, :n_drafts].tolist()
    batch = runner.batch(names, dict(zip(names, best, strict=True)))

    def step() -> None:
        output = runner.sample(logits, batch)
        for more in (output.logprobs_tensors, output.sampling_mask_tensors):
            if more is not None:
                more.to_cpu_nonblocking()

    return step


@functools.cache
def config() -> Any:
    return make_config(2 * PROMPT)


class Launches(TorchDispatchMode):  # type: ignore[misc]
    """Counts the operations that would each start a kernel on a GPU."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        Launches.count += not (operation.is_view or "empty" in operation.__name__)
        return operation(*args, **(kwargs or {}))

    @staticmethod
    def of_triton(*arguments: Any, **keywords: Any) -> None:
        Launches.count += 1

    @staticmethod
    def of_cuts(logits: Any, top_k: Any, top_p: Any) -> Any:
        """On a GPU, vLLM's top-k and top-p are two kernels."""
        Launches.count += 0 if top_k is None and top_p is None else 2
        return logits

    @staticmethod
    def of_tokendraw(slots: Any, place: Any, work: Any) -> None:
        """To verify, a small launch starts the round, and another follows each position's step."""
        Launches.count += 2 * (DRAFTS + 1) + 1 if isinstance(work, _core.Drafts) else 1


@contextlib.contextmanager
def kernels_left_out() -> Iterator[None]:
    """vLLM then takes the route that it takes on a GPU for seeded requests."""
    with (
        mock.patch.object(KernelInterface, "__getitem__", lambda *_: Launches.of_triton),
        mock.patch.object(sampler, "apply_top_k_top_p", Launches.of_cuts),
        mock.patch.object(states, "apply_top_k_top_p", Launches.of_cuts),
        mock.patch.object(Slots, "run", lambda *given: Launches.of_tokendraw(*given)),
    ):
        yield


def launches_of(step: Step) -> int:
    Launches.count = 0
    with Launches():
        step()
    return Launches.count


def host() -> None:
    heading(
        "Launches and host time of vLLM's sampling step, with no kernel run",
        *("Case", "vLLM's launches", "tokendraw's", "vLLM's µs", "tokendraw's", "Times faster"),
    )
    for case in CASES:
        for n_requests in (1, 128):
            with kernels_left_out():
                steps = [step_of(make, case, n_requests, FEW_TOKENS) for make in MAKERS]
                times = race(*steps, rounds=15)
                counts = [str(launches_of(step)) for step in steps]
            row(f"{case}/batch-{n_requests}", *counts, *times, times[0] / times[1])


def device_time(step: Step, repeats: int = 20) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            step()
        torch.cuda.synchronize()
    return float(sum(event.self_device_time_total for event in profile.key_averages()) / repeats)


def finish(step: Step) -> None:
    step()
    torch.cuda.synchronize()


def gpu() -> None:
    heading(
        f"vLLM's sampling step on an {torch.cuda.get_device_name()}, at 152k",
        *("Case", "vLLM's device µs", "tokendraw's", "Times faster"),
        *("vLLM's wall µs", "tokendraw's", "Times faster"),
    )
    for case, fields in CASES.items():
        for n_requests in (1, 32, 128, 256):
            steps = [step_of(make, case, n_requests, N_VOCAB) for make in MAKERS]
            walls = race(*(functools.partial(finish, s) for s in steps), clock=time.perf_counter)
            devices = [device_time(step) for step in steps]
            goals = (5, 4) if "top_k" in fields else (1, 1)
            cells: list[str | float] = []
            for (stock, ours), goal in zip((devices, walls), goals, strict=True):
                cells += [stock, ours, at_least(stock / ours, goal)]
            row(f"{case}/batch-{n_requests}", *cells)


MAKERS = (Runner.stock, Runner)

if __name__ == "__main__":
    main("vLLM", gpu if DEVICE.type == "cuda" else host)
