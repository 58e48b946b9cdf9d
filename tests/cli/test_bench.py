"""What the benchmarks print. How fast anything is stays out of the tests."""

import subprocess

import numpy as np
from conftest import BIN, random_logits


def bench(cli, logits, request, **options):
    [times] = cli.rows(logits, request, "--seconds", 0, command="bench", **options)
    return times


def test_three_times_are_printed(cli):
    request = {"top_k": 40, "repeat_penalty": 1.1, "dry_multiplier": 0.8}
    logits = random_logits(2, 5000).astype(np.float16)
    times = bench(cli, logits, request, history={"prompt": [1, 2, 3] * 50})
    assert list(times) == ["tokendraw_us", "llama_cpp_us", "one_read_us"]
    assert all(time > 0 for time in times.values())


def test_llama_cpp_has_no_time_for_a_stage_that_it_lacks(cli):
    assert bench(cli, random_logits(1, 500), {"top_a": 0.2})["llama_cpp_us"] is None


def test_a_failing_row_is_not_timed(cli):
    result = cli.on("bench", [[0, 1], [np.nan, 1]], {})
    assert (result.returncode, result.stdout) == (1, "")
    assert "row 1" in result.stderr


def test_the_suite_checks_and_times_a_case(cli):
    command = [BIN / "tokendraw-bench", "chains/32k/default/peaked", "--seconds", "0"]
    output = subprocess.check_output(command, text=True)
    [row] = [line for line in output.splitlines() if "default/" in line]
    assert "(>=6)" in row
