"""With `head`, `generate` gives what it gives without, and the output layer does not run."""

import copy

import pytest
import tiny_models as tiny
import torch
import transformers
from tiny_models import DETAILED

import tokendraw
from tokendraw.transformers import install, uninstall

HEAD = {"cache": False, "progress": False}
SAMPLED = {"do_sample": True, "top_k": 10, "top_p": 0.9, "seed": 3}
CALLS = {
    "greedy": {},
    "penalties": {"repetition_penalty": 1.7, "min_new_tokens": 4},
    "sampled": SAMPLED,
    "whole-row": {"top_n_sigma": 1, "seed": 3},
    "scores": SAMPLED | {"output_scores": True, "return_dict_in_generate": True},
    "logits": DETAILED,
    "processor": SAMPLED | {"logits_processor": [lambda ids, row: row.roll(1, -1)]},
    "beams": {"num_beams": 3},
    "lookup": SAMPLED | {"n_rows": 1, "prompt_lookup_num_tokens": 3},
}


class Products(torch.overrides.TorchFunctionMode):
    """Counts PyTorch's products with a model's output layer."""

    def __init__(self, model):
        super().__init__()
        self.weight, self.count = model.get_output_embeddings().weight, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.nn.functional.linear and args[1] is self.weight
        return function(*args, **(kwargs or {}))


def wide(config_class=transformers.LlamaConfig, seed=0, **fields):
    """Its output layer is wide enough for a screen."""
    sizes = tiny.LAYERS | tiny.SPECIAL | {"hidden_size": 48, "num_key_value_heads": 2}
    config = config_class(vocab_size=tiny.N_VOCAB, initializer_range=0.4, **sizes, **fields)
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    return tiny.Subject(model, tiny.make("decoder").inputs)


def assert_alike(actual, expected):
    if isinstance(expected, torch.Tensor):
        assert torch.equal(actual, expected)
        return
    assert torch.equal(actual.sequences, expected.sequences)
    for name in {"scores", "logits"} & expected.keys():
        assert torch.allclose(torch.stack(actual[name]), torch.stack(expected[name]), atol=1e-4)


def check(subject, **call):
    install(subject.model)
    expected = subject.generate(**call)
    install(subject.model, tiny.tokenizer(), head=HEAD)
    with Products(subject.model) as products:
        assert_alike(subject.generate(**call), expected)
    assert products.count == 0


@pytest.mark.parametrize("assisted", [False, True])
def test_a_call_with_bans_still_draws_from_the_hidden_state(monkeypatch, assisted):
    subject = wide()
    call = {"min_new_tokens": 4, "suppress_tokens": [subject.generate()[0, 5].item()]}
    if assisted:
        call |= SAMPLED | {"n_rows": 1, "assistant_model": wide(seed=1).model}
    check(subject, **call)
    monkeypatch.setattr(tokendraw.Head, "logits", lambda *_: pytest.fail("it computed them all"))
    subject.generate(**call)


@pytest.mark.parametrize("name", CALLS)
def test_calls_of_every_kind(name):
    check(wide(), **CALLS[name])


@pytest.mark.parametrize("name", ["sampled", "logits"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: wide(transformers.Gemma2Config, final_logit_softcapping=3.0, head_dim=8),
        lambda: wide(transformers.GraniteConfig, logits_scaling=3.0),
        lambda: wide(transformers.PhiConfig),
        lambda: tiny.make("t5"),
        lambda: tiny.make("llava"),
    ],
    ids=["soft-cap", "scale", "bias", "t5", "llava"],
)
def test_models_of_every_kind(make, name):
    check(make(), **CALLS[name])


def test_an_assistant_with_a_drafters_head():
    assistant = wide(seed=1).model
    install(assistant, tiny.tokenizer(), head=HEAD | {"draft": True})
    with Products(assistant) as products:
        check(wide(), n_rows=1, assistant_model=assistant, **SAMPLED)
    assert products.count == 0


def test_forward_training_copies_and_uninstall_are_as_before():
    subject = wide()
    model, before = subject.model, subject.model(**subject.inputs).logits
    install(model, tiny.tokenizer(), head=HEAD)
    assert torch.equal(model(**subject.inputs).logits, before)
    assert_alike(copy.deepcopy(subject).generate(), subject.generate())
    with torch.no_grad():
        model.lm_head.weight.neg_()
    trained = subject.generate()
    uninstall(model)
    with Products(model) as products:
        assert_alike(subject.generate(), trained)
    assert products.count > 0


def test_a_model_that_changes_its_logits_otherwise_is_refused():
    subject = tiny.make("bart")
    subject.model.final_logits_bias += torch.arange(tiny.N_VOCAB)
    install(subject.model, head=HEAD)
    with pytest.raises(tokendraw.Error, match="head: the model does more"):
        subject.generate()


def test_weights_that_a_checkpoint_leaves_misaligned_are_served():
    subject = wide()
    expected = subject.generate(max_new_tokens=8)
    weight = subject.model.get_output_embeddings().weight
    stored = bytearray(b"." + weight.detach().numpy().tobytes())
    weight.data = torch.frombuffer(stored, dtype=weight.dtype, offset=1).view(weight.shape)
    install(subject.model, tiny.tokenizer(), head=HEAD)
    with Products(subject.model) as products:
        assert torch.equal(subject.generate(max_new_tokens=8), expected)
    assert products.count == 0
