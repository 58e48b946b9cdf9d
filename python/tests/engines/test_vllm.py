import functools
import json
import random
import shutil
from importlib import resources

import pytest
import torch

from vllm_runner import PLUG_IN, Runner, make_config

# isort: split
from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.worker.gpu.sample.logits_processor import (
    build_custom_logits_processors_params_validator,
)

import tokendraw
import tokendraw.vllm

N_VOCAB = 300
END = 299
PROMPT = [1, 2, 3, 1, 2]
REQUESTS = {
    "dry": {"dry_multiplier": 2.0, "dry_allowed_length": 1, "dry_sequence_breakers": []},
    "xtc": {"xtc_probability": 0.5, "xtc_threshold": 0.05, "frequency_penalty": 0.5},
    "mirostat": {"mirostat": 2, "mirostat_tau": 3},
}


@pytest.fixture(scope="module")
def config():
    return make_config()


@pytest.fixture(params=["cpu", "cuda-emulated"])
def backend(request, monkeypatch):
    empty = functools.partial(tokendraw.Batch.empty, backend=request.param)
    monkeypatch.setattr(tokendraw.Batch, "empty", empty)


def model(tokens):
    return torch.randn(N_VOCAB, generator=torch.Generator().manual_seed(tokens[-1] % 3)) * 3


def params(extra_args=None, **options):
    made = SamplingParams(extra_args=extra_args, **({"max_tokens": 40, "seed": 7} | options))
    made.update_from_generation_config({}, END)
    return made


def alone(settings, length, prompt=PROMPT, **host):
    sampler = tokendraw.Sampler(N_VOCAB, settings, dialect="vllm", prompt=prompt, seed=7, **host)
    while len(sampler.history) < length:
        sampler.sample(model(sampler.history))
    return sampler.history


def test_requests_join_move_and_leave(config, backend):
    runner, chooser = Runner(config, N_VOCAB), random.Random(0)
    running, finished = {}, 0
    for step in range(30):
        if len(running) < 4:
            settings = running[str(step)] = [*REQUESTS.values(), None][step % 4]
            host = {"top_p": 0.9, "temperature": 1.5} if settings else {"temperature": 0}
            runner.add(str(step), params(settings, **host), PROMPT)
        runner.step(model, chooser.sample(list(running), chooser.randint(1, len(running))))
        for name in [name for name in running if len(runner.tokens[name]) > 9]:
            settings = running.pop(name)
            host = {"top_p": 0.9, "temperature": 1.5} if settings else {"temperature": 0}
            assert runner.tokens[name] == alone(settings, 10, **host)
            runner.remove(name)
            finished += 1
    assert finished > 8


@pytest.mark.parametrize("method", ["standard", "block"])
def test_speculation_leaves_the_text_alone(config, backend, method):
    runner, chooser = Runner(config, N_VOCAB, n_drafts=3, method=method), random.Random(0)
    texts = {name: alone(settings, 40) for name, settings in REQUESTS.items()}
    texts["theirs"] = alone({"temperature": 0}, 40)
    for name in texts:
        runner.add(name, params(REQUESTS.get(name), temperature=float(name in REQUESTS)), PROMPT)
    counts = set()
    for _ in range(7):
        drafts = {
            name: [
                token if chooser.random() < 0.8 else 0
                for token in text[len(runner.tokens[name]) :][: chooser.randint(0, 3)]
            ]
            for name, text in texts.items()
        }
        counts.update(
            runner.step(model, chooser.sample(list(texts), 4), drafts).num_sampled.tolist()
        )
    assert counts == {1, 2, 3, 4}
    for name, text in texts.items():
        assert runner.tokens[name] == text[: len(runner.tokens[name])]


def test_a_prompt_in_chunks_and_a_request_that_resumes(config, backend):
    runner, text = Runner(config, N_VOCAB), alone(REQUESTS["xtc"], 14)
    runner.add("a", params(REQUESTS["xtc"]), PROMPT, output=text[5:9])
    for seen in (2, 7):
        runner.step(model, ["a"], seen={"a": seen})
    for _ in range(5):
        runner.step(model, ["a"])
    assert runner.tokens["a"] == text


def test_other_rows_keep_their_tokens_and_raw_logprobs_are_real(config):
    texts = []
    for neighbour in (None, REQUESTS["xtc"]):
        runner = Runner(config, N_VOCAB)
        runner.add("theirs", params(), PROMPT)
        runner.add("neighbour", params(neighbour, logprobs=0), PROMPT)
        for _ in range(4):
            output = runner.step(model, ["theirs", "neighbour"])
        texts.append(runner.tokens["theirs"])
    assert texts[0] == texts[1]
    *before, last = runner.tokens["neighbour"]
    expected = model(before).log_softmax(0)[last].item()
    assert output.logprobs_tensors.logprobs[1, 0].item() == pytest.approx(expected, abs=1e-5)


def test_vllms_bans_come_first(config):
    runner = Runner(config, N_VOCAB)
    runner.add("a", params({"top_k": 1}, allowed_token_ids=[17]), PROMPT)
    runner.step(model, ["a"])
    assert runner.tokens["a"][-1] == 17


def test_sampling_that_is_sharded_over_ranks_is_refused(config, monkeypatch):
    monkeypatch.setattr(config.parallel_config, "enable_batch_sharded_sampling", True)
    with pytest.raises(ValueError, match="enable_batch_sharded_sampling"):
        Runner(config, N_VOCAB)


@pytest.mark.parametrize("seed", [None, 0xFFFFFFFF, -5])
def test_ranks_agree(config, seed):
    ranks = [Runner(config, N_VOCAB), Runner(config, N_VOCAB)]
    for runner in ranks:
        for name in "ab":
            runner.add(name, params({"top_a": 0.01}, seed=seed, temperature=2), PROMPT)
        for _ in range(4):
            runner.step(model, ["a", "b"])
    assert ranks[0].tokens == ranks[1].tokens
    assert (ranks[0].tokens["a"] != ranks[0].tokens["b"]) == (seed is None)


def test_forms_of_extra_args_and_text_settings(config):
    settings = {"bad_words": ["a"], "logit_bias": {64: 100, 65: 50}}  # GPT-2's "a" and "b"
    for extra_args in (
        settings,
        {"tokendraw": settings, "x": 1},
        {"tokendraw": json.dumps(settings)},
    ):
        runner = Runner(config, N_VOCAB)
        runner.add("a", params(extra_args), PROMPT)
        runner.step(model, ["a"])
        assert runner.tokens["a"][-1] == 65


def test_a_tokenizer_that_is_not_of_transformers(tmp_path):
    tekken = resources.files("mistral_common") / "data" / "tekken_240911.json"
    shutil.copy(tekken, tmp_path / "tekken.json")
    tokenizer = MistralTokenizer.from_pretrained(tmp_path)
    vocabulary = tokendraw.Vocabulary.from_tokenizer(tokenizer)
    text = " So , 日本語 🦙\n\tend"
    tokens = tokenizer.encode(text, add_special_tokens=False)
    assert b"".join(map(vocabulary.text, tokens)) == text.encode()


@pytest.mark.parametrize(
    "settings",
    [{"logit_bias": {N_VOCAB: 1}}, {"logit_bias": {1: "-inf"}, "allowed_token_ids": [1]}],
)
def test_a_request_that_cannot_draw_ends_alone(config, settings):
    runner = Runner(config, N_VOCAB)
    runner.add("bad", params(settings), PROMPT)
    runner.add("good", params(REQUESTS["dry"]), PROMPT)
    runner.step(model, ["bad", "good"])
    assert runner.tokens == {"bad": [*PROMPT, END], "good": alone(REQUESTS["dry"], 6)}


@pytest.mark.parametrize(
    ("extra_args", "options", "cause"),
    [
        ({"xtc_probability": 2}, {}, "xtc_probability"),
        ({"dry_multiplier": 1, "dry_bass": 2}, {}, "dry_base"),
        ({"tokendraw": 5}, {}, "mapping"),
        ({"tokendraw": "{"}, {}, "JSON"),
        ({"seed": 1}, {}, "seed"),
        ({"top_a": 0.1}, {"thinking_token_budget": 5}, "thinking_token_budget"),
    ],
)
def test_bad_requests_are_refused_on_admission(extra_args, options, cause):
    validate = build_custom_logits_processors_params_validator([PLUG_IN])
    validate(params({"of_another_plug_in": 1}))
    validate(
        params({"dry_multiplier": 1, "dry_sequence_breakers": ["\n"], "kv_transfer_params": {}})
    )
    with pytest.raises(VLLMValidationError, match=cause):
        validate(params(extra_args, **options))
