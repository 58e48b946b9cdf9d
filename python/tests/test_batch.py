import pytest
import torch

from batches import N_VOCAB, logits_for, sample_each, samplers
from tokendraw import Batch, Error, RowError, Sampler, Status


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_rows_draw_as_they_would_alone_and_histories_grow(backend, dtype):
    singles = samplers(capacity=7)
    batch = Batch(singles, backend=backend, threads=2)
    for step in range(6):
        logits = logits_for(backend, step % 2, dtype)
        tokens = batch.sample(logits)
        assert tokens.device == logits.device
        assert tokens.tolist() == sample_each(singles, logits)
    assert [member.history for member in batch] == [single.history for single in singles]


def test_strided_rows(backend):
    logits = logits_for(backend)
    shifted = torch.nn.functional.pad(logits, (1, 2), value=torch.nan)[:, 1:]
    for rows in (shifted, logits[:1].expand(4, -1)):
        tokens = Batch(samplers(), backend=backend).sample(rows)
        assert tokens.tolist() == sample_each(samplers(), rows)


def test_masks_and_details(backend):
    logits = logits_for(backend)
    masks = torch.randint(
        -(2**31), 2**31, (4, 33), generator=torch.Generator().manual_seed(0)
    ).int()
    asked = {"logprobs": "final", "top": 3, "kept": 5, "processed": True}
    for given in (masks, masks.numpy(), masks.to(logits.device)):
        draws = Batch(samplers(), backend=backend).draw(logits, given, **asked)
        for row, single in enumerate(samplers()):
            draw = single.draw(logits[row].cpu(), masks[row], **asked)
            assert masks[row, draw.token // 32] >> draw.token % 32 & 1
            assert (draws.tokens[row], draws.logprobs[row]) == (draw.token, draw.logprob)
            assert draws.n_kept[row] == draw.n_kept
            assert (
                draws.top.logprobs[row, : draws.n_top[row]].tolist() == draw.top.logprobs.tolist()
            )
            assert draws.kept.ids[row, : draw.n_kept].tolist() == draw.kept.ids.tolist()
            assert torch.equal(draws.processed[row].cpu(), draw.processed)


def test_a_bad_row_fails_alone(backend):
    logits = logits_for(backend)
    expected = sample_each(samplers(), logits)
    logits[0, 7], logits[1] = torch.nan, -torch.inf
    batch = Batch(samplers(), backend=backend)
    del batch[2]
    draws = batch.draw(logits, accept=True)
    assert draws.statuses.tolist() == [
        Status.nan,
        Status.no_candidate,
        Status.no_sequence,
        Status.ok,
    ]
    assert draws.tokens.tolist() == [-1, -1, -1, expected[3]]
    assert [len(batch[slot].history) for slot in (0, 1, 3)] == [5, 5, 6]


def test_sequences_join_leave_and_roll_back(backend):
    logits = logits_for(backend, n_rows=2)
    first, second, third, _ = samplers()
    batch = Batch.empty(N_VOCAB, 8, backend=backend)
    batch[5], batch[2] = first, second
    assert batch.sample(logits, slots=[5, 2]).tolist() == sample_each([first, second], logits)

    batch[5] = third
    slots = torch.tensor([2, 5], device=logits.device)
    batch.accept(torch.tensor([9, -1], device=logits.device), slots=slots)
    batch.accept([8, 7], slots=[2, 5])
    batch.roll_back(2, 1)
    second.accept(9)
    third.accept(7)
    assert batch.sample(logits, slots=slots).tolist() == sample_each([second, third], logits)
    assert batch.sample(logits, slots=[-1, 8]).tolist() == [-1, -1]
    assert batch[2].history == second.history
    assert 0 not in batch


def test_a_sampler_follows_its_logits(backend):
    for moving, staying in zip(samplers(backend=backend, capacity=0), samplers(), strict=True):
        for step, row in enumerate(logits_for(backend)):
            assert moving.sample(row) == staying.sample(row.cpu())
            if step == 1:
                token = moving.draw(row).token
                assert token == staying.sample(row.cpu())
                moving.accept(token)
        with pytest.raises(RowError, match="nan"):
            moving.sample(row * torch.nan)
        assert moving.clone().history == staying.history


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda batch, logits: batch.sample(logits.repeat(2, 1)), Error, "8 rows"),
        (lambda batch, logits: batch.sample(logits[:, 1:]), Error, "999 elements"),
        (lambda batch, logits: batch.sample(logits, slots=[0]), Error, "slots"),
        (lambda batch, logits: batch.sample(logits, slots=[0, 1, 1, 2]), Error, "share"),
        (lambda batch, logits: batch.sample(logits, torch.ones(3, 32).int()), Error, "mask"),
        (lambda batch, logits: batch.accept([1, 2], slots=[0]), Error, "slots"),
        (lambda batch, logits: batch.accept(logits[:, 0]), TypeError, "integer"),
        (lambda batch, logits: batch.roll_back(0, -1), Error, "roll_back"),
        (lambda batch, logits: batch.verify([[1]], logits), Error, "4 rows"),
        (lambda batch, logits: batch.verify([[1]], logits[None]), Error, "shape"),
        (lambda batch, logits: batch.verify([[1]], logits[:2], sets=[]), Error, "sets"),
        (lambda batch, logits: batch.verify([[1]], logits[:2], parents=[[]]), Error, "parents"),
        (lambda batch, logits: batch.verify([[1]], logits[:2], verification="x"), Error, "block"),
        (lambda batch, logits: batch[4], IndexError, "slot"),
        (lambda batch, logits: batch.__setitem__(0, Sampler(5)), Error, "n_vocab"),
    ],
)
def test_refusals_name_the_cause(backend, call, kind, cause):
    batch, logits = Batch(samplers(), backend=backend), logits_for(backend)
    batch.draw(logits)
    with pytest.raises(kind, match=cause):
        call(batch, logits)


def test_copies_of_an_unseeded_sampler_are_independent(backend):
    logits = logits_for(backend, n_rows=8) * 0
    for sampler, n_texts in ((Sampler(N_VOCAB), 8), (Sampler(N_VOCAB, seed=1), 1)):
        batch = Batch([sampler] * 8, backend=backend)
        steps = [batch.sample(logits).tolist() for _ in range(5)]
        assert len(set(zip(*steps, strict=True))) == n_texts


def test_each_row_reports_what_its_request_asks_for(backend):
    requests = [{"n_probs": 3}, {"n_probs": 1, "post_sampling_probs": True, "top_k": 1}, {}]
    batch = Batch([Sampler(N_VOCAB, request) for request in requests], backend=backend)
    logits = logits_for(backend, n_rows=3)
    draws = batch.draw(logits)
    assert draws.n_top.tolist() == [3, 1, 0]
    best = logits.softmax(-1).max(-1).values
    assert draws.top.probabilities[:2, 0].tolist() == pytest.approx([best[0].item(), 1])
    assert batch.draw(logits, top=2).n_top.tolist() == [2, 1, 2]
    assert batch.draw(logits, logprobs="raw").n_top.tolist() == [3, 1, 0]
    assert batch.verify([[], [], []], logits[:, None]).n_top.tolist() == [[3], [1], [0]]
    del batch[0], batch[1]
    assert batch.draw(logits).logprobs is None


def test_each_row_takes_its_own_options(backend):
    singles, logits = samplers(), logits_for(backend)
    options = {
        "attempt": [0, 1, 2, 3],
        "logprobs": [None, "raw", "final", None],
        "top": [0, 2, 1, 0],
        "kept": [2, False, False, False],
    }
    draws = Batch(singles, backend=backend).draw(logits, **options)
    for row, single in enumerate(singles):
        own = single.draw(logits[row].cpu(), **{name: each[row] for name, each in options.items()})
        assert (draws.tokens[row], draws.n_kept[row]) == (own.token, own.n_kept or 0)
        assert (draws.logprobs[row], draws.n_top[row]) == (own.logprob or 0, options["top"][row])


def test_a_rank_counts_the_logits_that_reach_the_drawn_one(backend):
    logits = logits_for(backend).round()
    logits[3] = torch.nan
    batch = Batch(samplers(), backend=backend)
    raw = batch.draw(logits, ranks=True)
    own = logits[:3].gather(1, raw.tokens[:3, None].long())
    assert raw.ranks.tolist() == [*(logits[:3] >= own).sum(1).tolist(), 0]

    final = batch.draw(logits, logprobs=["final", "final", None, None], processed=True, ranks=True)
    own = final.processed[:2].gather(1, final.tokens[:2, None].long())
    assert final.ranks.tolist() == [*(final.processed[:2] >= own).sum(1).tolist(), 0, 0]
    assert batch.draw(logits, logprobs="raw").ranks is None


@pytest.mark.parametrize("verification", ["shared_noise", "block"])
def test_verification_ranks_each_new_token(backend, verification):
    logits = logits_for(backend, n_rows=8).round().reshape(4, 2, -1)
    batch = Batch(samplers(), backend=backend)
    drafts = batch.draw(logits[:, 0]).tokens[:, None]
    verdicts = batch.verify(drafts, logits, verification=verification, ranks=True)
    own = logits.gather(2, verdicts.tokens.clamp(min=0)[..., None].long())
    is_new = verdicts.tokens >= 0
    assert verdicts.ranks[is_new].tolist() == (logits >= own).sum(2)[is_new].tolist()


def test_torch_compile_traces_steps_and_keeps_each_in_its_place(backend):
    def steps(batch, logits, masks):
        batch.sample(logits)  # its tokens are not used, and it still has to run
        first, second = batch.sample(2 * logits), batch.sample(2 * logits)
        return first, second, batch.sample(logits[:2], masks, slots=[3, 0])

    torch.compiler.reset()
    compiled = torch.compile(steps, fullgraph=True, backend="aot_eager")
    for _ in range(2):  # a second batch must not reach the first one's sequences
        batch, eager = Batch(samplers(), backend=backend), Batch(samplers())
        for seed in range(2):
            logits = logits_for(backend, seed).requires_grad_()
            masks = logits[:2] < 0
            expected = steps(eager, logits.detach().cpu(), masks.cpu())
            for ours, theirs in zip(compiled(batch, logits, masks), expected, strict=True):
                assert (ours.dtype, ours.tolist()) == (torch.int32, theirs.tolist())
        assert [member.history for member in batch] == [member.history for member in eager]


def test_later_steps_take_every_kind_of_row_and_mask(backend):
    """Once the sequences are on a device, a shorter way serves the usual tensors."""
    batch, on_host = Batch(samplers(), backend=backend), Batch(samplers())
    logits = logits_for(backend)
    words = torch.full((4, 32), 0x55555555, dtype=torch.int32, device=logits.device)
    for rows, masks in [
        (logits, None),
        (logits, words),
        (logits, words.cpu().numpy()),
        (logits, logits < 0),
        (logits[0], None),
        (logits[:0], None),
        (logits.double(), None),
        (logits.T.contiguous().T, None),
    ]:
        assert batch.sample(rows, masks).tolist() == on_host.sample(rows.cpu(), masks).tolist()
