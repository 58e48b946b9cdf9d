"""tokendraw.score, against the draws that it replays and against plain PyTorch."""

import numpy as np
import pytest
import torch

from tokendraw import Batch, Error, KeptSets, Sampler, score

N_VOCAB = 70
PROMPTS = [[1, 2, 3, 1, 2], [5], []]
REQUESTS = [
    {},
    {"top_p": 0.8, "temperature": 0.7, "dialect": "vllm"},
    {"top_k": 9, "repeat_penalty": 1.6, "frequency_penalty": 0.3, "logit_bias": {1: 2, 4: False}},
    {"min_p": 0.05, "repeat_penalty": 1.5, "repeat_decay": 3, "repeat_last_n": 2},
    {"dry_multiplier": 1, "dry_allowed_length": 1, "typical_p": 0.9, "temperature": 1.3},
    {"xtc_probability": 0.5, "xtc_threshold": 0.05, "top_k": 20},
    {"top_k": 12, "dynatemp_range": 0.5, "dynatemp_exponent": 1.5},
    {"dialect": "transformers", "smoothing_factor": 0.2, "smoothing_curve": 1.5, "top_k": 10},
    {"dialect": "vllm", "dynatemp_range": 0.4, "top_p": 0.9},
    {"skew": -0.7, "top_k": 15},
    {"mirostat": 2, "mirostat_tau": 2, "mirostat_eta": 0.5},
    {"adaptive_target": 0.3, "adaptive_decay": 0.5, "min_p": 0.01},
    {"temperature": 0},
    {"dialect": "koboldcpp", "mirostat": 1, "top_k": 2},
]
# Each pair is a request's own settings and its post_thinking. The first prompt ends the thinking,
# the second begins one that its budget ends, and the third has none.
PHASES = [
    ({"top_p": 0.9, "temperature": 1.2}, {"temperature": 0.6, "top-k": 5, "repeat_penalty": 1.5}),
    ({"top_k": 12, "repeat_penalty": 1.5}, {"dynatemp_range": 0.5, "top_k": 0, "min_p": 0.02}),
    ({"mirostat": 2, "mirostat_tau": 2}, {"mirostat_tau": 4, "temperature": 0.7}),
]
THINKING = {"thinking_start_tokens": [5], "thinking_end_tokens": [2], "thinking_budget": 1}
REQUESTS += [first | THINKING | {"post_thinking": later} for first, later in PHASES]


def random_logits(length, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(len(PROMPTS), length, N_VOCAB, generator=generator) * 2


def roll_out(logits, request):
    batch = Batch(Sampler(N_VOCAB, request, prompt=prompt, seed=3) for prompt in PROMPTS)
    steps = [
        batch.draw(rows, accept=True, logprobs="final", kept=True, ranks=True)
        for rows in logits.unbind(1)
    ]
    tokens, logprobs, ranks = (
        torch.stack([getattr(step, name) for step in steps], dim=1)
        for name in ("tokens", "logprobs", "ranks")
    )
    return tokens, logprobs, ranks, KeptSets.stack([KeptSets.from_draws(step) for step in steps])


@pytest.mark.parametrize("replays", [False, True])
@pytest.mark.parametrize("request_", REQUESTS, ids=str)
def test_scores_are_those_of_the_roll_out(request_, replays, backend):
    logits = random_logits(3 if backend == "cuda-emulated" else 150)
    tokens, logprobs, ranks, sets = roll_out(logits, request_)
    device = "cuda" if backend == "cuda" else "cpu"
    # The sets stand in for the seed, which only XTC's coins need.
    kept, seed = (sets, None) if replays else (None, 3)
    scores = score(
        logits.to(device), tokens, kept, PROMPTS, request=request_, seed=seed, backend=backend
    )
    # There the dynamic temperature's output is rounded before the sets apply.
    is_rounded = replays and request_ == REQUESTS[8]
    torch.testing.assert_close(scores.logprobs.cpu(), logprobs, rtol=0, atol=1e-5 * is_rounded)
    assert torch.equal(scores.ranks.cpu(), ranks)
    entropy = np.add.reduceat(-np.exp(sets.logprobs) * sets.logprobs, sets.offsets[:-1])
    np.testing.assert_allclose(scores.entropy.cpu().flatten(), entropy, atol=1e-5)


@pytest.mark.parametrize("request_", REQUESTS, ids=str)
def test_the_gradient_is_the_slope_of_the_scores(request_):
    """Only the last position moves, since what a stage learnt from the others is held fixed."""
    logits = random_logits(4)
    tokens, _, _, sets = roll_out(logits, request_)
    weights = torch.tensor([1.0, -0.7, 0.4])

    def loss(rows):
        scores = score(rows, tokens, sets, PROMPTS, request=request_)
        return (scores.logprobs[:, -1] + scores.entropy[:, -1] / 2) * weights

    gradient = torch.autograd.grad(loss(logits.requires_grad_()).sum(), logits)[0]
    assert not gradient[:, :-1].any()
    for seed in range(1, 4):
        step = torch.zeros_like(logits)
        step[:, -1] = random_logits(1, seed)[:, 0] * 5e-4
        slope = (loss(logits + step) - loss(logits - step)) / 2
        torch.testing.assert_close((gradient * step).sum((1, 2)), slope, rtol=0.01, atol=5e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_values_and_gradients_are_pytorchs_on_a_slice_with_padding(dtype, backend):
    length = 3 if backend == "cuda-emulated" else 100
    device = "cuda" if backend == "cuda" else "cpu"
    whole = random_logits(length + 1).to(device, dtype).requires_grad_()
    logits, n_vocab = whole[:, :-1], N_VOCAB - 3
    tokens = logits[..., :n_vocab].argmax(-1)
    tokens[0, 1] = tokens[2, -1] = -100
    is_padding = tokens < 0

    scaled = logits[..., :n_vocab].float() / 0.8
    ordered, order = scaled.sort(dim=-1, descending=True, stable=True)
    shares = ordered.softmax(-1)
    removed = torch.zeros_like(scaled, dtype=bool).scatter(
        -1, order, shares.cumsum(-1) - shares >= 0.9
    )
    logprobs = scaled.masked_fill(removed, -1e4).log_softmax(-1)
    expected = (
        logprobs.gather(-1, tokens.clamp(min=0)[..., None])[..., 0].masked_fill(is_padding, 0),
        -(logprobs.exp() * logprobs).sum(-1).masked_fill(is_padding, 0),
    )
    actual = score(
        logits, tokens, n_vocab=n_vocab, temperature=0.8, top_p=0.9, dialect="vllm", backend=backend
    )
    assert not actual.ranks[is_padding].any()
    for ours, theirs in zip(actual, expected, strict=False):
        torch.testing.assert_close(ours, theirs)
        slopes = [
            torch.autograd.grad(each.sum(), whole, retain_graph=True)[0] for each in (ours, theirs)
        ]
        torch.testing.assert_close(*slopes, rtol=0.02 if dtype.itemsize == 2 else 1e-4, atol=1e-5)


def test_one_long_sequence_has_each_positions_own_history():
    logits = random_logits(400)[:1].numpy()
    tokens = np.random.default_rng(0).integers(-1, 6, (1, 400))
    request = {"presence_penalty": 1, "frequency_penalty": 0.2, "repeat_last_n": 9}
    sampler, expected = Sampler(N_VOCAB, request, prompt=[3, 4]), np.zeros(400)
    for time, token in enumerate(tokens[0]):
        if token >= 0:
            kept = sampler.draw(logits[0, time], kept=True).kept
            expected[time] = kept.logprobs[kept.ids == token][0]
            sampler.accept(token)
    scores = score(logits, tokens, prompt=[-1, 3, 4], **request)
    assert scores.logprobs[0].tolist() == expected.tolist()


@pytest.mark.parametrize("form", ["lists", "padded", "bools", "cut"])
def test_a_token_outside_its_set_gets_minus_infinity_and_no_nan(form, backend):
    logits = torch.tensor([[[3.0, 2, 1, -torch.inf]] * 3], requires_grad=True)
    kept = {
        "lists": [[[0, 1], [1, 0], []]],
        "padded": torch.tensor([[[0, 1, -1], [1, 0, -1], [-1, -1, -1]]]),
        "bools": np.array([[[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]], bool),
        "cut": None,
    }[form]
    rows = logits.to("cuda" if backend == "cuda" else "cpu")
    scores = score(rows, [[1, 2, 3]], kept, top_k=2, backend=backend)
    assert scores.logprobs[0].tolist() == pytest.approx([-np.log1p(np.e), -np.inf, -np.inf])
    assert scores.ranks[0].tolist() == [2, 3, 3 if form == "cut" else 1]
    assert scores.entropy.isfinite().all()
    assert not torch.autograd.grad((scores.logprobs**2).sum(), logits, retain_graph=True)[0][
        0, 1:
    ].any()
    assert torch.autograd.grad(scores.entropy.sum(), logits)[0].isfinite().all()


@pytest.mark.parametrize(
    "request_", [*REQUESTS, {"typical_p": 0.3}, {"top_p": 0.6, "skew": 1}], ids=str
)
def test_just_the_survivors_have_a_probability(request_):
    """Most of the row's groups have no survivor."""
    row = np.random.default_rng(0).normal(0, 4, 400).astype(np.float32)
    kept = Sampler(400, request_, seed=1, prompt=[1, 2]).draw(row, kept=True).kept
    expected = np.full(400, -np.inf, np.float32)
    expected[kept.ids] = kept.logprobs
    rows = np.broadcast_to(row, (400, 1, 400))
    scores = score(rows, np.arange(400)[:, None], prompt=[1, 2], request=request_, seed=1)
    assert scores.logprobs[:, 0].tolist() == expected.tolist()


def test_sets_replace_the_cuts_when_the_logits_have_moved():
    logits = torch.tensor([[[0.0, 1, 9, 2]]])
    scores = score(logits, [[0]], [[[0, 1]]], top_p=0.5, temperature=0.5)
    assert scores.logprobs.item() == pytest.approx(-np.log1p(np.e**2))


def test_a_nan_row_spoils_only_itself():
    logits = random_logits(2)
    logits[1, 0, 5] = torch.nan
    scores = score(logits.requires_grad_(), torch.zeros(3, 2, dtype=int))
    assert scores.logprobs.isnan().nonzero().tolist() == [[1, 0]]
    assert torch.autograd.grad(scores.logprobs.sum(), logits)[0].isfinite().all()


def test_no_allocation_but_the_gradient_is_near_the_logits_size():
    logits = torch.randn(2, 129, 2000)[:, :-1].requires_grad_()
    with torch.profiler.profile(profile_memory=True) as profile:
        scores = score(logits, logits.detach()[..., :9].argmax(-1), top_p=0.9, repeat_penalty=1.2)
        torch.autograd.grad(scores.entropy.sum(), logits)
    sizes = sorted(event.self_cpu_memory_usage for event in profile.events())
    assert sizes[-1] == logits.nbytes
    assert sizes[-2] <= logits.nbytes / 32


def test_nothing_to_score():
    assert score(np.zeros((2, 0, 5), np.float32), np.zeros((2, 0), int)).logprobs.shape == (2, 0)
    assert score(torch.zeros(0, 2, 5), torch.zeros(0, 2, dtype=int)).ranks.shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"logits": np.zeros((2, 4), np.float32)}, "not .batch, time, vocabulary"),
        ({"tokens": [[0]]}, "tokens: the shape"),
        ({"tokens": [[0, 4]]}, "tokens: 4 is outside"),
        ({"kept": [[[0]]]}, "kept: the shape"),
        ({"kept": [[[0], [4]]]}, "kept: a token is outside"),
        ({"prompt": [[1], [2]]}, "prompt: 2 are given for 1"),
        ({"seed_stream": [1, 2]}, "seed_stream: 2 are given for 1"),
        (
            {"kept": [[[0], [1]]], "top_k": 2, "dynatemp_range": 1, "samplers": "ktk"},
            "cannot replace the cuts",
        ),
        ({"top_pp": 0.5}, "top_p"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(Error, match=message):
        score(**{"logits": np.zeros((1, 2, 4), np.float32), "tokens": [[0, 1]]} | arguments)
