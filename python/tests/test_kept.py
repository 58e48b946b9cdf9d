"""Kept sets in their compact form."""

import pickle

import numpy as np
import pytest
import torch

from tokendraw import Batch, Error, KeptSets, Sampler

N_VOCAB = 3000
REQUESTS = [{"top_k": 5}, {"top_p": 0.9}, {"min_p": 0.2, "temperature": 0.5}, {}]


def rows(seed):
    return np.random.default_rng(seed).normal(size=(len(REQUESTS), N_VOCAB)).astype(np.float32)


def make_batch(backend="cpu"):
    return Batch([Sampler(N_VOCAB, request, seed=1) for request in REQUESTS], backend=backend)


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_set_is_the_survivors_with_their_logprobs(backend, convert):
    draws = make_batch(backend).draw(convert(rows(0)), kept=True, processed=True)
    sets = KeptSets.from_draws(draws)
    expected = torch.as_tensor(draws.processed).double().log_softmax(-1).numpy()
    assert sets.ids.size == np.isfinite(expected).sum() == sets.offsets[-1]
    for one, row in zip(sets, expected, strict=True):
        assert sorted(one.ids) == list(np.flatnonzero(np.isfinite(row)))
        np.testing.assert_allclose(one.logprobs, row[one.ids], atol=1e-5)


def test_steps_stack_into_batch_and_time_and_index_like_an_array():
    batch = make_batch()
    steps = [KeptSets.from_draws(batch.draw(rows(t), kept=True, accept=True)) for t in range(3)]
    sets = pickle.loads(pickle.dumps(KeptSets.stack(steps)))
    assert sets.shape == (4, 3)
    part = sets[torch.tensor([2, 0])][:, 1:]
    for i, b in enumerate([2, 0]):
        for t in (1, 2):
            assert part[i, t - 1].ids.tolist() == steps[t][b].ids.tolist()
            assert part[i, t - 1].logprobs.tolist() == steps[t][b].logprobs.tolist()


def test_a_row_that_failed_has_an_empty_set():
    logits = rows(0)
    logits[1] = -np.inf
    assert KeptSets.from_draws(make_batch().draw(logits, kept=True)).sizes[1] == 0


def test_lists_are_padded_with_empty_sets():
    sets = KeptSets.from_lists([[[4, 2], [7]], [[1]]], [[[-0.5, -1], [0]], [[0]]])
    assert sets.sizes.tolist() == [[2, 1], [1, 0]]
    assert sets[0, 0].ids.tolist() == [4, 2]
    assert sets[0, 0].logprobs.tolist() == [-0.5, -1]


def test_a_set_that_was_cut_short_is_refused():
    with pytest.raises(Error, match="keeps 3000 tokens, and the draw asked for 10"):
        KeptSets.from_draws(make_batch().draw(rows(0), kept=10))
    with pytest.raises(Error, match="did not ask"):
        KeptSets.from_draws(make_batch().draw(rows(0)))
    with pytest.raises(Error, match="do not add up"):
        KeptSets(np.array([2]), np.array([1]))
