"""Banned strings, loops, phases and turns, from Python."""

import pickle
import sys

import numpy as np
import pytest

import tokendraw
from tokendraw import Batch, Error, Rewind, Sampler, Status

TEXTS = ["#", "a", " B", " c", "<t>", "</", "t>", "!"]
WORDS = tokendraw.Vocabulary(TEXTS, lambda text: {"<t>": [4], "</t>": [5, 6]}[text], [0])
TAGS = {"thinking_start_tokens": "<t>", "thinking_end_tokens": "</t>"}


def liking(*tokens):
    row = np.zeros(len(TEXTS), np.float32)
    row[list(tokens)] = np.arange(len(tokens), 0, -1)
    return row


def make(**settings):
    return Sampler(len(TEXTS), {"top_k": 1}, vocabulary=WORDS, **settings)


def test_a_caller_that_does_not_rewind_never_gets_the_phrase(backend):
    sampler = make(banned_strings="A b", backend=backend)
    assert [sampler.sample(liking(1, 7)), sampler.sample(liking(2, 3))] == [1, 3]
    assert sampler.n_held == 0


def test_a_rewind_bans_the_token_that_began_the_phrase(backend):
    sampler = make(banned_strings=["A b"], can_rewind=True, backend=backend)
    assert (sampler.sample(liking(1, 7)), sampler.n_held) == (1, 1)
    with pytest.raises(Rewind):
        sampler.draw(liking(2, 3))
    assert sampler.history == [1]
    with pytest.raises(Rewind) as rewind:
        sampler.sample(liking(2, 3))
    assert (rewind.value.take_back, sampler.history) == (1, [])
    assert pickle.loads(pickle.dumps(sampler)).sample(liking(1, 7)) == 7


def test_a_batch_and_a_draft_say_how_far_they_went_back(backend):
    rewinding = make(banned_strings="a b", can_rewind=True)
    batch = Batch([rewinding, make(banned_strings="a b")], backend=backend)
    batch.accept([1, 1])
    draws = batch.draw(np.stack([liking(2, 3)] * 2), accept=True)
    assert draws.statuses.tolist() == [Status.rewind, Status.ok]
    assert (draws.take_back.tolist(), batch[0].history) == ([1, 0], [])

    verdict = rewinding.verify([7, 1], np.stack([liking(7), liking(1), liking(2)]))
    assert (verdict.tokens, verdict.take_back, rewinding.history) == ([7, 1], 1, [7])


def test_letter_case_is_unicodes():
    letters = map(chr, range(sys.maxunicode + 1))
    cased = [each for each in letters if each.casefold() != each]
    phrases = {f"({each.casefold()})" for each in cased[::2]}
    texts = [f"({each})" for each in cased]
    sampler = Sampler(
        len(texts), vocabulary=tokendraw.Vocabulary(texts, list), banned_strings=phrases
    )
    banned = np.isinf(sampler.draw(np.zeros(len(texts)), processed=True).processed)
    assert banned.tolist() == [text.casefold() in phrases for text in texts]


def test_post_thinking_takes_over_after_each_block(backend):
    sampler = make(**TAGS, post_thinking={"logit_bias": {7: 9}}, backend=backend)
    for tokens, is_thinking, best in [([], False, 1), ([4], True, 1), ([5, 6], False, 7)]:
        sampler.accept(tokens)
        assert (sampler.is_thinking, sampler.draw(liking(1)).token) == (is_thinking, best)
    sampler.accept([4])
    assert sampler.draw(liking(1)).token == 1
    sampler.accept([5, 6])
    assert sampler.draw(liking(1)).token == 7


def test_a_new_turn_starts_afresh():
    sampler = make(**TAGS, thinking_budget=2, min_tokens=1, presence_penalty=9, dialect="vllm")
    sampler.accept([4, 1, 1])
    assert sampler.draw(liking(1)).token == 5
    sampler.accept_prompt([7])
    assert (sampler.prompt_size, sampler.is_thinking) == (4, False)
    assert Sampler.restore(sampler.save()).draw(liking(0, 1)).token == 1
    assert sampler.draw(liking(0, 1)).token == 1


def test_a_loop_is_reported_with_its_period():
    sampler = make(repetition_detection={"max_pattern_size": 5, "min_count": 2})
    sampler.accept([1, 2, 1])
    assert sampler.loop_period == 0
    sampler.accept([2])
    assert (sampler.loop_period, sampler.sample(liking(1)), sampler.loop_period) == (2, 0, 2)


def test_settings_that_one_phase_uses_are_not_inactive():
    assert make(**TAGS, dry_base=2, post_thinking={"dry_multiplier": 1}).inactive == {}
    assert "dry_base" in make(**TAGS, post_thinking={"dry_base": 2}).inactive["post_thinking"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"banned_strings": ["a" * 257]}, "256 bytes"),
        ({"banned_strings": list(map(str, range(65537)))}, "65536"),
        ({"banned_strings": [f"{i:0200}" for i in range(6000)]}, "1048576 bytes"),
        ({"banned_strings": [3]}, "a string"),
        ({"repetition_detection": {"max_pattern_size": 5}}, "min_count"),
        ({"repetition_detection": {"max_pattern_size": 1 << 20, "min_count": 2}}, "16384"),
        ({"repetition_detection": {"max_patern_size": 5}}, "max_patern_size"),
        ({"post_thinking": {"top_k": 2}}, "post_thinking: needs thinking_end"),
        ({**TAGS, "post_thinking": {"top_q": 2}}, "post_thinking: unknown setting"),
        ({**TAGS, "post_thinking": {"top_p": 2}}, "post_thinking: top_p"),
        ({**TAGS, "post_thinking": {"seed": 2}}, "whole request"),
        ({**TAGS, "post_thinking": {"max_tokens": 2}}, "no sampling setting"),
        ({**TAGS, "mirostat": 1, "post_thinking": {"mirostat": 2}}, "take over"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, cause):
    with pytest.raises(Error, match=cause):
        make(**settings)
