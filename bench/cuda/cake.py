"""Times FlashInfer's `cake_sampling` beside tokendraw in one process, and prints a Markdown table.

It needs a GPU, the tokendraw package, and flashinfer-python 0.7.8 with its requirements. FlashInfer
compiles its kernels at the first call, which takes about seven minutes on 16 cores.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from flashinfer import cake_sampling
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from tokendraw import Batch, Sampler

N_VOCAB = 151_936
TOP_P = 0.9
REPETITIONS = 48
MARKER_KERNEL = "bitwise_not"  # part of the name of the kernel before and after a timed call


def median_us(call: Callable[[], object]) -> float:
    """From the start of the call's first kernel to the end of its last, with L2 flushed."""
    l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    flushed = torch.zeros(4 * l2_bytes, dtype=torch.uint8, device="cuda")
    marker = torch.zeros(1, dtype=torch.uint8, device="cuda")
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        for _ in range(REPETITIONS):
            flushed.max()  # a read, which leaves nothing to write back
            marker.bitwise_not_()
            graph.replay()
            marker.bitwise_not_()
        torch.cuda.synchronize()
    events = [event for event in trace.events() if event.device_type == DeviceType.CUDA]
    events.sort(key=lambda event: event.time_range.start)
    marks = [at for at, event in enumerate(events) if MARKER_KERNEL in event.name]
    if len(marks) != 2 * REPETITIONS:
        raise RuntimeError(f"the trace has {len(marks)} markers of {2 * REPETITIONS}")
    calls = (events[first + 1 : end] for first, end in zip(marks[::2], marks[1::2], strict=True))
    return float(
        statistics.median(
            max(kernel.time_range.end for kernel in kernels) - kernels[0].time_range.start
            for kernels in calls
        )
    )


def compare(logits: torch.Tensor, top_k: int) -> tuple[float, float]:
    """Ours from bf16 logits, and theirs from f32 probabilities. Both answers are checked first."""
    samplers = [
        Sampler(N_VOCAB, top_k=top_k, top_p=TOP_P, seed=row, capacity=1000)
        for row in range(len(logits))
    ]
    batch = Batch(samplers, backend="cuda")
    if batch.sample(logits).tolist() != Batch(samplers).sample(logits.cpu()).tolist():
        raise RuntimeError("tokendraw's tokens are not the CPU's")

    probabilities = logits.float().softmax(-1)
    if (route := cake_sampling.cake_sampling_route(probabilities, top_k)) != "pipeline":
        raise RuntimeError(f"cake_sampling would not run its own kernels: {route}")

    def theirs() -> torch.Tensor:
        tokens: torch.Tensor = cake_sampling.top_k_top_p_sampling_from_probs(
            probabilities, top_k, TOP_P, philox_seed=1, philox_offset=0
        )
        return tokens

    if (logits.gather(1, theirs()[:, None].long()) < logits.topk(top_k).values[:, -1:]).any():
        raise RuntimeError("cake_sampling drew a token that top-k removes")
    return median_us(lambda: batch.sample(logits)), median_us(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, default=".cache/logits/xlm-roberta.npy")
    real = torch.from_numpy(np.load(parser.parse_args().logits)[:16, :N_VOCAB])
    normal = torch.randn(16, N_VOCAB, generator=torch.Generator().manual_seed(0))
    print(f"{torch.cuda.get_device_name()}. Kernel time with a cold L2, top-p {TOP_P}.\n")
    print("| Rows | Top-k | Batch | tokendraw, µs | cake_sampling, µs | Goal: no slower |")
    print("|---|---|---|---|---|---|")
    shapes = {"real": real, "normal": normal}
    for shape, top_k, n_rows in itertools.product(shapes, (50, 100, 512, 1024), (1, 32, 128)):
        rows = shapes[shape][torch.arange(n_rows) % len(shapes[shape])]
        ours, theirs = compare(rows.to("cuda", torch.bfloat16), top_k)
        verdict = "met" if ours <= theirs else "MISSED"
        print(f"| {shape} | {top_k} | {n_rows} | {ours:.1f} | {theirs:.1f} | {verdict} |")


if __name__ == "__main__":
    main()
