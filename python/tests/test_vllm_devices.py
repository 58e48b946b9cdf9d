"""The vLLM plug-in on every back end, over stand-ins for what it reads of vLLM.

engines/test_vllm.py holds it to vLLM itself, on the host.
"""

import contextlib
import functools
import importlib
import sys
from types import SimpleNamespace as Fields

import numpy as np
import pytest
import torch

from batches import N_VOCAB, REQUESTS, plain_text, table_model
from tokendraw import Batch, Sampler

PROMPT = [1, 2, 3, 1, 2]
MOST_DRAFTS = 3
THEIRS = len(REQUESTS)


@pytest.fixture
def plug_in(backend, monkeypatch):
    """Slot i holds request i, and the last slot a request that is left to vLLM."""
    for name, module in {
        "vllm": Fields(),
        "vllm.tokenizers": Fields(cached_tokenizer_from_config=lambda config: None),
        "vllm.v1.worker.gpu.sample": Fields(logits_processor=Fields(LogitsProcessor=object)),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(Batch, "empty", functools.partial(Batch.empty, backend=backend))

    tokens = torch.tensor([PROMPT] * (THEIRS + 1), device="cuda" if backend == "cuda" else "cpu")
    sizes = np.full(len(tokens), len(PROMPT))
    lengths = Fields(np=sizes, gpu=torch.tensor(sizes, device=tokens.device))
    made = importlib.import_module("tokendraw.vllm").LogitsProcessor(
        Fields(
            speculative_config=Fields(num_speculative_tokens=MOST_DRAFTS),
            model_config=Fields(seed=0),
            parallel_config=Fields(data_parallel_index=0, enable_batch_sharded_sampling=False),
        ),
        Fields(
            device=tokens.device,
            max_num_reqs=len(tokens),
            vocab_size=N_VOCAB,
            all_token_ids=Fields(gpu=tokens),
            prompt_len=lengths,
            prefill_len=lengths,
        ),
    )
    host = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 40, "seed": 7}
    for slot, request in enumerate([*REQUESTS, None]):
        made.add_request(
            slot, Fields(extra_args=request, eos_token_id=0, all_stop_token_ids={0}, **host)
        )
    made.apply_staged_writes()
    yield made
    del sys.modules["tokendraw.vllm"]


@contextlib.contextmanager
def no_waiting(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def step(plug_in, model, texts, drafts):
    """Extends the text of each slot in `drafts` as vLLM would."""
    rows = [
        (slot, depth, token, len(texts[slot]) - 1 + depth)
        for slot, draft in drafts.items()
        for depth, token in enumerate([texts[slot][-1], *draft])
    ]
    given = model([token for _, _, token, _ in rows])
    slots, depths, input_ids, positions = torch.tensor(rows, device=given.device).T.contiguous()
    context = Fields(
        expanded_idx_mapping=slots.int(),
        idx_mapping_np=np.array(list(drafts)),
        expanded_local_pos=depths.int(),
        input_ids=input_ids.int(),
        pos=positions,
    )
    with no_waiting(given.device):
        logits = plug_in.apply(given.clone(), context)
    assert torch.equal(logits[slots == THEIRS], given[slots == THEIRS])
    assert (logits[slots != THEIRS].isfinite().sum(1) == 1).all()
    for (slot, depth, token, position), drawn in zip(rows, logits.argmax(1).tolist(), strict=True):
        if depth == 0 or texts[slot][position:] == [token]:
            texts[slot].append(drawn)


@pytest.mark.parametrize("n_drafts", [0, MOST_DRAFTS])
def test_each_request_gets_the_text_that_it_would_alone(backend, plug_in, n_drafts):
    model = table_model(backend, 0)
    expected = [
        plain_text(Sampler(N_VOCAB, request, dialect="vllm", prompt=PROMPT, seed=7), model, 16)
        for request in [*REQUESTS, {"temperature": 0}]
    ]
    texts = [list(PROMPT) for _ in expected]
    for order in ([0, 1, 2, 3, 4], [4, 2, 0], [3, 4, 1, 0]):
        drafts = {slot: expected[slot][len(texts[slot]) :][:n_drafts] for slot in order}
        drafts[order[1]][1:] = [token ^ 1 for token in drafts[order[1]][1:]]
        step(plug_in, model, texts, drafts)
    assert len(texts[0]) == len(PROMPT) + 3 * (n_drafts + 1)
    assert texts == [whole[: len(text)] for whole, text in zip(expected, texts, strict=True)]
