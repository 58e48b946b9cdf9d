import copy
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tokendraw
from tokendraw import Error, RowError, Sampler, Status, Vocabulary

QUARTERS = np.log(np.array([0.1, 0.4, 0.2, 0.3], dtype=np.float32))


def test_import_needs_no_framework():
    code = (
        "import sys, tokendraw; print(*{'torch', 'llama_cpp', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_sample_accepts_and_draw_does_not(rows):
    sampler = Sampler(500, prompt=[1, 2], seed=3)
    token = sampler.draw(rows[0]).token
    assert sampler.history == [1, 2]
    assert sampler.sample(rows[0]) == token
    assert (sampler.history, sampler.prompt_size, sampler.seed) == ([1, 2, token], 2, 3)


def test_frequencies_follow_the_kept_set():
    sampler = Sampler(4, top_p=0.7, seed=1)
    counts = np.bincount([sampler.sample(QUARTERS) for _ in range(7000)], minlength=4)
    assert counts == pytest.approx([0, 4000, 0, 3000], rel=0.05)


def test_details():
    draw = Sampler(4, top_k=2, seed=1).draw(QUARTERS, top=3, kept=True, processed=True)
    assert draw.kept.ids.tolist() == [1, 3]
    assert draw.kept.probabilities == pytest.approx([4 / 7, 3 / 7])
    assert draw.top.ids.tolist() == [1, 3, 2]
    assert draw.top.logprobs == pytest.approx(np.log([0.4, 0.3, 0.2]))
    assert draw.logprob == pytest.approx(QUARTERS[draw.token])
    assert np.isfinite(draw.processed).tolist() == [False, True, False, True]

    short = Sampler(4, top_k=3).draw(QUARTERS, kept=1, logprobs="final", top=9)
    assert (short.kept.ids.tolist(), short.n_kept) == ([1], 3)
    assert short.top.probabilities == pytest.approx([4 / 9, 3 / 9, 2 / 9])


def test_the_request_can_ask_for_probabilities():
    draw = Sampler(4, top_k=2, n_probs=1, post_sampling_probs=True).draw(QUARTERS)
    assert draw.top.probabilities == pytest.approx([4 / 7])
    assert Sampler(4).draw(QUARTERS).logprob is None


def test_attempts_and_streams_draw_afresh(rows):
    sampler = Sampler(500, seed=1)
    assert len({sampler.draw(rows[0], attempt=i).token for i in range(20)}) > 5
    assert len({Sampler(500, seed=1, seed_stream=i).sample(rows[0]) for i in range(20)}) > 5


@pytest.mark.parametrize("copier", [Sampler.clone, copy.copy, copy.deepcopy])
def test_clone_and_roll_back(rows, copier):
    sampler = Sampler(500, mirostat=2, repeat_penalty=1.5, capacity=2)
    sampler.sample(rows[0])
    clone = copier(sampler)
    tokens = [sampler.sample(row) for row in rows]
    assert [clone.sample(row) for row in rows] == tokens
    sampler.roll_back(len(rows))
    assert [sampler.sample(row) for row in rows] == tokens


def test_follow():
    sampler = Sampler(9, prompt=[1, 2])
    for history in ([1, 2, 3, 4], [1, 2, 3, 5, 6], [1, 2]):
        sampler.follow(history)
        assert (sampler.history, sampler.prompt_size) == (history, 2)


def test_keywords_replace_the_request_by_any_alias():
    request = {"repetition_penalty": 100, "temp": 0, "model": "any", "stream": True}
    for form in (request, json.dumps(request)):
        assert Sampler(4, form, prompt=[1]).sample(QUARTERS) == 3
        assert Sampler(4, form, prompt=[1], repeat_penalty=1.01).sample(QUARTERS) == 1


def test_settings_take_numpy_values():
    bias = {np.int64(1): -np.inf, 3: np.float32(-9)}
    sampler = Sampler(4, top_k=np.int32(1), logit_bias=bias, allowed_token_ids=np.arange(1, 4))
    assert sampler.sample(QUARTERS) == 2


def test_text_settings_use_the_vocabulary():
    texts = ["a", "b", "\n", b"c"]
    vocabulary = Vocabulary(texts, lambda text: [texts.index(letter) for letter in text])

    def penalised(**settings):
        sampler = Sampler(4, prompt=[0, 2, 1, 0, 2], dry_multiplier=1, **settings)
        return bool(sampler.draw(np.zeros(4, np.float32), processed=True).processed.any())

    assert penalised()
    assert not penalised(vocabulary=vocabulary)
    assert penalised(vocabulary=vocabulary, dry_sequence_breakers=["c"])


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda: Sampler(4, top_pp=1), Error, "top_pp.*top_p"),
        (lambda: Sampler(4, top_p=2), Error, "top_p"),
        (lambda: Sampler(4, top_p=float("nan")), Error, "top_p"),
        (lambda: Sampler(4, top_p=object()), TypeError, "top_p"),
        (lambda: Sampler(1 << 40), Error, "n_vocab"),
        (lambda: Sampler(4.0), TypeError, "n_vocab.*integer"),
        (lambda: Sampler(4).set_seed(2**64), Error, "seed"),
        (lambda: Sampler(4, vocabulary=["a"]), TypeError, "vocabulary"),
        (lambda: Sampler(0), Error, "n_vocab"),
        (lambda: Sampler(4, "{", top_k=1), Error, "JSON"),
        (lambda: Sampler(4, backend="tpu"), Error, "backend"),
        (lambda: Sampler(4, backend="cuda").sample(QUARTERS), Error, "GPU"),
        (lambda: Sampler(4, prompt=[4]), Error, "outside the vocabulary"),
        (lambda: Sampler(4, prompt=[1 << 32]), Error, "32 bits"),
        (lambda: Sampler(4, prompt=[0.5]), TypeError, "prompt.*integer"),
        (lambda: Sampler(4, prompt="text"), TypeError, "prompt.*integer"),
        (lambda: Sampler(4, prompt=[[0, 1], [2, 3]]), Error, "one row"),
        (lambda: Sampler(4).roll_back(1), Error, "roll_back"),
        (lambda: Sampler(5).sample(QUARTERS), Error, "logits"),
        (lambda: Sampler(5).draw(QUARTERS), Error, "logits"),
        (lambda: Sampler(2).sample(QUARTERS.reshape(2, 2)), Error, "2 rows"),
        (lambda: Sampler(2).draw(QUARTERS.reshape(2, 2)), Error, "2 rows"),
        (lambda: Sampler(4).draw(np.zeros((0, 4), np.float32)), Error, "one row"),
        (lambda: Sampler(4).sample(QUARTERS[None, None]), Error, r"\(1, 1, 4\)"),
        (lambda: Sampler(4).sample(np.arange(4)), TypeError, "float32"),
        (lambda: Sampler(4).sample(None), TypeError, "not an array"),
        (lambda: Sampler(4).sample(QUARTERS, np.ones(4, np.int64)), TypeError, "mask.*int32"),
        (lambda: Sampler(4).sample(QUARTERS, np.ones(0, np.int32)), Error, "mask"),
        (lambda: Sampler(4).draw(QUARTERS, logprobs="both"), Error, "logprobs"),
        (lambda: Sampler(4).draw(QUARTERS, top=-1), Error, "top"),
    ],
)
def test_refusals_name_the_cause(call, kind, cause):
    with pytest.raises(kind, match=cause):
        call()


@pytest.mark.parametrize("method", [Sampler.sample, Sampler.draw])
@pytest.mark.parametrize(
    ("value", "status"), [(np.nan, Status.nan), (-np.inf, Status.no_candidate)]
)
def test_a_bad_row_raises_and_changes_nothing(method, value, status):
    sampler = Sampler(4)
    with pytest.raises(RowError, match=status.name) as raised:
        method(sampler, np.full(4, value, np.float32))
    assert pickle.loads(pickle.dumps(raised.value)).status is status
    assert sampler.history == []


def test_threads_may_share_a_sampler(rows):
    shared, alone = (Sampler(500, seed=1, frequency_penalty=0.1, capacity=1) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.sample(rows[0]), range(2000)))
    assert shared.history == [alone.sample(rows[0]) for _ in range(2000)]


@pytest.mark.parametrize("batched", [False, True])
def test_a_draw_releases_the_gil(batched):
    logits = np.zeros((1, 1 << 20), np.float32)
    sampler = Sampler(logits.size, top_p=0.9)
    sample = tokendraw.Batch([sampler]).sample if batched else sampler.sample
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    # Now the other thread runs only if this one gives way.
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(sample(logits) is not None and ran for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_failed_follow_changes_nothing():
    sampler = Sampler(9, prompt=[1, 2, 3])
    with pytest.raises(Error, match="99"):
        sampler.follow([1, 4, 99])
    assert (sampler.history, sampler.prompt_size) == ([1, 2, 3], 3)


@pytest.mark.parametrize("seed", [None, 1])
def test_a_sliding_window_does_not_loop(seed):
    rng, sampler = np.random.default_rng(0), Sampler(1000, seed=seed)
    text = list(range(64))
    for _ in range(500):
        sampler.follow(text[-64:])
        text.append(sampler.sample(rng.normal(0, 1, 1000)))
    assert len(set(text[64:])) > 340


def test_a_coin_is_fair_across_prompts():
    coin = np.array([0, 0] + [-np.inf] * 998, np.float32)
    heads = sum(Sampler(1000, seed=1, prompt=[7, name, 9]).sample(coin) for name in range(1000))
    assert 440 < heads < 560


@pytest.mark.parametrize("seed", [-2, -(2**63), 2**64 - 1])
def test_set_seed_takes_what_the_setting_takes(seed):
    sampler = Sampler(4)
    sampler.set_seed(seed)
    assert sampler.seed == Sampler(4, seed=seed).seed


@pytest.mark.parametrize("given", [{"Top-K": 3}, '{"topK": 3}', {"extra_body": {"top_k": 3}}])
def test_a_keyword_wins_over_any_spelling(given):
    assert Sampler(4, given, top_k=2).draw(QUARTERS, kept=True).n_kept == 2


def test_what_does_nothing_is_listed():
    body = {"samplers": ["top_k"], "temperature": 0, "max_tokens": 9, "tool_choice": "required"}
    with pytest.raises(Error, match="tool_choice"):
        Sampler(4, body)
    sampler = Sampler(4, body, handled=["tool_choice"])
    assert sampler.inactive == {"temperature": "samplers does not name temperature"}
    assert sorted(sampler.passed_over) == ["max_tokens", "tool_choice"]
