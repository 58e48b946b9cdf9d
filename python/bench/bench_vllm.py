"""Times vLLM's sampling step on one CPU thread, with and without the plug-in."""

from typing import Any

import torch

from timing import N_VOCAB, heading, main, race, real_history, real_rows, row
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
    tokens = real_history(PROMPT).tolist()
    runner = Runner(config, N_VOCAB, n_slots=n_rows, length=2 * PROMPT)
    names = [str(index) for index in range(n_rows)]
    for name in names:
        runner.add(name, SamplingParams(extra_args=settings), tokens)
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


def steps() -> None:
    config = make_config(2 * PROMPT)
    torch.set_num_threads(1)
    heading(
        "vLLM's sampling step on the CPU, at 152k",
        *("Case", "Without", "With the plug-in", "Up to the plug-in's end", "Times faster"),
    )
    for name, settings in (("usual", USUAL), ("with-dry-and-xtc", USUAL | EXTRA)):
        for n_rows in (1, 32):
            times = time_step(config, n_rows, settings)
            row(f"{name}/batch-{n_rows}", *times, times[0] / times[1])


if __name__ == "__main__":
    main("vLLM", steps)
