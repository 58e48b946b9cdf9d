"""A worker extension for the test servers. Each rank writes down the tokens that it samples."""

import json
import os
from pathlib import Path

from vllm.distributed import get_tensor_model_parallel_rank
from vllm.v1.worker.gpu.model_runner import GPUModelRunner

import vllm_on_cpu  # noqa: F401

_postprocess = GPUModelRunner.postprocess_sampled


def _write_down(runner, slots, tokens, counts, *arguments):
    path = Path(os.environ["WITNESS_FOLDER"]) / f"rank-{get_tensor_model_parallel_rank()}"
    with path.open("a") as file:
        for row, count in zip(tokens.tolist(), counts.tolist(), strict=True):
            print(json.dumps(row[:count]), file=file)
    return _postprocess(runner, slots, tokens, counts, *arguments)


GPUModelRunner.postprocess_sampled = _write_down


class Extension:
    pass
