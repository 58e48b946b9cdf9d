"""Times vLLM's sampling step on one CPU thread, with and without the plug-in.

vLLM's kernels need a GPU, so its step here is its own PyTorch version of top-k and top-p, then an
exponential race. With the plug-in that race still runs, on the one token that is left.
"""

import json
from typing import Any

import torch

from timing import INPUTS, N_VOCAB, heading, race, real_rows, row
from vllm_runner import Runner, make_config

# isort: split
from vllm import SamplingParams
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext

PROMPT = 512
USUAL = {"top_k": 50, "top_p": 0.9}
EXTRA = {"dry_multiplier": 0.8, "dry_sequence_breakers": [], "xtc_probability": 0.5}


def draw(logits: torch.Tensor) -> torch.Tensor:
    return logits.softmax(1).div_(torch.empty_like(logits).exponential_()).argmax(1)


def time_step(config: Any, n_rows: int, settings: dict[str, Any]) -> list[float]:
    tokens = json.loads((INPUTS / "history.json").read_text())["prompt"][:PROMPT]
    runner = Runner(config, N_VOCAB, n_slots=n_rows, length=2 * PROMPT)
    names = [str(index) for index in range(n_rows)]
    for name in names:
        runner.add(name, SamplingParams(extra_args=settings), [token % N_VOCAB for token in tokens])
    batch = runner.batch(names)
    context = LogitsContext(
        expanded_idx_mapping=batch.expanded_idx_mapping,
        idx_mapping=batch.idx_mapping,
        idx_mapping_np=batch.idx_mapping_np,
        expanded_local_pos=batch.expanded_local_pos,
        input_ids=batch.input_ids,
        pos=batch.positions,
        seq_lens_upper_bound_np=batch.seq_lens.numpy(),
    )
    logits, (plug_in,) = real_rows(n_rows), runner.processors
    top_k, top_p = (torch.full((n_rows,), value) for value in USUAL.values())

    drawn = draw(plug_in.apply(logits.clone(), context))
    if settings == USUAL and (logits > logits.gather(1, drawn[:, None])).sum(1).ge(top_k).any():
        raise SystemExit("the plug-in drew a token outside the top k")
    return race(
        lambda: draw(apply_top_k_top_p_pytorch(logits.clone(), top_k, top_p)),
        lambda: draw(plug_in.apply(logits.clone(), context)),
        lambda: plug_in.apply(logits.clone(), context),
    )


if __name__ == "__main__":
    config = make_config(2 * PROMPT)
    torch.set_num_threads(1)
    heading(
        f"vLLM's sampling step on {N_VOCAB:,} real logits, top_k 50, top_p 0.9",
        *("Added stages", "Batch", "Without, µs", "With the plug-in, µs", "Up to its end, µs"),
    )
    for name, settings in (("none", USUAL), ("DRY, XTC", USUAL | EXTRA)):
        for n_rows in (1, 32):
            row(name, n_rows, *time_step(config, n_rows, settings))
