"""What `generate` saves when a run is cut short."""

import json
import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from conftest import BIN, GPT2, assert_refused
from test_generate import SAVE

LENGTH = 1000
# Every token is "!", so the text shows how many were printed.
LONG_RUN = ["generate", "-m", GPT2, "-t", "1", "-p", "Hi", "-n", str(LENGTH), "-l", "0+999", *SAVE]
ROW_BYTES = 4 * 50257


@pytest.fixture(scope="module", autouse=True)
def screen_in_the_cache():
    """A first run would report its build too."""
    command = [BIN / "tokendraw", "generate", "-m", GPT2, "-p", "Hi", "-n", "0"]
    subprocess.run(command, capture_output=True, check=True)


def start(cli, *more, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    command = [BIN / "tokendraw", *LONG_RUN, *more]
    return subprocess.Popen(command, cwd=cli.folder, **pipes, **options)


def saved_length(cli):
    """The number of tokens, on which both files agree."""
    output = json.loads((cli.folder / "saved.json").read_text())["output"]
    logits = np.load(cli.folder / "saved.npy")
    assert output == [0] * len(logits)
    assert (cli.folder / "saved.npy").stat().st_size == 128 + len(logits) * ROW_BYTES
    assert np.abs(logits).max() < 1000
    return len(output)


@pytest.mark.parametrize("draft", [[], ["--draft", "lookup"]], ids=["plain", "draft"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_after_it_is_saved(cli, number, draft):
    with start(cli, *draft, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        first = process.stdout.read(1)
        process.send_signal(number)
        rest, report = process.communicate()
    assert process.returncode == -number
    assert (first + rest).count(b"!") == saved_length(cli) < LENGTH
    assert b"seed" in report


@pytest.mark.parametrize(
    ("action", "status"), [(signal.SIG_DFL, -signal.SIGPIPE), (signal.SIG_IGN, 2)]
)
def test_a_closed_pipe_does_too(cli, action, status):
    with start(cli, preexec_fn=lambda: signal.signal(signal.SIGPIPE, action)) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.wait() == status
    assert 1 <= saved_length(cli) < LENGTH


@pytest.mark.parametrize("closed", [[1], [0, 1], [0, 1, 2]], ids=str)
def test_no_file_takes_the_place_of_standard_output(cli, closed):
    result = cli.run(*LONG_RUN, preexec_fn=lambda: [os.close(each) for each in closed])
    assert result.returncode == 2
    assert result.stderr == ("" if 2 in closed else "tokendraw: cannot write to standard output\n")
    assert saved_length(cli) == 1


def test_nor_of_standard_error_or_input(cli):
    arguments = ["generate", "-m", GPT2, "-n", 2, "-l", "0+999", *SAVE]
    result = cli.run(*arguments, preexec_fn=lambda: os.close(2))
    assert (result.returncode, result.stdout, saved_length(cli)) == (0, "!!\n", 2)
    assert_refused(cli.run(*arguments, "-f", "-", preexec_fn=lambda: os.close(0)), "-: ")


def test_a_file_that_cannot_grow_keeps_its_whole_rows(cli):
    limit = (5 * ROW_BYTES // 2,) * 2
    result = cli.run(*LONG_RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert (result.returncode, result.stderr) == (2, "tokendraw: saved.npy: File too large\n")
    assert (result.stdout, saved_length(cli)) == ("!!\n", 2)


@pytest.mark.parametrize("option", ["--save-logits", "--save-history"])
def test_a_full_disk_is_reported(cli, option):
    result = cli.run("generate", "-m", GPT2, "-n", 1, option, "/dev/full")
    assert result.returncode == 2
    assert result.stderr == "tokendraw: /dev/full: No space left on device\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--save-history", "no/such.json"], "no/such.json"),
        (["--save-history", "."], "directory"),
        (["--save-history", "./old"], "one file"),
        (["--save-history", "new", "--simd", "mmx"], "mmx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_run_that_fails_early_touches_no_file(cli, options, cause):
    old = cli.write("old", b"old")
    assert_refused(cli.run("generate", "-m", GPT2, "--save-logits", old, *options), cause)
    assert {path.name: path.read_bytes() for path in cli.folder.iterdir()} == {"old": b"old"}
