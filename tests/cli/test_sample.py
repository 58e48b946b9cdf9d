import json
from collections import Counter

import numpy as np
import pytest
from conftest import GPT2, assert_refused, random_logits

GPT2_TOKENS = 50257
ESCAPE, LINE_FEED, HALF_A_CHARACTER, COMMA = 215, 198, 447, 11


def only(token, width=GPT2_TOKENS):
    return np.where(np.arange(width) == token, 0, -np.inf).astype(np.float32)


def test_a_bad_row_fails_alone(cli):
    result = cli.on("sample", [[0, 9], [np.nan, 0], [9, 0]], {"top_k": 1}, "--json")
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        '{"row": 0, "status": "ok", "token": 1}',
        '{"row": 1, "status": "nan", "token": null}',
        '{"row": 2, "status": "ok", "token": 0}',
    ]


def test_rows_share_a_random_seed_that_is_printed(cli):
    logits = np.zeros((9, 5000), np.float32)
    seed_line, *lines = cli.on("sample", logits, {}).stdout.splitlines()
    [token] = {int(line.split()[-1]) for line in lines}
    assert cli.rows(logits[0], {"seed": int(seed_line.split()[1])})[0]["token"] == token


@pytest.mark.parametrize(
    "options", [("--threads", 3), ("--simd", "portable"), ("--backend", "CUDA-emulated")]
)
def test_every_route_gives_one_answer(cli, options):
    inputs = (random_logits(13, 700), {"top_p": 0.9, "seed": 5}, "--kept", "--draws", 3)
    assert cli.rows(*inputs, *options) == cli.rows(*inputs)


def test_draws_count_consecutive_seeds(cli):
    logits = [0, 0.5, 0, -0.5]
    tokens = [cli.rows(logits, {"seed": seed})[0]["token"] for seed in range(40, 51)]
    [row] = cli.rows(logits, {"seed": 40}, "--draws", 11)
    assert row["token"] == tokens[0]
    assert row["counts"] == sorted(map(list, Counter(tokens).items()))


def test_kept_lists_improbable_tokens_with_round_trip_digits(cli):
    [row] = cli.rows([-500, 0.1, 0.7], {}, "--kept")
    assert [token for token, _ in row["kept"]] == [2, 1, 0]
    assert all(float(np.float32(probability)) == probability for _, probability in row["kept"])


def test_padding_is_not_read(cli):
    [row] = cli.rows([0, 0, 99, np.nan], {}, "--n-vocab", 2, "--kept")
    assert row["kept"] == [[0, 0.5], [1, 0.5]]


@pytest.mark.parametrize(("final", "expected"), [(False, [0.5, 0.3]), (True, [0.625, 0.375])])
def test_log_probabilities(cli, final, expected):
    request = {"top_k": 2, "n_probs": 2, "post_sampling_probs": final}
    [row] = cli.rows(np.log([0.2, 0.5, 0.3]), request)
    top = dict(row["top_logprobs"])
    assert top == pytest.approx({1: np.log(expected[0]), 2: np.log(expected[1])}, abs=1e-6)
    assert row["logprob"] == top[row["token"]]


def test_token_texts_stay_text(cli):
    logits = np.stack([only(ESCAPE), only(LINE_FEED), only(HALF_A_CHARACTER)])
    assert [row["text"] for row in cli.rows(logits, {}, "-m", GPT2)] == ["\x1b", "\n", "\ufffd"]
    lines = cli.on("sample", logits, {}, "-m", GPT2).stdout.splitlines()[1:]
    assert [line.split()[-1] for line in lines] == [r'"\x1b"', r'"\n"', r'"\xe2\x80"']


def test_a_model_reads_a_control_token_in_a_setting(cli):
    request = {"allowed_token_ids": ["<|endoftext|>"]}
    [row] = cli.rows(np.maximum(only(COMMA), only(50256)), request, "--kept", "-m", GPT2)
    assert row["kept"] == [[50256, 1]]


def test_a_model_resolves_string_breakers(cli):
    def probability_of_a_comma(breakers):
        request = {"dry_multiplier": 5, "dry_sequence_breakers": breakers}
        logits = np.maximum(only(COMMA), only(0))
        history = {"output": [30, 31, COMMA, 30, 31]}
        return dict(cli.rows(logits, request, "--kept", "-m", GPT2, history=history)[0]["kept"])[
            COMMA
        ]

    assert probability_of_a_comma([","]) == 0.5
    assert probability_of_a_comma([";"]) == pytest.approx(1 / (1 + np.exp(5)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--n-vocab", 3], "--n-vocab"),
        (["--n-vocab", 0], "--n-vocab"),
        (["--threads", 0], "--threads"),
        (["--draws", -1], "--draws"),
        (["--simd", "mmx"], "mmx"),
        (["--backend", "tpu"], "tpu"),
        (["--history", "a\nb"], r"a\nb"),
        (["--kpet"], "--kpet"),
    ],
)
def test_a_bad_option_is_named(cli, options, cause):
    assert_refused(cli.on("sample", [0, 1], {}, *options), cause)


def test_a_command_is_needed(cli):
    assert_refused(cli.run(), "command")
    assert_refused(cli.run("smaple"), "smaple")
    assert "--request" in cli.run("sample", "-h").stdout


def test_a_request_may_come_from_a_pipe(cli):
    logits = cli.write("logits.npy", [0, 1])
    result = cli.run("sample", logits, "--request", "-", "--json", input='{"top_k": 1}')
    assert json.loads(result.stdout)["token"] == 1
