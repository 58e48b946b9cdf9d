import numpy as np
import pytest
import torch
import transformers

import tokendraw
from tokendraw import Batch, Head, Sampler, _core

USUAL = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1}
N_VOCAB, WIDTH = 500, 48


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


@pytest.fixture(scope="module")
def real():
    """distilgpt2's output layer, a head on it, and states of text that it was not calibrated on."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def states_of(text, count):
        ids = torch.tensor([tokenizer.encode(text, verbose=False)[:count]])
        return model.transformer(ids).last_hidden_state[0, 1:].detach()

    head = Head(model.lm_head.weight.half(), calibration=states_of(_core.CALIBRATION_TEXT, 400))
    return head, states_of(Sampler.__doc__ + "Ça va? 你好", 60)


def test_every_bound_holds_on_a_real_head(real):
    head, states = real
    room = head.bounds(states) - head.logits(states)
    assert 0 <= room.min() < room.max() < 40


@pytest.mark.parametrize(
    "settings",
    [
        USUAL,
        USUAL | {"repeat_penalty": 1.4, "dry_multiplier": 1, "logit_bias": {30000: 14}},
        {"temperature": 0},
        {"temperature": 0.8, "seed": 1},
        {"top_p": 0.8, "temperature": 0.7, "dialect": "vllm", "seed": 1},
        {"min_p": 0.02, "xtc_probability": 0.5, "seed": 1},
    ],
    ids=str,
)
def test_steps_on_a_real_head_are_dense_ones_and_compute_few_logits(real, settings):
    head, states = real
    ours, dense = Sampler(head.n_vocab, **settings), Sampler(head.n_vocab, **settings)
    before = head.info.exact_logits
    for state, logits in zip(states, head.logits(states), strict=True):
        if settings.keys() & {"top_k", "min_p"}:
            kept = ours.draw(head(state), kept=True).kept
            assert all(map(torch.equal, kept, dense.draw(logits, kept=True).kept))
        assert ours.sample(head(state)) == dense.sample(logits)
    assert head.info.exact_logits - before < len(states) * head.n_vocab / 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_the_logits_are_the_layers(dtype):
    weight, hidden = (
        torch.tensor(normal(N_VOCAB, WIDTH)).to(dtype),
        torch.tensor(normal(2, 3, WIDTH)),
    )
    bias = torch.tensor(normal(N_VOCAB))
    head = Head(weight, bias, scale=0.5, soft_cap=4)
    expected = 4 * torch.tanh((hidden @ weight.float().T + bias) / 8)
    assert torch.allclose(head.logits(hidden), expected, atol=1e-5)
    assert np.array_equal(head.logits(hidden.numpy()), head.logits(hidden))
    assert torch.equal(Head(weight.T.contiguous().T).logits(hidden), Head(weight).logits(hidden))


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
def test_every_call_takes_its_rows(backend):
    head = Head(normal(N_VOCAB, WIDTH), calibration=normal(99, WIDTH, seed=1), backend=backend)
    states = normal(2, 3, WIDTH, seed=2)
    mask = normal(2, N_VOCAB) > 0

    def results(rows_of, backend):
        sampler = Sampler(N_VOCAB, backend=backend, **USUAL)
        batch = Batch([sampler, sampler], backend=backend)
        return [
            sampler.sample(rows_of(states[0, 0]), mask[0]),
            sampler.draw(rows_of(states[0, 1]), logprobs="raw").logprob,
            sampler.propose(rows_of(states[0, 2]), 0).tokens,
            sampler.verify([4, 5], rows_of(states[1])),
            batch.sample(rows_of(states[:, 0]), mask).tolist(),
            batch.verify([[1, 2], [3, 4]], rows_of(states)).tokens.tolist(),
        ]

    assert head.info.bits > 0
    assert results(head, backend) == results(head.logits, "cpu")


def test_the_cache_spares_the_calibration_and_is_safetensors(tmp_path):
    from safetensors import safe_open

    weight = normal(N_VOCAB, WIDTH)
    first = Head(weight, calibration=lambda: normal(99, WIDTH), cache=tmp_path)
    again = Head(weight, calibration=lambda: pytest.fail("it calibrated"), cache=tmp_path)
    assert (first.info.from_cache, again.info.from_cache) == (False, True)
    with safe_open(next(tmp_path.iterdir()), "pt") as file:
        assert file.metadata()["version"] == "1"
        assert file.get_tensor("centre").shape == (WIDTH,)


def test_the_plan_counts_it():
    head = Head(normal(N_VOCAB, WIDTH), calibration=normal(99, WIDTH))
    plan = tokendraw.Workload(head=head).plan(Sampler(N_VOCAB))
    assert plan.parts["head"] == (head.info.host_bytes, 0)


def test_a_weight_that_pytorch_changes_is_refused():
    layer = torch.nn.Linear(WIDTH, N_VOCAB)
    head = Head(layer.weight, layer.bias)
    with torch.no_grad():
        layer.weight.mul_(2)
    with pytest.raises(tokendraw.Error, match="weight: it has changed"):
        head(normal(WIDTH))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda weight: Head(weight[0]), "weight"),
        (lambda weight: Head(weight, bias=[1, 2]), "bias"),
        (lambda weight: Head(weight, calibration=normal(9, WIDTH + 1)), "calibration"),
        (lambda weight: Head(weight, risk=-1), "risk"),
        (lambda weight: Head(weight)(normal(WIDTH + 1)), "hidden"),
        (lambda weight: Sampler(N_VOCAB + 1).sample(Head(weight)(weight[0])), "logits"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(tokendraw.Error, match=f"^{cause}"):
        call(normal(N_VOCAB, WIDTH))
