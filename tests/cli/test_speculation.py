"""generate --draft, with real models."""

import re

import numpy as np
import pytest
from conftest import GPT2, MODELS, assert_refused
from test_generate import DEFAULTS, generate

TARGET = MODELS / "openai-community--gpt2.gguf"


def acceptance(result):
    assert "tokens per second" in result.stderr
    return tuple(
        map(int, re.search(r"(\d+) of (\d+) draft tokens accepted", result.stderr).groups())
    )


def test_shared_noise_gives_the_tokens_that_plain_sampling_gives_on_the_same_logits(cli):
    flags = ("--draft", "distilbert/distilgpt2", "--repeat-penalty", 1.2, "-s", 3, "-n", 12)
    result, history = generate(cli, "-m", TARGET, "-p", "In the end", *flags)
    accepted, drafted = acceptance(result)
    assert 0 < accepted < drafted
    request = {**DEFAULTS, "repeat_penalty": 1.2, "seed": 3}
    logits = np.load(cli.folder / "saved.npy")
    assert len(logits) == len(history["output"]) == 12
    for step, token in enumerate(history["output"]):
        before = {"prompt": history["prompt"], "output": history["output"][:step]}
        assert cli.rows(logits[step], request, history=before)[0]["token"] == token


@pytest.mark.parametrize("mode", ["shared-noise", "block"])
def test_a_model_accepts_its_own_drafts(cli, mode):
    flags = ("--draft", GPT2, "--draft-max", 3, "--verify", mode, "-s", 1, "-n", 8)
    assert acceptance(generate(cli, "-m", GPT2, "-p", "In the end", *flags)[0]) == (6, 6)


def test_a_drafter_shares_a_random_seed(cli):
    # Ten equally likely tokens, which a drafter with noise of its own would seldom match.
    flat = {"allowed_token_ids": list(range(10)), "temperature": 1e9}
    flags = ("--draft", GPT2, "--draft-max", 3, "--request", cli.write("request.json", flat))
    assert acceptance(generate(cli, "-m", GPT2, "-p", "Hi", "-n", 8, *flags)[0]) == (6, 6)


@pytest.mark.parametrize("mode", ["shared-noise", "block"])
def test_lookup_continues_a_repeat_with_the_plain_text(cli, mode):
    plain = ("-m", GPT2, "-p", "red green blue " * 4 + "red", "--temp", 0, "-n", 10)
    result, history = generate(cli, *plain, "--draft", "lookup", "--verify", mode)
    assert acceptance(result) == (8, 8)
    assert history == generate(cli, *plain)[1]


def test_an_end_token_inside_a_draft_ends_the_text(cli):
    flags = ("--draft", GPT2, "-l", "50256+999", "-n", 9)
    result, history = generate(cli, "-m", GPT2, "-p", "Hi", *flags)
    assert (result.stdout, history["output"]) == ("\n", [50256])
    assert len(np.load(cli.folder / "saved.npy")) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--draft", "HuggingFaceTB/SmolLM2-135M-Instruct"], "49152 tokens, and the target 50257"),
        (["--draft", "none.gguf"], "none.gguf"),
        (["--draft", 8], "expected lookup"),
        (["--draft", "lookup", "--draft-max", 0], "--draft-max"),
        (["--verify", "block"], "--draft"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_speculation_is_refused_and_never_turned_off(cli, options, cause):
    assert_refused(cli.run("generate", "-m", GPT2, *options), cause)
