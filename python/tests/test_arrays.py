import contextlib
import json
import tracemalloc

import llguidance.hf
import llguidance.numpy
import llguidance.torch
import numpy as np
import pytest
import torch
import transformers

from tokendraw import Batch, Error, Sampler, Vocabulary, _core, _place


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def padded(array):
    return np.pad(array, ((0, 0), (1, 6)), constant_values=np.nan)[:, 1:]


FORMS = {
    "f16": lambda a: a.astype(np.float16),
    "f64": lambda a: a.astype(np.float64),
    "big-endian": lambda a: a.astype(">f4"),
    "list": lambda a: a.tolist(),
    "read-only": read_only,
    "padded": padded,
    "columns": np.asfortranarray,
    "backwards": lambda a: a[::-1].copy()[::-1],
    "torch": torch.tensor,
    "torch f16": lambda a: torch.tensor(a).half(),
    "torch bf16": lambda a: torch.tensor(a).bfloat16(),
    "torch f64": lambda a: torch.tensor(a).double(),
    "torch gradient": lambda a: torch.tensor(a, requires_grad=True) * 1,
    "torch last position": lambda a: torch.tensor(np.stack([-a, a], axis=1))[:, -1],
    "torch columns": lambda a: torch.tensor(a.T.copy()).T,
    "dlpack bf16": lambda a: OnlyDLPack(torch.tensor(a).bfloat16()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_tokens(rows, form):
    rows = np.round(rows * 8) / 8  # exact in every type
    samplers = [Sampler(500, top_p=0.9, seed=seed) for seed in range(8)]
    expected = [each.draw(row).token for each, row in zip(samplers, rows, strict=True)]
    assert Batch(samplers).sample(form(rows)).tolist() == expected
    assert samplers[0].sample(form(rows[:1])) == expected[0]


def test_rows_are_not_copied_or_written():
    wide = np.zeros((4, 1 << 18), np.float16)
    batch = Batch([Sampler(200_000, logit_bias={5: 50})] * 4)
    tracemalloc.start()
    tokens = batch.sample(wide[:, :200_000])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert tokens.tolist() == [5] * 4
    assert peak < 50_000
    assert not wide.any()


def test_results_are_of_the_callers_kind(rows):
    batch = Batch([Sampler(500)] * 8)
    assert isinstance(batch.sample(rows), np.ndarray)
    draws = batch.draw(torch.tensor(rows), top=2)
    assert torch.equal(draws.top.ids[:, 0].long(), torch.tensor(rows).argmax(1))
    assert draws.top.logprobs.dtype is torch.float32


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")


@pytest.mark.parametrize("framework", [llguidance.numpy, llguidance.torch])
def test_llguidance_masks_make_noise_into_json(tokenizer, framework):
    properties = {"n": {"type": "integer", "minimum": 0, "maximum": 99}, "ok": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    grammar = llguidance.LLMatcher.grammar_from_json_schema(
        schema | {"additionalProperties": False}, defaults={"whitespace_flexible": False}
    )
    matcher = llguidance.LLMatcher(llguidance.hf.from_tokenizer(tokenizer), grammar)
    mask = framework.allocate_token_bitmask(1, len(tokenizer))
    logits = np.random.default_rng(0).normal(size=len(tokenizer)).astype(np.float32)
    sampler = Sampler(len(tokenizer), seed=1, top_k=5)
    while not matcher.is_stopped():
        framework.fill_next_token_bitmask(matcher, mask)
        in_batch = Batch([sampler]).sample(logits[None], mask)
        as_bytes = sampler.draw(logits, matcher.compute_bitmask()).token
        assert sampler.sample(logits, mask) == in_batch[0] == as_bytes
        assert matcher.consume_token(as_bytes)
    assert list(json.loads(tokenizer.decode(sampler.history, skip_special_tokens=True))) == [
        "n",
        "ok",
    ]


def test_a_tokenizers_texts_spell_the_input(tokenizer):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    text = " So , 日本語 🦙\n\tend"
    assert b"".join(map(vocabulary.text, tokenizer.encode(text))) == text.encode()


@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize("size", [8, 1000, 1024])
def test_a_mask_of_bools(backend, kind, size):
    allowed = np.isin(np.arange(size), [3, 7, 31, 999])
    logits = torch.zeros(1024, device="cuda" if backend == "cuda" else "cpu")
    draw = Sampler(1000, backend=backend).draw(logits, kind(allowed), kept=True)
    assert draw.kept.ids.tolist() == np.flatnonzero(allowed).tolist()
    assert allowed[Sampler(1000, backend=backend).sample(logits, kind(allowed))]


def test_a_mask_with_a_number_for_each_token_is_refused():
    allowed = np.isin(np.arange(1000), [3, 7])
    for mask in (allowed.astype(np.int32), allowed.tobytes(), allowed[:990].astype(np.uint32)):
        with pytest.raises(Error, match="a bit for each token"):
            Sampler(1000).sample(np.zeros(1000, np.float32), mask)


def test_a_mask_for_the_tokenizer_bans_the_padding(backend):
    logits = torch.zeros(2, 50_304, device="cuda" if backend == "cuda" else "cpu")
    masks = np.full((2, 2000), -1, np.int32)[:, :1571]
    draws = Batch([Sampler(50_304)] * 2, backend=backend).draw(logits, masks, kept=1)
    assert draws.n_kept.tolist() == [1571 * 32] * 2


def test_a_gpu_that_the_build_cannot_use_leaves_the_step_to_the_host(monkeypatch):
    """PyTorch here has no CUDA, so a stand-in plays its tensor."""

    class OnAGpu(torch.Tensor):
        device = torch.device("cuda", 63)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    logits = torch.zeros(4).as_subclass(OnAGpu)
    for problem, gpu in (("no kernel for the GPU", None), ("", OnAGpu.device)):
        monkeypatch.setattr(_core, "cuda_problem", lambda problem=problem: problem)
        assert _place.Place.of(logits, "auto").gpu == gpu
        _place._is_usable.cache_clear()
