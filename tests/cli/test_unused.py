"""Whatever a user gives is applied, refused or listed."""

import json
import re

import pytest
from conftest import GPT2, assert_refused, warnings_of
from test_generate import generate

LOGITS = [0, 1, 2, 3]
UNLISTED = {"samplers": ["top_k"], "temperature": 0, "dry_multiplier": 0.8}
UNLISTED_REPORT = [
    {"setting": "dry_multiplier", "reason": "samplers does not name dry"},
    {"setting": "temperature", "reason": "samplers does not name temperature"},
]


def listed(result):
    assert result.returncode == 0, result.stderr
    return sorted(re.findall(r"^tokendraw: (\S+) does nothing: .+$", result.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    "command",
    [
        ["sample", "logits.npy"],
        ["explain", "logits.npy"],
        ["bench", "logits.npy", "--seconds", 0],
        ["plan", "--n-vocab", 4],
    ],
    ids=lambda command: command[0],
)
def test_a_setting_that_is_off_is_said_once_and_reported(cli, command):
    cli.write("logits.npy", [LOGITS, LOGITS])
    arguments = [*command, "--request", cli.write("request.json", UNLISTED)]
    reports = [json.loads(line) for line in cli.run(*arguments, "--json").stdout.splitlines()]
    assert reports[0]["inactive"] == reports[-1]["inactive"] == UNLISTED_REPORT
    assert cli.run(*arguments).stderr == warnings_of(reports[0])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", []),
        ("--temp 0", []),
        ("--mirostat 2", []),
        ("--samplers dry", []),
        ("--min-keep 2", []),
        ("--samplers top_p --top-k 40 --temperature 0.8", ["temperature", "top_k"]),
        ("--dry-base 2 --mirostat-ent 3", ["dry_base", "mirostat_tau"]),
        ("--adaptive-target 0", ["adaptive_target"]),
        ("--no-chat --threads 2", ["--no-chat", "--threads"]),
        ("--backend cuda-emulated --simd portable", ["--simd"]),
    ],
)
def test_flags_are_listed_and_the_commands_own_defaults_are_not(cli, flags, expected):
    assert listed(cli.run("explain", cli.write("logits.npy", LOGITS), *flags.split())) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--set-size 9 --draft 4 --verify block", []),
        ("--set-size 9 --draft 4", ["--set-size"]),
        ("--verify block --simd portable", ["--simd", "--verify"]),
        ("--backend cuda --threads 2", ["--threads"]),
    ],
)
def test_options_that_do_not_change_a_plan(cli, flags, expected):
    assert listed(cli.run("plan", "--n-vocab", 100, *flags.split())) == expected


def test_generate_lists_the_fields_that_it_does_not_read(cli):
    others = {"max_tokens": 1, "prompt": "A", "messages": [{}], "user": "A", "n_probs": 2}
    request = cli.write("request.json", {**UNLISTED, **others})
    result, _ = generate(cli, "-m", GPT2, "-n", 2, "--request", request)
    assert listed(result) == sorted([*others, "dry_multiplier", "temperature"])
    assert listed(generate(cli, "-m", GPT2, "-n", 1, "--samplers", "dry")[0]) == []


def test_only_sample_reports_log_probabilities(cli):
    assert listed(cli.on("sample", LOGITS, {"logprobs": True})) == []
    assert listed(cli.on("explain", LOGITS, {"logprobs": True})) == ["n_probs"]


def test_generate_stops_at_a_stop_token_of_the_request(cli):
    request = cli.write("request.json", {"stop_token_ids": [13], "logit_bias": [[13, 999]]})
    result, history = generate(cli, "-m", GPT2, "-n", 5, "--request", request)
    assert (result.stdout, history["output"]) == ("\n", [13])


@pytest.mark.parametrize(
    "file", [{"TEMP": 0}, {"extra_body": {"Temperature": 0}}, {"do_sample": False, "temp": 3}]
)
def test_a_flag_replaces_a_setting_under_any_name(cli, file):
    [row] = cli.rows(LOGITS, file, "--temp", 2, command="explain")
    assert [row] == [
        {**cli.rows(LOGITS, {"temperature": 2}, command="explain")[0], "token": row["token"]}
    ]


def test_a_negative_seed_is_that_of_a_request(cli):
    flag = cli.on("explain", [0] * 5000, {}, "--seed", -2)
    assert flag.stdout == cli.on("explain", [0] * 5000, {"seed": -2}).stdout
    assert f"seed {2**64 - 2}\n" in flag.stdout


def test_standard_input_holds_only_one_file(cli):
    result = cli.run("generate", "-m", GPT2, "--request", "-", "-f", "-", input="{}")
    assert_refused(result, "standard input")
