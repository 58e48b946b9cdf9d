import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

from batches import logits_for, samplers
from tokendraw import Batch, Error, Sampler

DATA = Path(__file__).parents[2] / "tests" / "data"
LOGITS = np.array([3, 2, 2, 1, 0, 1, 0, 0, 1, 2, 0, 0, 0, 2], np.float32)
COPIES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("copy_of", COPIES)
def test_a_copied_sampler_goes_on_alike_with_its_feedback(copy_of):
    sampler = Sampler(14, mirostat=2, mirostat_tau=1, mirostat_eta=1, repeat_penalty=1.2)
    for _ in range(9):
        sampler.sample(LOGITS)
    twin = copy_of(sampler)
    assert [twin.sample(LOGITS) for _ in range(40)] == [sampler.sample(LOGITS) for _ in range(40)]


@pytest.mark.parametrize("copy_of", COPIES)
def test_a_copied_batch_goes_on_alike_and_apart(backend, copy_of):
    batch = Batch(samplers(), backend=backend)
    logits = logits_for(backend, 0)
    batch.sample(logits)
    del batch[1]
    twin = copy_of(batch)
    ahead = [twin.sample(logits).tolist() for _ in range(3)]
    assert 1 not in twin
    assert [batch.sample(logits).tolist() for _ in range(3)] == ahead


def test_version_1_pickles_open():
    sampler, batch = pickle.loads((DATA / "batch-v1.pickle").read_bytes())
    saved = Sampler.restore((DATA / "sequence-v1.bin").read_bytes())
    for each in (sampler, batch[0], saved):
        each.accept([2])
        assert [each.sample(LOGITS) for _ in range(8)] == [2, 1, 3, 1, 13, 5, 1, 9]


def test_damaged_bytes_are_refused():
    with pytest.raises(Error, match="saved sequence: the checksum"):
        Sampler.restore(Sampler(5).save()[:-1])


def test_repr_shows_what_was_set():
    sampler = Sampler(9, top_k=3, repeat_penalty=1.1, logit_bias={2: -1}, prompt=[1, 2])
    expected = "<Sampler(9, logit_bias=[(2, -1.0)], repeat_penalty=1.1, top_k=3), history of 2>"
    assert repr(sampler) == expected
    batch = Batch.empty(9, 4)
    batch[2] = sampler
    assert repr(batch) == "<Batch of 9 tokens, 1 of 4 slots used, on cpu>"
