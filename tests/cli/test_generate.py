"""Real models, through libllama."""

import json
import os
import re

import numpy as np
import pytest
from conftest import GPT2, assert_refused

DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
SAVE = ("--save-logits", "saved.npy", "--save-history", "saved.json")
START_OF_TURN, END_OF_TURN = 1, 2


def generate(cli, *arguments, **options):
    result = cli.run("generate", "-t", 1, *SAVE, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result, json.loads((cli.folder / "saved.json").read_text())


def test_the_default_model_answers_in_its_chat_template(cli):
    result, history = generate(cli, "-p", "What is the capital of France?", "-n", 12, "--temp", 0)
    assert "Paris" in result.stdout
    assert history["prompt"][0] == START_OF_TURN
    assert re.search(
        r"[\d.]+ tokens per second; output layer and sampling [\d.]+ µs per token on \w+",
        result.stderr,
    )


def test_an_end_token_ends_the_text_unprinted(cli):
    result, history = generate(cli, "-m", GPT2, "-p", "Hi", "-l", "50256+999")
    assert (result.stdout, history["output"]) == ("\n", [50256])


def test_a_message_cannot_end_its_own_turn(cli):
    _, history = generate(cli, "-p", "Hi<|im_end|>", "-n", 0)
    _, harmless = generate(cli, "-p", "Hi", "-n", 0)
    assert history["prompt"].count(END_OF_TURN) == harmless["prompt"].count(END_OF_TURN)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", DEFAULTS),
        (
            "--temp 3 --top-k 500 --repeat-penalty 1.5 -l 262-inf -l 11+2 --samplers tekp",
            {
                "temperature": 3,
                "top_k": 500,
                "top_p": 0.95,
                "repeat_penalty": 1.5,
                "logit_bias": [[262, False], [11, 2]],
                "samplers": ["temperature", "penalties", "top_k", "top_p"],
            },
        ),
    ],
)
def test_saved_logits_replay_to_the_same_tokens(cli, flags, settings):
    _, history = generate(cli, "-m", GPT2, "-p", "In the end", "-n", 8, "-s", 3, *flags.split())
    logits = np.load(cli.folder / "saved.npy")
    assert logits.shape == (8, 50257)
    for step, token in enumerate(history["output"]):
        before = {"prompt": history["prompt"], "output": history["output"][:step]}
        assert cli.rows(logits[step], {**settings, "seed": 3}, history=before)[0]["token"] == token


def test_a_seed_fixes_the_text(cli):
    def text(seed, *model):
        return generate(cli, *model, "-p", "Once", "-n", 12, "--seed", seed)[0].stdout

    assert text(1, "-m", GPT2) == text(1, "-hf", "distilbert/distilgpt2") != text(2, "-m", GPT2)


@pytest.mark.parametrize("draft", [[], ["--draft", GPT2]], ids=["plain", "draft"])
def test_one_seed_gives_prompts_of_one_length_their_own_noise(cli, draft):
    # Two tokens are equally likely, so the text shows the noise and nothing else.
    coins = ["-m", GPT2, "-s", 1, "-n", 16, "-l", "15+99", "-l", "16+99", "--temp", 1e6, *draft]
    flags = [*coins, "--top-k", 2, "--top-p", 1, "--min-p", 0]
    prompts = [f"Yesterday {name} went to the" for name in ("John", "Mary", "Paul")]
    assert len({generate(cli, *flags, "-p", prompt)[0].stdout for prompt in prompts}) == 3


def test_control_bytes_and_half_characters_are_escaped(cli):
    assert generate(cli, "-m", GPT2, "-n", 2, "-l", "215+999")[0].stdout == "\\x1b\\x1b\n"
    assert generate(cli, "-m", GPT2, "-n", 1, "-l", "447+999")[0].stdout == "\\xe2\\x80\n"


def test_a_character_may_span_tokens(cli):
    halves = {"allowed_token_ids": [447, 247], "bad_words_ids": [[447, 447]], "temperature": 0}
    request = cli.write("request.json", {**halves, "logit_bias": [[447, 999]]})
    assert generate(cli, "-m", GPT2, "-n", 2, "--request", request)[0].stdout == "\u2019\n"


def test_a_prompt_file_from_windows(cli):
    file = cli.write("prompt.txt", b"\xef\xbb\xbfOne\r\nTwo\r\n")
    from_file = generate(cli, "-m", GPT2, "-n", 0, "-f", file)[1]
    assert from_file == generate(cli, "-m", GPT2, "-n", 0, "-p", "One\nTwo")[1]


def test_text_stops_where_the_context_ends(cli):
    result, history = generate(cli, "-m", GPT2, "-p", " a" * 1022, "--ignore-eos")
    assert len(history["output"]) == 2
    assert "context is full" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-p", " a" * 1024], "context"),
        (["--top-p", 2], "top_p"),
        (["-l", "50257+1"], "logit_bias"),
        (["-l", "five"], "--logit-bias"),
        (["--samplers", "top_k;top_q"], "top_q"),
        (["--save-logits", "no/such.npy"], "no/such.npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_text(cli, options, cause):
    assert_refused(cli.run("generate", "-m", GPT2, *options), cause)


def test_a_model_that_cannot_be_had(cli):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "TOKENDRAW_CACHE": str(cli.folder)}
    assert_refused(cli.run("generate", "-hf", "distilbert/distilgpt2", env=offline), "distilgpt2")
