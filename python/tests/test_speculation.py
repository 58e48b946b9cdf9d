import pytest
import torch

from batches import N_VOCAB, plain_text, samplers, table_model
from tokendraw import Batch, RowError, Sampler


def test_shared_noise_gives_the_plain_text(backend):
    model = table_model(backend, 0)
    texts = [plain_text(single, model, 8) for single in samplers()]
    batch = Batch(samplers(capacity=6), backend=backend)
    drafts = [texts[0][5:8], [texts[1][5], texts[1][6] ^ 1, 3], texts[2][5:7], []]
    logits = model([[2, *draft, 0, 0, 0][:4] for draft in drafts])
    verdicts = batch.verify(drafts, logits, logprobs="raw", top=1)

    counts = [3, 1, 2, 0]
    assert verdicts.n_accepted.tolist() == counts
    for row, (text, count) in enumerate(zip(texts, counts, strict=True)):
        new = text[5 : 6 + count]
        assert verdicts.tokens[row].tolist() == new + [-1] * (3 - count)
        assert batch[row].history == text[: 6 + count]
        expected = logits[row].log_softmax(1)[range(count + 1), new]
        torch.testing.assert_close(verdicts.logprobs[row, : count + 1], expected)
        assert verdicts.top.ids[row, count, 0] == logits[row, count].argmax()


def test_a_sampler_verifies_a_tree_with_masks(backend):
    model, (single, *_) = table_model(backend, 0), samplers(backend=backend)
    text = plain_text(samplers()[0], model, 2)[5:]
    draft, parents = [text[0] ^ 1, text[0], 5, text[1]], [-1, -1, 0, 1]
    masks = torch.full((5, 32), -1, dtype=torch.int32)
    masks[4] = 0
    with pytest.raises(RowError, match="no_candidate"):
        single.verify(draft, model([2, *draft]), masks, parents=parents)
    masks[4, 1] = 2
    verdict = single.verify(draft, model([2, *draft]), masks, parents=parents, top=2)
    assert (verdict.tokens, verdict.n_accepted, verdict.last_accepted) == ([*text, 33], 2, 3)
    assert [len(each.ids) for each in verdict.top] == [2, 2, 2]
    assert single.history[5:] == verdict.tokens


@pytest.mark.parametrize("drafter_seed", [0, 1])
def test_block_verification(backend, drafter_seed):
    target, drafter = table_model(backend, 0), table_model(backend, drafter_seed)
    starts = [Sampler(N_VOCAB, top_k=20, prompt=[2], seed=seed) for seed in range(3)]
    drafting, tokens, sets = Batch(starts, backend=backend), [[2, 2, 2]], []
    for n_drafted in range(2):
        proposal = drafting.propose(drafter(tokens[-1]), n_drafted, set_size=32)
        tokens.append(proposal.tokens.tolist())
        sets.append(proposal.sets)
    rows = torch.tensor(tokens, device=sets[0].device).T
    verdicts = Batch(starts, backend=backend).verify(rows[:, 1:], target(rows), sets=sets)
    assert (verdicts.n_accepted.tolist() == [2, 2, 2]) == (drafter_seed == 0)

    for start, row, new in zip(starts, rows.tolist(), verdicts.tokens.tolist(), strict=True):
        alone = start.clone()
        draft, own = zip(
            *(alone.propose(drafter(row[i]).cpu(), i, set_size=32) for i in range(2)), strict=True
        )
        verdict = start.verify(draft, target(row).cpu(), sets=own)
        assert verdict.tokens == [token for token in new if token >= 0]
