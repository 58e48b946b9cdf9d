"""The plug-in inside vLLM's own sampler classes, beside their stock behaviour."""

import functools
import json
import os
import random
import shutil
from importlib import resources
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from vllm_runner import DEVICE, Runner, make_config

# isort: split
from vllm import SamplingParams
from vllm.config.watermarking import WatermarkConfig
from vllm.exceptions import VLLMValidationError
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.watermarking.gumbel import GumbelWatermarkDetector
from vllm.v1.worker.gpu.model_runner import GPUModelRunner
from vllm.v1.worker.gpu.sample import logits_processor

import tokendraw
import tokendraw.vllm
from tokendraw._vllm_switch import PROCESSOR

N_VOCAB = 300
END = 299
PROMPT = [1, 2, 3, 1, 2]
REQUESTS = {
    "dry": {"dry_multiplier": 2.0, "dry_allowed_length": 1, "dry_sequence_breakers": []},
    "xtc": {"xtc_probability": 0.5, "xtc_threshold": 0.05, "frequency_penalty": 0.5},
    "mirostat": {"mirostat": 2, "mirostat_tau": 3},
}
MODES = ["raw_logprobs", "processed_logprobs", "raw_logits", "processed_logits"]
either_form = pytest.mark.parametrize("make", [Runner, Runner.with_processor])


@pytest.fixture(scope="module")
def config():
    return make_config()


@pytest.fixture(params=["auto", "cuda-emulated"])
def backend(request, monkeypatch):
    empty = functools.partial(tokendraw.Batch.empty, backend=request.param)
    monkeypatch.setattr(tokendraw.Batch, "empty", empty)


def model(tokens):
    return torch.randn(N_VOCAB, generator=torch.Generator().manual_seed(tokens[-1] % 3)) * 3


def best(tokens, count=1):
    return model(tokens).topk(count).indices.tolist()


def params(extra_args=None, **options):
    made = SamplingParams(extra_args=extra_args, **({"max_tokens": 40, "seed": 7} | options))
    made.update_from_generation_config({}, END)
    return made


def sampler_for(settings, prompt=PROMPT, **host):
    return tokendraw.Sampler(N_VOCAB, settings, dialect="vllm", prompt=prompt, seed=7, **host)


def alone(settings, length, **host):
    sampler = sampler_for(settings, **host)
    while len(sampler.history) < length:
        sampler.sample(model(sampler.history))
    return sampler.history


def drafts_from(runner, texts, chooser, lengths=range(4)):
    """Most of the tokens that are to come."""
    return {
        name: [
            token if chooser.random() < 0.8 else 0
            for token in text[len(runner.tokens[name]) :][: chooser.choice(lengths)]
        ]
        for name, text in texts.items()
    }


@either_form
def test_requests_join_move_and_leave(config, backend, make):
    runner, chooser = make(config, N_VOCAB), random.Random(0)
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


@either_form
@pytest.mark.parametrize("lengths", [range(4), [3]])
def test_speculation_leaves_the_text_alone(config, backend, make, lengths):
    runner, chooser = make(config, N_VOCAB, n_drafts=3), random.Random(0)
    texts = {name: alone(settings, 40) for name, settings in REQUESTS.items()}
    texts["plain"] = alone({"temperature": 0}, 40)
    for name in texts:
        runner.add(name, params(REQUESTS.get(name), temperature=float(name in REQUESTS)), PROMPT)
    runner.step(model, list(texts))
    counts = set()
    for _ in range(7):
        drafts = drafts_from(runner, texts, chooser, lengths)
        for name, result in runner.step(model, chooser.sample(list(texts), 4), drafts).items():
            assert len(result.tokens) + result.n_rejected == len(drafts[name]) + 1
            counts.add(len(result.tokens))
    assert counts == {1, 2, 3, 4}
    for name, text in texts.items():
        assert runner.tokens[name] == text[: len(runner.tokens[name])]


@either_form
def test_a_prompt_in_chunks_and_a_request_that_resumes(config, backend, make):
    runner, text = make(config, N_VOCAB, n_drafts=3), alone(REQUESTS["xtc"], 14)
    runner.add("a", params(REQUESTS["xtc"]), PROMPT, output=text[5:9])
    runner.add("b", params(temperature=0), PROMPT)
    assert runner.step(model, ["a", "b"], seen={"a": 2})["a"].tokens == []
    assert runner.step(model, ["b", "a"], {"b": [4, 5]}, seen={"a": 7})["a"].tokens == []
    for _ in range(5):
        runner.step(model, ["a"])
    assert runner.tokens["a"] == text


GREEDY = {
    "plain": {},
    "penalties": {"repetition_penalty": 1.7, "frequency_penalty": 0.6, "presence_penalty": 0.4},
    "bias": {"logit_bias": {END: 100.0, 5: 6.0}, "min_tokens": 4, "presence_penalty": 1},
    "allowed": {"allowed_token_ids": [4, 9], "frequency_penalty": 2},
    "bad words": {"_bad_words_token_ids": [best([2]), best([2], 2)[1:] + best(best([2], 2))]},
}


def assert_same_scores(ours, stock):
    """Tokens at minus infinity may be any."""
    np.testing.assert_allclose(ours.logprobs, stock.logprobs, atol=2e-5)
    finite = np.isfinite(stock.logprobs)
    assert (ours.logprob_token_ids == stock.logprob_token_ids)[finite].all()
    assert ours.sampled_token_ranks.tolist() == stock.sampled_token_ranks.tolist()
    assert all(len(set(ids[1:])) == len(ids) - 1 for ids in ours.logprob_token_ids)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("n_drafts", [0, 2])
def test_greedy_text_and_logprobs_equal_stocks(config, mode, n_drafts):
    options = {"logprobs_mode": mode, "n_drafts": n_drafts}
    ours, stock = (make(config, N_VOCAB, 5, **options) for make in (Runner, Runner.stock))
    for runner in (ours, stock):
        for name, fields in GREEDY.items():
            runner.add(name, params(temperature=0, logprobs=3, **fields), PROMPT)
    drafts = None
    for _ in range(6):
        given, expected = (each.step(model, list(GREEDY), drafts) for each in (ours, stock))
        assert ours.tokens == stock.tokens
        for name in GREEDY:
            assert_same_scores(given[name].scores, expected[name].scores)
        drafts = {name: best(text) * n_drafts for name, text in ours.tokens.items()}


@either_form
@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("top", [0, 8, -1])
def test_logprobs_are_those_of_the_library(config, backend, make, mode, top):
    settings = {"top_a": 0.2, "dry_multiplier": 1, "dry_sequence_breakers": []}
    runner = make(config, N_VOCAB, logprobs_mode=mode, n_drafts=2)
    runner.add("a", params(settings, temperature=1.5, top_k=5, logprobs=top), PROMPT)
    sampler = sampler_for(settings, temperature=1.5, top_k=5)
    text = alone(settings, 20, temperature=1.5, top_k=5)
    for length in (0, 2, 1):
        draft = text[len(runner.tokens["a"]) :][:length]
        scores = runner.step(model, ["a"], {"a": draft})["a"].scores
        assert len(scores.logprobs) == length + 1
        for ids, logprobs, rank in zip(*scores[:3], strict=True):
            row = model(sampler.history)
            draw = sampler.draw(row, accept=True, processed=True)
            expected = (row if mode == "raw_logprobs" else draw.processed).log_softmax(0).numpy()
            assert (ids[0], rank) == (draw.token, (expected >= expected[draw.token]).sum())
            assert len(set(ids[1:])) == (N_VOCAB if top < 0 else top)
            np.testing.assert_allclose(logprobs, expected[ids], atol=2e-5)
            np.testing.assert_allclose(logprobs[1:], -np.sort(-expected)[: len(ids) - 1], atol=2e-5)


def test_logprobs_of_chosen_tokens(config):
    runner = Runner(config, N_VOCAB)
    runner.add("a", params(REQUESTS["dry"], logprob_token_ids=[7, 9]), PROMPT)
    scores = runner.step(model, ["a"])["a"].scores
    ids = [alone(REQUESTS["dry"], 6)[-1], 7, 9]
    assert scores.logprob_token_ids.tolist() == [ids]
    np.testing.assert_allclose(scores.logprobs[0], model(PROMPT).log_softmax(0)[ids], atol=2e-5)


@pytest.mark.parametrize("cuts", [{"top_k": 6}, {"top_p": 0.97}, {}])
@pytest.mark.parametrize("top", [None, 1])
def test_sampling_masks_are_the_kept_sets(config, backend, cuts, top):
    options = {"logprobs_mode": "processed_logprobs", "return_sampling_mask": True}
    runner = Runner(config, N_VOCAB, n_drafts=2, **options)
    runner.add("a", params(REQUESTS["xtc"], **cuts), PROMPT)
    runner.add("in its prompt", params(top_k=9, logprobs=top), PROMPT)
    sampler, text = sampler_for(REQUESTS["xtc"], **cuts), alone(REQUESTS["xtc"], 20, **cuts)
    for length in (0, 2, 1):
        draft = text[len(runner.tokens["a"]) :][:length]
        results = runner.step(model, ["in its prompt", "a"], {"a": draft}, {"in its prompt": 2})
        draws = (
            sampler.draw(model(sampler.history), accept=True, kept=True) for _ in range(length + 1)
        )
        assert results["a"].masks == [sorted(draw.kept.ids.tolist()) for draw in draws]


@pytest.mark.parametrize("grammars", [["b"], ["a", "b"], ["b", "a"]])
def test_a_grammars_mask_goes_to_the_draw(config, backend, grammars):
    runner, allowed = Runner(config, N_VOCAB), {"a": 40, "b": 77}
    for name in allowed:
        runner.add(name, params(), PROMPT)
    masks = np.zeros((len(grammars), 3, 10), np.int32)  # with rows for drafts, which there are not
    for mask, name in zip(masks, grammars, strict=True):
        mask[0, allowed[name] // 32] = 1 << allowed[name] % 32
    grammar = SimpleNamespace(
        structured_output_request_ids=grammars, grammar_bitmask=masks.reshape(-1, 10)
    )
    head = SimpleNamespace(compute_logits=lambda rows: rows)
    owner = SimpleNamespace(sampler=runner.sampler, model=head, model_state=None)
    batch, rows = runner.batch(["a", "b"]), torch.stack([model(PROMPT)] * 2).to(DEVICE)
    runner.commit(GPUModelRunner.sample(owner, rows, batch, grammar)[0], batch)
    for name, token in allowed.items():
        assert runner.tokens[name][-1] == (token if name in grammars else alone({}, 6)[-1])


def test_the_processor_form_leaves_other_requests_to_vllm(config):
    texts = []
    for make, neighbour in ((Runner.stock, None), (Runner.with_processor, REQUESTS["xtc"])):
        runner = make(config, N_VOCAB, logprobs_mode="processed_logprobs")
        runner.add("theirs", params(top_k=20, logprobs=2, presence_penalty=1), PROMPT)
        runner.add("neighbour", params(neighbour, logprobs=0), PROMPT)
        for _ in range(4):
            results = runner.step(model, ["theirs", "neighbour"])
        texts.append((runner.tokens["theirs"], results["theirs"].scores.logprobs.tolist()))
    assert texts[0] == texts[1]
    assert runner.tokens["neighbour"] == alone(REQUESTS["xtc"], 9)


def test_random_drafts_are_verified_by_vllm(config):
    options = {"n_drafts": 2, "speculation": {"draft_sample_method": "probabilistic"}}
    runners = [make(config, N_VOCAB, **options) for make in (Runner, Runner.stock)]
    for runner in runners:
        runner.add("a", params(temperature=2), PROMPT)
        for _ in range(4):
            runner.step(model, ["a"], {"a": best(runner.tokens["a"])})
    assert runners[0].tokens == runners[1].tokens


class BanTheBest(logits_processor.LogitsProcessor):
    def apply(self, logits, ctx):
        return logits.scatter_(1, logits.argmax(1, keepdim=True), -torch.inf)


@either_form
def test_another_processors_ban_holds(config, make):
    runner = make(config, N_VOCAB, processors=[BanTheBest])
    runner.add("a", params({"top_k": 1}, logit_bias={17: 100}), PROMPT)
    assert runner.step(model, ["a"])["a"].tokens == best(PROMPT)


@either_form
def test_vllms_edits_and_ours_both_apply(config, make):
    first, second, third = best(PROMPT, 3)
    runner = make(config, N_VOCAB)
    settings = {"logit_bias": {first: -100}}
    runner.add("a", params(settings, logit_bias={second: -100}, temperature=0), PROMPT)
    assert runner.step(model, ["a"])["a"].tokens == [third]


def test_vllms_thinking_budget_holds(config, monkeypatch):
    markers = SimpleNamespace(
        reasoning_start_token_ids=[3],
        reasoning_end_token_ids=[8],
        natural_reasoning_end_token_ids=[8],
    )
    monkeypatch.setattr(config, "reasoning_config", markers)
    places = []
    for make, settings in ((Runner.stock, None), (Runner, REQUESTS["xtc"])):
        runner = make(config, N_VOCAB)
        runner.add("a", params(settings, thinking_token_budget=5, logit_bias={8: -100}), PROMPT)
        for _ in range(5):
            runner.step(model, ["a"])
        places.append(runner.tokens["a"].index(8))
    assert places[0] == places[1]


def test_a_trace_is_replayed(config):
    runner = Runner(config, N_VOCAB, enable_trace_replay=True)
    runner.add("a", params(trace_decode_token_ids=[8, 9]), PROMPT)
    runner.add("b", params(), PROMPT)
    for _ in range(2):
        runner.step(model, ["a", "b"])
    assert runner.tokens == {"a": [*PROMPT, 8, 9], "b": alone({}, 7)}


@either_form
def test_vllms_detector_finds_its_watermark(config, make):
    runner, names = make(config, N_VOCAB, watermark=WatermarkConfig(key=11)), "abc"
    settings = {"top_a": 0.001, "no_repeat_ngram_size": 1}
    for name, ours, marked in zip(
        names, (settings, None, settings), (True, True, False), strict=True
    ):
        runner.add(name, params(ours, temperature=2, watermarking=marked), PROMPT)
    for _ in range(30):
        runner.step(model, list(names))
    found = [GumbelWatermarkDetector(11).detect(runner.tokens[name][5:]).p_value for name in names]
    assert max(found[:2]) < 1e-6 and found[2] > 0.01
    assert len(set(runner.tokens["a"][5:])) == 30
    assert runner.tokens["c"] == alone(settings, 35, temperature=2)


def test_server_defaults_yield_to_a_request(config):
    runner = Runner(config, N_VOCAB, switch=json.dumps(REQUESTS["dry"]))
    runner.add("a", params(temperature=0), PROMPT)
    runner.add("b", params({"Dry-Multiplier": 0}, temperature=0), PROMPT)
    for _ in range(9):
        runner.step(model, ["a", "b"])
    assert runner.tokens["a"] == alone(REQUESTS["dry"], 14, temperature=0) != runner.tokens["b"]
    assert runner.tokens["b"] == alone({}, 14, temperature=0)


def test_what_cannot_be_served_is_refused_at_start(config, monkeypatch):
    with mock.patch.dict(os.environ, VLLM_USE_RUST_FRONTEND="1"), pytest.raises(SystemExit):
        Runner(config, N_VOCAB)
    with pytest.raises(ValueError, match="synthetic"):
        Runner(config, N_VOCAB, n_drafts=2, speculation={"rejection_sample_method": "synthetic"})
    monkeypatch.setattr(config.parallel_config, "enable_batch_sharded_sampling", True)
    with pytest.raises(ValueError, match="enable_batch_sharded_sampling"):
        Runner(config, N_VOCAB)


@pytest.mark.parametrize("seed", [None, 0xFFFFFFFF, -5])
def test_ranks_agree(config, seed):
    ranks = [Runner(config, N_VOCAB), Runner(config, N_VOCAB)]
    for runner in ranks:
        np.random.seed(0)  # as each of vLLM's workers does
        for name in "ab":
            runner.add(name, params({"top_a": 0.01}, seed=seed, temperature=2), PROMPT)
        for _ in range(4):
            runner.step(model, ["a", "b"])
    assert ranks[0].tokens == ranks[1].tokens
    assert (ranks[0].tokens["a"] != ranks[0].tokens["b"]) == (seed is None)


@either_form
def test_forms_of_extra_args_and_text_settings(config, make):
    settings = {"bad_words": ["a"], "logit_bias": {64: 100, 65: 50}}  # GPT-2's "a" and "b"
    for extra_args in (
        settings,
        {"tokendraw": settings, "x": 1},
        {"tokendraw": json.dumps(settings)},
    ):
        runner = make(config, N_VOCAB)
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
    # This tokenizer never reads a control token out of text.
    assert vocabulary.text(3) == b"[INST]"
    sampler = tokendraw.Sampler(len(vocabulary), vocabulary=vocabulary, logit_bias={"[INST]": 99})
    assert sampler.sample(torch.zeros(len(vocabulary))) == 3


def nan_after_zero(tokens):
    return model(tokens) * (torch.nan if tokens[-1] == 0 else 1)


@either_form
@pytest.mark.parametrize("drafts", [None, {"bad": [4], "plain": [4, 5]}])
@pytest.mark.parametrize(
    ("settings", "prompt", "reason"),
    [
        ({"logit_bias": {N_VOCAB: 1}}, PROMPT, "logit_bias"),
        ({"seed": 1}, PROMPT, "seed"),
        ({"logit_bias": {1: "-inf"}, "allowed_token_ids": [1]}, PROMPT, "banned"),
        ({"top_a": 0.1}, [0], "NaN"),
    ],
)
def test_a_request_that_cannot_draw_fails_alone(config, make, drafts, settings, prompt, reason):
    runner = make(config, N_VOCAB, n_drafts=2)
    runner.add("bad", params(settings, logprobs=2), prompt)
    runner.add("good", params(REQUESTS["dry"]), PROMPT)
    runner.add("plain", params(), PROMPT)
    results = runner.step(nan_after_zero, ["good", "bad", "plain"], drafts)
    assert reason in results["bad"].error
    assert results["plain"].error is None
    assert runner.tokens["good"] == alone(REQUESTS["dry"], 6)


def test_a_tokenizer_that_raises_fails_one_request(config, monkeypatch):
    runner = Runner(config, N_VOCAB)
    vocabulary = runner.sampler.tokendraw.roster.sequences._vocabulary
    monkeypatch.setattr(vocabulary, "_tokenize", lambda text: {}["a special token"])
    runner.add("a", params({"bad_words": ["<s>"]}), PROMPT)
    assert "a special token" in runner.step(model, ["a"])["a"].error


def test_memory_is_freed_when_a_request_ends(config):
    runner = Runner(config, N_VOCAB)
    sequences = runner.sampler.tokendraw.roster.sequences
    runner.add("a", params(REQUESTS["dry"]), PROMPT)
    assert sequences.bytes_in_use > 0
    runner.remove("a")
    assert sequences.bytes_in_use == 0
    assert not any(slot in sequences.batch for slot in range(len(sequences.batch)))


def test_memory_is_held_while_vllm_measures_it(config, monkeypatch):
    monkeypatch.setenv("TOKENDRAW_VLLM_MIB", "8")
    runner, held = Runner(config, N_VOCAB), []
    sequences = runner.sampler.tokendraw.roster.sequences

    def measure():
        held.append(0 if sequences._reserve is None else sequences._reserve.nbytes)

    owner = mock.Mock(sampler=runner.sampler, vllm_config=config, input_buffers=runner.buffers)
    owner.configure_mock(supports_mm_inputs=False, pooling_runner=None, reset_encoder_cache=measure)
    owner._dummy_run.return_value = (None, torch.stack([model(PROMPT)] * 4).to(DEVICE))
    owner._dummy_sampler_run = functools.partial(GPUModelRunner._dummy_sampler_run, owner)
    owner.model.compute_logits = lambda rows: rows
    owner.model_state.dummy_sampler_run.return_value = False
    GPUModelRunner.profile_run(owner)
    assert held == [10 << 20]


@pytest.mark.parametrize(
    ("extra_args", "cause"),
    [
        ({"xtc_probability": 2}, "xtc_probability"),
        ({"dry_multiplier": 1, "dry_bass": 2}, "dry_base"),
        ({"dry_multipler": 2}, "dry_multiplier"),
        ({"tokendraw": 5}, "mapping"),
        ({"tokendraw": "{"}, "JSON"),
        ({"seed": 1}, "seed"),
    ],
)
def test_bad_requests_are_refused_on_admission(extra_args, cause):
    validate = logits_processor.build_custom_logits_processors_params_validator([PROCESSOR])
    validate(params({"of_another_plug_in": 1}))
    validate(
        params({"dry_multiplier": 1, "dry_sequence_breakers": ["\n"], "kv_transfer_params": {}})
    )
    with pytest.raises(VLLMValidationError, match=cause):
        validate(params(extra_args))
