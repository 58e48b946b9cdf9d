"""Batches on the host, on the emulated device and, where there is one, on a GPU.

This file needs no other, and downloads nothing.
"""

import pytest
import torch

from tokendraw import Batch, Error, RowError, Sampler, Status

N_VOCAB = 1000
REQUESTS = [
    {"top_k": 50, "top_p": 0.9, "temperature": 0.8},
    {"min_p": 0.05, "repeat_penalty": 1.3, "dry_multiplier": 0.8},
    {"mirostat": 2},
    {"xtc_probability": 0.5, "no_repeat_ngram_size": 2},
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", "cuda-emulated", pytest.param("cuda", marks=needs_gpu)])
def backend(request):
    return request.param


def logits_for(backend, seed=0, dtype=torch.float32, n_rows=4):
    rows = torch.randn(n_rows, N_VOCAB, generator=torch.Generator().manual_seed(seed)) * 3
    return rows.to("cuda" if backend == "cuda" else "cpu", dtype)


def samplers(**options):
    return [
        Sampler(N_VOCAB, request, prompt=[1, 2, 3, 1, 2], seed=seed, **options)
        for seed, request in enumerate(REQUESTS)
    ]


def sample_each(singles, logits):
    return [single.sample(row) for single, row in zip(singles, logits.cpu(), strict=True)]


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


def table_model(backend, seed):
    """Logits that depend on the last token alone."""
    table = logits_for(backend, seed, n_rows=7)
    return lambda tokens: table[torch.as_tensor(tokens, device=table.device).long() % 7]


def plain_text(sampler, model, count):
    for _ in range(count):
        sampler.sample(model(sampler.history[-1]).cpu())
    return sampler.history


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


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda batch, logits: batch.sample(logits.repeat(2, 1)), Error, "8 rows"),
        (lambda batch, logits: batch.sample(logits[:, 1:]), Error, "999 elements"),
        (lambda batch, logits: batch.sample(logits, slots=[0]), Error, "slots"),
        (lambda batch, logits: batch.sample(logits, slots=[0, 1, 1, 2]), Error, "share"),
        (lambda batch, logits: batch.sample(logits, torch.ones(4, 31).int()), Error, "mask"),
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


@needs_gpu
@pytest.mark.parametrize("choice", ["auto", "cpu"])
def test_sequences_move_between_the_host_and_the_gpu(choice):
    singles = samplers()
    batch = Batch(singles, backend=choice)
    for step, where in enumerate(["cuda", "cpu", "cuda", "cuda"]):
        logits = logits_for(where, step)
        tokens = batch.sample(logits)
        assert tokens.device == logits.device
        assert tokens.tolist() == sample_each(singles, logits)


@needs_gpu
def test_other_frameworks_on_the_gpu():
    class OnlyDLPack:
        def __dlpack__(self, **options):
            return logits.__dlpack__(**options)

        def __dlpack_device__(self):
            return logits.__dlpack_device__()

    logits = logits_for("cuda")
    assert Batch(samplers()).sample(OnlyDLPack()).tolist() == sample_each(samplers(), logits)


@needs_gpu
def test_a_step_is_queued_on_the_current_stream_and_does_not_wait():
    singles, logits = samplers(), logits_for("cuda")
    batch, stream = Batch(singles), torch.cuda.Stream()
    late = torch.zeros_like(logits)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        batch.draw(late)
        torch.cuda._sleep(200_000_000)
        late.copy_(logits)
        tokens = batch.sample(late)
        assert not stream.query()
        assert tokens.tolist() == sample_each(singles, logits)


@needs_gpu
def test_a_graph_replays_steps():
    singles, logits = samplers(), logits_for("cuda")
    batch, graph = Batch(singles), torch.cuda.CUDAGraph()
    batch.draw(logits)
    with torch.cuda.graph(graph):
        tokens = batch.sample(logits)
    for step in range(4):
        logits.copy_(logits_for("cuda", step))
        graph.replay()
        assert tokens.tolist() == sample_each(singles, logits)


@needs_gpu
def test_generate_on_the_gpu():
    import transformers

    import tokendraw.transformers

    config = transformers.GPT2Config(
        vocab_size=N_VOCAB, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=None
    )
    model = transformers.GPT2LMHeadModel(config).cuda().eval()
    settings = {"top_k": 20, "dry_multiplier": 0.8, "repetition_penalty": 1.2, "seed": 1}
    tokendraw.transformers.install(model, **settings)
    prompts = torch.tensor([[0, 0, 5, 6], [7, 8, 9, 4]], device="cuda")
    output = model.generate(
        prompts,
        attention_mask=(prompts != 0).long(),
        max_new_tokens=10,
        output_logits=True,
        return_dict_in_generate=True,
    )
    for row, prompt in enumerate([[5, 6], [7, 8, 9, 4]]):
        single = Sampler(N_VOCAB, settings, dialect="transformers", prompt=prompt)
        expected = [single.sample(logits[row].cpu()) for logits in output.logits]
        assert output.sequences[row, 4:].tolist() == expected
