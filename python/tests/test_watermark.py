"""The watermark, and its detector."""

import copy
import math
import pickle

import numpy as np
import pytest

from tokendraw import Batch, Error, Sampler, Vocabulary, detect

N_VOCAB = 300
KEY = 8_675_309_024_601
BACKENDS = ["cpu", "cuda-emulated"]


def model(history, n_vocab=N_VOCAB, spread=1.5):
    """Logits that depend on the last two tokens."""
    rng = np.random.default_rng([7, *history[-2:]])
    return (rng.normal(size=n_vocab) * spread).astype(np.float32)


def write(sampler, count, **options):
    history = sampler.history
    for _ in range(count):
        history.append(sampler.sample(model(history, sampler.n_vocab, **options)))
    return history[-count:]


def fits(counts, probabilities):
    """Pearson's test, at about one in a million."""
    assert counts[probabilities == 0].sum() == 0
    expected = counts.sum() * probabilities[probabilities > 0]
    statistic = ((counts[probabilities > 0] - expected) ** 2 / expected).sum()
    return statistic < len(expected) + 7 * math.sqrt(len(expected)) + 15


@pytest.mark.parametrize("settings", [{}, {"top_k": 40}, {"top_p": 0.9}, {"mirostat": 2}])
def test_only_the_key_finds_the_mark(settings):
    marked = write(Sampler(N_VOCAB, watermark_key=KEY, seed=1, **settings), 100)
    plain = write(Sampler(N_VOCAB, seed=1, **settings), 100)
    assert detect(marked, watermark_key=KEY).p_value < 1e-20
    assert detect(marked[50:], watermark_key=KEY).p_value < 1e-9
    assert detect(marked, watermark_key=KEY + 1).p_value > 1e-3
    assert detect(plain, watermark_key=KEY).p_value > 1e-3


def test_marked_text_of_this_release_stays_detectable():
    text = [185, 203, 215, 121, 37, 35, 263, 50, 105, 2, 201, 71, 215, 299, 87, 79]
    assert detect(text, watermark_key="a secret").log10_p_value == pytest.approx(-14.20, abs=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top_k": 5, "temperature": 0.7},
        {"top_p": 0.8, "repeat_penalty": 1.5},
        {"typical_p": 0.7, "smoothing_factor": 0.3},
        {"xtc_probability": 1, "xtc_threshold": 0.15, "skew": 0.5},
        {"mirostat": 2, "mirostat_tau": 2},
        {"adaptive_target": 0.2},
    ],
)
def test_over_keys_the_distribution_is_unchanged(settings):
    # The tokens lie in three of the noise's groups.
    row = np.full(130, -np.inf, np.float32)
    row[::13] = model([], 10, spread=1)
    kept = Sampler(130, settings, prompt=[0, 13]).draw(row, kept=True).kept
    probabilities = np.zeros(130)
    probabilities[kept.ids] = kept.probabilities
    tokens = [
        Sampler(130, settings, prompt=[0, 13], seed=1, watermark_key=key).sample(row)
        for key in range(1500)
    ]
    assert fits(np.bincount(tokens, minlength=130), probabilities)


def test_over_keys_a_text_whose_contexts_repeat_is_unchanged():
    row = np.log(np.array([0.85, 0.15], np.float32))
    counts = np.zeros(11)
    for key in range(2000):
        sampler = Sampler(2, prompt=[0] * 4, seed=key, watermark_key=key)
        counts[sum(sampler.sample(row) for _ in range(10))] += 1
    binomial = np.array([math.comb(10, k) * 0.15**k * 0.85 ** (10 - k) for k in range(11)])
    assert fits(
        np.append(counts[:5], counts[5:].sum()), np.append(binomial[:5], binomial[5:].sum())
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_context_is_marked_only_when_it_is_new(backend):
    """Through roll-backs, growth and restoring, and against a plain search of the history."""
    rng = np.random.default_rng(3)
    row = np.zeros(N_VOCAB, np.float32)
    batch = Batch([Sampler(N_VOCAB, seed=5, watermark_key=KEY, capacity=2)], backend=backend)
    history, seen = [], set()
    for step in range(150):
        contexts = [history[max(end - 4, 0) : end] for end in range(len(history) + 1)]
        is_new = contexts[-1] not in contexts[:-1]
        seen.add(is_new)
        marked = Sampler(N_VOCAB, seed=step, watermark_key=KEY, prompt=contexts[-1])
        expected = marked if is_new else Sampler(N_VOCAB, seed=5, prompt=history)
        assert batch.draw(row).tokens[0] == expected.sample(row)
        if rng.random() < 0.15:
            count = min(int(rng.integers(1, 8)), len(history))
            batch.roll_back(0, count)
            del history[len(history) - count :]
        else:
            history.append(int(rng.integers(2)))
            batch.accept(history[-1:])
        if step % 40 == 39:
            batch = pickle.loads(pickle.dumps(batch))
    assert seen == {True, False}


@pytest.mark.parametrize("settings", [{"top_k": 20}, {"top_p": 0.9}, {"dry_multiplier": 1}])
def test_back_ends_and_copies_write_the_same_text(settings):
    first = Sampler(6, settings, watermark_key=KEY, seed=2)
    write(first, 20)
    others = [copy.deepcopy(first), Sampler.restore(first.save(), backend="cuda-emulated")]
    text = write(first, 40)
    assert [write(other, 40) for other in others] == [text, text]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("verification", ["shared-noise", "block"])
def test_speculation_leaves_the_marked_text_as_it_is(backend, verification):
    settings = {"watermark_key": KEY, "seed": 4, "top_k": 4}
    expected = write(Sampler(6, settings), 40)
    target, drafter = Sampler(6, settings, backend=backend), Sampler(6, settings)
    n_rounds = 0
    while len(history := target.history) < 40:
        drafter.follow(history)
        sets = []
        for i in range(3):
            row = model(drafter.history, 6, spread=1)
            sets.append(
                drafter.propose(row, i).sets
            ) if verification == "block" else drafter.sample(row)
        text = drafter.history
        rows = np.stack([model(text[: len(history) + i], 6) for i in range(4)])
        target.verify(text[-3:], rows, sets=sets or None)
        n_rounds += 1
    assert target.history[:40] == expected
    assert n_rounds < 25


def test_a_history_that_outgrows_its_memory_on_a_device_remembers_its_contexts():
    sampler = Sampler(9, seed=1, watermark_key=KEY, capacity=0)
    host, device = (Batch([sampler], backend=backend) for backend in BACKENDS)
    row = np.zeros(9, np.float32)
    for step, token in enumerate(np.random.default_rng(0).integers(9, size=3000)):
        if step % 50 == 0:
            assert device.draw(row).tokens[0] == host.draw(row).tokens[0]
        host.accept(token)
        device.accept(token)


def test_a_delay_lets_seeds_give_different_texts():
    def text(seed, **settings):
        return write(Sampler(N_VOCAB, prompt=[1, 2], seed=seed, **settings), 60)

    assert text(1, watermark_key=KEY) == text(2, watermark_key=KEY)
    one, other = (text(seed, watermark_key=KEY, watermark_delay=4) for seed in (1, 2))
    assert one[:4] == text(1)[:4] != other[:4]
    assert detect(one, watermark_key=KEY).p_value < 1e-20


def test_p_values_are_uniform_on_text_that_repeats_itself():
    text = np.tile(np.random.default_rng(0).integers(50, size=25), 40)
    found = [detect(text, watermark_key=key) for key in range(2000)]
    assert {each.n_scored for each in found} == {25}
    counts, _ = np.histogram([each.p_value for each in found], [0, 0.01, 0.1, 0.5, 0.9, 1])
    assert fits(counts, np.array([0.01, 0.09, 0.4, 0.4, 0.1]))


def test_the_p_value_is_the_gamma_tail():
    import torch

    found = detect(write(Sampler(N_VOCAB, watermark_key=KEY), 60), watermark_key=KEY)
    tail = torch.special.gammaincc(*torch.tensor([found.n_scored, found.score], dtype=float))
    assert found.p_value == pytest.approx(float(tail), rel=1e-6, abs=0)
    long = detect(write(Sampler(N_VOCAB, watermark_key=KEY), 1000), watermark_key=KEY)
    assert long.p_value == 0
    assert -1e4 < long.log10_p_value < -330
    assert detect([1, 2, 3, 4], watermark_key=KEY) == detect([], watermark_key=KEY) == (1, 0, 0, 0)


def test_text_is_split_by_the_vocabulary():
    vocabulary = Vocabulary(map(chr, range(128)), lambda text: text.encode())
    tokens = write(Sampler(128, watermark_key="-5"), 50)
    found = detect(bytes(tokens).decode(), watermark_key=2**64 - 5, vocabulary=vocabulary)
    assert found == detect(tokens, watermark_key=-5)
    assert found.p_value < 1e-9
    with pytest.raises(Error, match="vocabulary"):
        detect("text", watermark_key=1)
    with pytest.raises(Error, match="none is given"):
        detect(tokens, watermark_key=None)


def test_a_greedy_request_says_that_it_cannot_mark():
    assert "greedy" in Sampler(9, watermark_key=1, temperature=0).inactive["watermark_key"]
    assert Sampler(9, watermark_key=1).inactive == {}


@pytest.mark.parametrize(
    "request_",
    [
        {"watermark_key": 31337.5},
        {"watermark_key": [31337]},
        {"watermark_key": 31337 * 10**30},
        {"watermark_key": 31337, "Watermark-Key": 313370},
        {"watermark_kee": 31337},
        {"watermark_key": 31337, "top_k": "x"},
        {"extra_body": '{"watermark_key": 31337}'},
        '[{"watermark_key": 31337}]',
        '{"watermark_key": 31337x}',
        "watermark_key=31337",
        "watermark_key: [31337",
    ],
)
def test_no_error_shows_the_key(request_):
    with pytest.raises(Error) as caught:
        Sampler(9, request_)
    assert "1337" not in str(caught.value)


def test_repr_hides_the_key():
    assert repr(Sampler(9, watermark_key=KEY)) == "<Sampler(9, watermark_key=...), history of 0>"
