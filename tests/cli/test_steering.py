"""Banned strings, loops and phases in the commands, with a real model."""

import json

import numpy as np
from conftest import GPT2
from test_generate import generate

DOG = ("-m", GPT2, "-p", "My dog is", "--temp", 0)


def test_a_phrase_is_taken_back_with_and_without_drafts(cli):
    assert " a very good dog" in generate(cli, *DOG, "-n", 6)[0].stdout
    bans = ("-n", 24, "--banned-strings", "VERY good dog", "--banned-strings", "he is")
    result, history = generate(cli, *DOG, *bans)
    assert result.stdout.startswith(" a ")
    assert not result.stdout.startswith(" a very")
    assert "he is" not in result.stdout.lower()
    assert "Rewinds for banned strings" in result.stderr
    assert len(np.load(cli.folder / "saved.npy")) == len(history["output"]) == 24
    for drafter in (GPT2, "lookup"):
        assert generate(cli, *DOG, *bans, "--draft", drafter)[0].stdout == result.stdout


def test_a_loop_ends_the_text(cli):
    loops = json.dumps({"max_pattern_size": 20, "min_count": 2})
    result, history = generate(cli, *DOG, "-n", 60, "--repetition-detection", loops)
    assert "a loop with a period of 7" in result.stderr
    assert len(history["output"]) == 15


def test_the_answer_has_its_own_settings(cli):
    thinking = (
        "--thinking-budget",
        2,
        "--thinking-end-tags",
        "</think>",
        "--thinking-message",
        "!",
    )
    answer = ("--post-thinking", json.dumps({"allowed_token_ids": [" yes"]}))
    assert (
        generate(cli, *DOG, "-n", 8, *thinking, *answer)[0].stdout == " a very!</think> yes yes\n"
    )


def test_explain_shows_the_phase_the_loop_and_the_bans(cli):
    request = {
        "thinking_end_tags": "</think>",
        "post_thinking": {"banned_strings": "dog dog dog d"},
        "repetition_detection": {"max_pattern_size": 4, "min_count": 3, "action": "report"},
    }
    dog = 3290
    history = {"prompt": [0], "output": [3556, 14925, 29, dog, dog, dog]}
    [row] = cli.rows(np.zeros(50257), request, "-m", GPT2, command="explain", history=history)
    assert (row["phase"], row["loop_period"]) == ("post_thinking", 1)
    assert row["stages"][1]["stage"] == "banned_strings"
    assert row["stages"][1]["n_removed"] > 1000
