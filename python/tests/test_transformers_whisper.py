"""Whisper chooses its own temperature, and reads the scores to judge a transcript."""

import copy

import numpy as np
import pytest
import tiny_models as tiny
import torch
import transformers
from tiny_models import DETAILED

from tokendraw.transformers import install, uninstall

NAME = "openai/whisper-tiny"


@pytest.fixture
def subject():
    return tiny.make("whisper")


def temperature_of(output):
    kept = output.scores[0].isfinite()
    return float((output.logits[0][kept] / output.scores[0][kept]).median())


@pytest.mark.parametrize(
    ("installed", "called", "expected"),
    [
        ({}, {"temperature": 1.5}, 1.5),
        ({"temperature": 1.5}, {}, 1.5),
        ({"temperature": 1.5}, {"temperature": 0.5}, 0.5),
        ({}, {"temp": 2}, 2),
        ({"min_p": 0.001}, {}, 1),
        # No transcript is likely enough, so it falls back to the last temperature.
        ({}, {"temperature": (0.0, 0.4), "logprob_threshold": 0.0}, 0.4),
        ({"temperature": 3}, {"temperature": (0.0, 0.4), "logprob_threshold": 0.0}, 0.4),
    ],
)
def test_it_samples_at_the_temperature(subject, installed, called, expected):
    install(subject.model, **installed)
    torch.manual_seed(0)
    outputs = [subject.generate(1, **called, **DETAILED) for _ in range(4)]
    assert temperature_of(outputs[0]) == pytest.approx(expected, rel=1e-4)
    assert len({str(output.sequences) for output in outputs}) > 1


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": (0.0, 0.4)},
        {"do_sample": True},
        {"top_k": 5},
        {"temperature": 0.0, "no_speech_threshold": 0.6, "logprob_threshold": -1.0},
        {"temperature": 0.0, "no_speech_threshold": 0.0, "logprob_threshold": 0.0},
        {"temperature": (0.0, 0.4), "logprob_threshold": 0.0, "top_k": 1},
    ],
    ids=str,
)
def test_it_decides_as_stock_does(subject, options):
    expected = subject.generate(**options)
    install(subject.model)
    assert torch.equal(subject.generate(**options), expected)


def test_it_judges_a_sampled_transcript_by_the_true_scores(subject):
    """By rows that hold only the drawn token, the first attempt would look certain, and pass."""
    install(subject.model)
    output = subject.generate(1, temperature=(2.0, 0.5), logprob_threshold=-0.01, **DETAILED)
    assert temperature_of(output) == pytest.approx(0.5, rel=1e-4)


def test_long_sounds(subject):
    sound = torch.cat([subject.inputs["input_features"]] * 3, dim=2)
    subject.model.generation_config.update(suppress_tokens=[tiny.PAD])
    options = {"input_features": sound, "attention_mask": torch.ones(2, 48), "time_precision": 0.02}
    options |= {"return_timestamps": True, "condition_on_prev_tokens": False}
    expected = subject.generate(repetition_penalty=2.0, **options)
    install(subject.model, repeat_penalty=2)
    assert torch.equal(subject.generate(**options), expected)


def test_the_speech_pipeline_searches_with_our_edits():
    torch.set_num_threads(1)
    pipe = transformers.pipeline("automatic-speech-recognition", NAME)
    sound = np.sin(np.arange(16_000, dtype=np.float32) / 6)

    def transcribe(**options):
        options |= {"max_new_tokens": 4, "language": "en"}
        return pipe(copy.copy(sound), generate_kwargs=options)["text"]

    stock = transcribe()
    first = pipe.tokenizer.encode(stock, add_special_tokens=False)[0]
    banned = transcribe(bad_words_ids=[[first]])
    assert banned != stock
    install(pipe.model)
    assert transcribe() == stock
    install(pipe.model, logit_bias={first: False})
    assert transcribe() == banned
    uninstall(pipe.model)
