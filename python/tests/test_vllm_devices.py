"""The vLLM plug-in's sequences on every back end. engines/test_vllm.py holds them to vLLM."""

import contextlib
import functools

import pytest
import torch

from batches import N_VOCAB, REQUESTS, plain_text, table_model
from tokendraw import Batch, Error, Sampler
from tokendraw._vllm_calls import Report, run
from tokendraw._vllm_sequences import MEMORY_VARIABLE, History, Sequences, ragged_drafts

PROMPT = [1, 2, 3, 1, 2]
HISTORY = History(PROMPT, len(PROMPT), 64)
MOST_DRAFTS = 3
REPORT = Report("final", 2)


@pytest.fixture
def device(backend, monkeypatch):
    monkeypatch.setattr(Batch, "empty", functools.partial(Batch.empty, backend=backend))
    return torch.device("cuda" if backend == "cuda" else "cpu")


@contextlib.contextmanager
def no_waiting(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def test_each_request_gets_the_text_and_rows_that_it_would_alone(backend, device):
    model = table_model(backend, 0)
    sequences, twin = (Sequences(N_VOCAB, 4, 64, device, None) for _ in range(2))
    alone = [Sampler(N_VOCAB, request, prompt=PROMPT, seed=7) for request in REQUESTS]
    expected = [plain_text(sampler.clone(), model, 16) for sampler in alone]
    for slot, request in enumerate(REQUESTS):
        sequences.join(slot, request, HISTORY, 7)
        twin.join(slot, request, HISTORY, 7)
    for order in ([0, 1, 2, 3], [3, 2, 0], [1, 3, 0]):
        inputs = [expected[slot][len(alone[slot].history) - 1 :][: 1 + slot] for slot in order]
        inputs[1][2:] = [token ^ 1 for token in inputs[1][2:]]
        starts = torch.tensor([0, *map(len, inputs)], device=device).cumsum(0)
        flat = torch.tensor([token for each in inputs for token in each], device=device)
        rows, slots = model(flat), torch.tensor(order, dtype=torch.int32, device=device)
        with no_waiting(device):
            drafts = ragged_drafts(flat, starts, MOST_DRAFTS)
            tokens, words, n_accepted = run(twin.batch, rows, slots, drafts=drafts, report=REPORT)
            by_position = sequences.verify_by_position(rows, slots, drafts)
        assert torch.equal(tokens, by_position.tokens)
        assert torch.equal(n_accepted, by_position.n_accepted)
        reported = REPORT.read(words.cpu().numpy())
        assert n_accepted.tolist() == [order[0], 1, *order[2:]]
        for index, slot in enumerate(order):
            for position in range(n_accepted[index] + 1):
                row = model(alone[slot].history[-1]).cpu()
                draw = alone[slot].draw(row, accept=True, processed=True, logprobs="final", top=2)
                output = index * (MOST_DRAFTS + 1) + position
                assert reported.logprobs[output] == draw.logprob
                assert reported.top.ids[output, 0] == draw.top.ids[0]
                assert (
                    reported.ranks[output] == (draw.processed >= draw.processed[draw.token]).sum()
                )
                assert tokens[index, position] == draw.token
                assert torch.equal(rows[starts[index] + position].cpu(), draw.processed)


def test_a_greedy_requests_row_is_reported_after_its_edits(backend, device):
    model, sequences = table_model(backend, 0), Sequences(N_VOCAB, 2, 64, device, None)
    request = {"temperature": 0, "top_k": 5, "frequency_penalty": 2}
    sequences.join(1, request, HISTORY, 7, reports_rows=True)
    edits = Sampler(N_VOCAB, frequency_penalty=2, prompt=PROMPT)
    for _ in range(3):
        tokens, rows = sequences.draw(model([2]), torch.tensor([1], device=device))
        assert torch.equal(rows[0].cpu(), edits.draw(model(2).cpu(), processed=True).processed)
        assert tokens[0] == rows[0].argmax()
        edits.accept(tokens)


def test_memory_follows_the_tokens_in_use_within_the_reserve(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "64")
    sequences = Sequences(N_VOCAB, 200, 1 << 17, torch.device("cpu"), None)
    assert sequences.reserve() >= 64 << 20
    sequences.release()
    dry, long = {"dry_multiplier": 0.8}, 1 << 17
    for slot in range(113):
        sequences.join(slot, dry, History(PROMPT, len(PROMPT), long), 7)
    assert sequences.bytes_in_use < 113 * 400_000
    with pytest.raises(Error, match=MEMORY_VARIABLE):
        for slot in range(113, 200):
            sequences.join(slot, dry, History([1] * long, long, long), 7)
    assert slot not in sequences.batch
    assert sequences.bytes_in_use <= 64 << 20
    for slot in range(200):
        sequences.leave(slot)
    assert sequences.bytes_in_use == 0
