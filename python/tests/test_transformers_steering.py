"""Banned strings, phases and loops in `generate`, beside a plain loop over the same model."""

import contextlib

import pytest
import tiny_models as tiny
import torch
import transformers

import tokendraw
from tokendraw.transformers import install

WORDS = tiny.tokenizer()
# Any word that ends in 1 to 6, and then one that starts with 1 to 4.
PHRASES = [f"{last} W{first}" for last in range(1, 7) for first in range(1, 5)]
LONG = {"max_new_tokens": 24, "min_new_tokens": 24}


def sliding():
    sizes = tiny.LAYERS | tiny.SPECIAL | {"num_key_value_heads": 2, "sliding_window": 4}
    config = transformers.MistralConfig(vocab_size=tiny.N_VOCAB, initializer_range=0.4, **sizes)
    torch.manual_seed(0)
    return tiny.Subject(transformers.MistralForCausalLM(config).eval(), tiny.make("decoder").inputs)


def installed(subject=None, **settings):
    subject = subject or tiny.make("decoder")
    install(subject.model, WORDS, **settings)
    return subject


def plain_loop(model, prompt, length, **settings):
    """It has no cache to rewind."""
    sampler = tokendraw.Sampler(
        tiny.N_VOCAB, vocabulary=WORDS, prompt=prompt, ignore_eos=True, top_k=1, **settings
    )
    while len(sampler.history) < len(prompt) + length:
        with contextlib.suppress(tokendraw.Rewind), torch.no_grad():
            sampler.sample(model(torch.tensor([sampler.history])).logits[0, -1])
    return sampler.history


def holds_a_phrase(tokens):
    return any(phrase.lower() in WORDS.decode(tokens) for phrase in PHRASES)


@pytest.mark.parametrize("make", [lambda: tiny.make("decoder"), sliding])
@pytest.mark.parametrize("extra", [{}, {"n_rows": 1, "prompt_lookup_num_tokens": 3}])
def test_each_row_rewinds_as_it_would_alone(make, extra):
    subject = installed(make(), banned_strings=PHRASES)
    for text in subject.generate(**LONG, **extra).tolist():
        prompt, rule = text[:5], {"banned_strings": PHRASES}
        assert text == plain_loop(subject.model, prompt, 24, **rule, can_rewind=True)
        assert text != plain_loop(subject.model, prompt, 24, **rule)


def test_a_stream_and_the_details_describe_the_final_text():
    class Streamer(list):
        put = list.append

        def end(self):
            self.append(None)

    subject, streamer = installed(banned_strings=PHRASES, top_k=5, seed=1), Streamer()
    options = {"streamer": streamer, "output_kept": True, "output_hidden_states": True}
    output = subject.generate(**LONG, **tiny.DETAILED, **options)
    tokens = output.sequences[:, 5:]
    assert not any(map(holds_a_phrase, tokens))
    assert streamer[-1] is None
    assert torch.equal(torch.stack(streamer[1:-1], 1), tokens)

    with torch.no_grad():
        logits = subject.model(output.sequences, attention_mask=torch.ones(2, 29)).logits[:, 4:-1]
    torch.testing.assert_close(torch.stack(output.logits, 1), logits, atol=1e-4, rtol=0)
    assert [states[0].shape[1] for states in output.hidden_states] == [5] + [1] * 23
    chosen = torch.stack(output.scores, 1).log_softmax(-1).gather(2, tokens[..., None])[..., 0]
    assert chosen.isfinite().all()
    torch.testing.assert_close(torch.tensor(output.kept.logprobs_of(tokens)), chosen)


def test_a_row_that_has_finished_stays_so():
    subject = installed(banned_strings=PHRASES)
    options = {"max_new_tokens": 24, "eos_token_id": int(subject.generate(**LONG)[0, 9])}
    lengths = set()
    for text in subject.generate(**options):
        alone = subject.model.generate(text[None, :5], **options)[0]
        assert torch.equal(text[: len(alone)], alone)
        assert (text[len(alone) :] == tiny.PAD).all()
        lengths.add(len(alone))
    assert len(lengths) == 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [("decoder", {"num_beams": 3}), ("decoder", {"use_cache": False}), ("bart", {}), ("llava", {})],
)
def test_a_loop_that_cannot_rewind_keeps_the_promise(kind, options):
    def outputs(subject):
        return subject.generate(**LONG, **options)[:, -23:]

    assert any(map(holds_a_phrase, outputs(tiny.make(kind))))
    assert not any(map(holds_a_phrase, outputs(installed(tiny.make(kind), banned_strings=PHRASES))))


def test_a_greedy_call_samples_after_its_thinking():
    tags = {"thinking_end_tokens": [9], "thinking_budget": 3}
    subject = installed(**tags, post_thinking={"temperature": 5})
    first, second = (subject.generate(**LONG, do_sample=False, seed=seed) for seed in (1, 2))
    assert torch.equal(first[:, :8], tiny.make("decoder").generate(**LONG)[:, :8])
    assert (first[:, 8] == 9).all()
    assert not torch.equal(first[:, 9:], second[:, 9:])


def test_a_loop_ends_the_text():
    loops = {"max_pattern_size": 4, "min_count": 3}
    subject = installed(repetition_detection=loops, logit_bias={7: 50})
    assert subject.generate(max_new_tokens=24)[0, 5:].tolist() == [7, 7, 7, tiny.END]


def test_only_the_calls_own_end_tokens_end_a_text():
    """The tokenizer's end token is one more word to a call that stops at another."""
    options = {"max_new_tokens": 8, "eos_token_id": 9}
    loops = {"max_pattern_size": 4, "min_count": 3}
    looping = installed(repetition_detection=loops, logit_bias={7: 50, tiny.END: 25})
    assert looping.generate(**options)[0, 5:].tolist() == [7, 7, 7, 9]
    held = installed(logit_bias={tiny.END: 50, 9: 99})
    assert held.generate(min_new_tokens=2, **options)[0, 5:].tolist() == [tiny.END, tiny.END, 9]
