import json

import pytest
from conftest import GPT2, assert_refused

WIDE = ("--n-vocab", 262144)


def plan(cli, *options):
    result = cli.run("plan", "--json", *options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_a_draft_needs_one_output_whatever_the_batch_and_length(cli):
    small = plan(cli, *WIDE, "--sequences", 1, "--role", "draft", "--batch", 1024)
    large = plan(cli, *WIDE, "--sequences", 1, "--role", "draft", "--batch", 8192, "--draft", 16)
    assert small["outputs"] == large["outputs"] == 1
    assert small["total_bytes"] == large["total_bytes"] < 4 << 20
    assert small["batch_sized_bytes"] == 2 << 30


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_parts_of_a_target_add_up(cli, backend):
    options = ("--sequences", 3, "--draft", 8, "--verify", "block", "--backend", backend)
    found = plan(cli, *WIDE, "--role", "target", *options)
    place = "host_bytes" if backend == "cpu" else "device_bytes"
    assert found["outputs"] == 27
    assert found["parts"]["draft_sets"][place] == 3 * 8 * 256 * 16
    assert sum(sum(part.values()) for part in found["parts"].values()) == found["total_bytes"]


def test_each_option_counts(cli):
    request = cli.write("request.json", {"dry_multiplier": 0.8})
    least = plan(cli, *WIDE)["total_bytes"]
    for more in ("--context", 8192), ("--threads", 2), ("--sequences", 2), ("--request", request):
        assert plan(cli, *WIDE, *more)["total_bytes"] > least


def test_a_model_gives_the_vocabulary(cli):
    assert plan(cli, "-m", GPT2) == plan(cli, "--n-vocab", 50257)


def test_a_budget(cli):
    most = plan(cli, *WIDE, "--budget", "8MiB")["most_sequences"]
    assert plan(cli, *WIDE, "--sequences", most)["total_bytes"] <= 8 << 20
    needed = plan(cli, *WIDE, "--sequences", most + 1)["total_bytes"]
    result = cli.run("plan", *WIDE, "--sequences", most + 1, "--budget", "8m")
    assert_refused(
        result, f"{needed} bytes, and the budget is {8 << 20}; sequences that fit: {most}"
    )


def test_the_text_has_the_same_figures(cli):
    options = (*WIDE, "--budget", "0.5 GB")
    found = plan(cli, *options)
    lines = [line.split() for line in cli.run("plan", *options).stdout.splitlines() if line]
    for name in "total_bytes", "batch_sized_bytes", "most_sequences":
        assert [name, str(found[name])] in [line[:2] for line in lines]
    assert "500000000" in lines[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--n-vocab"),
        ([*WIDE, "--role", "judge"], "--role"),
        ([*WIDE, "--sequences", 0], "--sequences"),
        ([*WIDE, "--budget", "lots"], "--budget"),
        ([*WIDE, "--budget", "-1"], "--budget"),
        ([*WIDE, "--budget", "1e30GiB"], "--budget"),
    ],
)
def test_bad_options(cli, options, cause):
    assert_refused(cli.run("plan", *options), cause)
